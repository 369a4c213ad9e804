"""From a picture to the standardised features that a mixture is fitted to."""

from dataclasses import dataclass

import torch
from torch import Tensor

from segprob.core.picture import Picture
from segprob.errors import MAX_CHANNELS, InputError
from segprob.io.decode import decode
from segprob.io.naming import naming
from segprob.mixture.prior import gaussian_kernel
from segprob.mixture.settings import AUTOMATIC_COUNTS, MixtureSettings
from segprob.numerics.pca import (
    SAMPLE,
    Projection,
    principal_components,
    standardisation,
    trimmed_sample,
)
from segprob.numerics.quadratics import MOST_LIFTED
from segprob.registry import build_feature

# Raw data's noise is gauged by this quantile of the non-zero steps between neighbours.
SMALL_STEP_QUANTILE = 0.05
# Under this floor, in units of the features' variance, float32 moments would bias Σ.
LEAST_FLOAT32_FLOOR = 2e-6
MOST_KERNEL_SIDE = 401


@dataclass(frozen=True)
class Prepared:
    """features: (D, H, W), after ``projection``. counts: the values of K to fit.

    floor: (D,) float64, the ridge on each Σ. It and the projection are on the host.
    """

    picture: Picture
    features: Tensor
    projection: Projection
    counts: tuple[int, ...]
    floor: Tensor

    @property
    def batch_key(self) -> tuple:
        """Pictures can share a batch when this is equal. A few features are padded to the most."""
        picture = self.picture
        given = (
            x is None for x in (picture.scribbles, picture.prior, picture.start, picture.valid)
        )
        can_pad = len(self.features) < MOST_LIFTED and picture.start is None
        shape = self.features.shape[1:] if can_pad else self.features.shape
        return shape, self.features.dtype, self.counts, picture.flat, *given


def prepare(model: MixtureSettings, picture: Picture) -> Prepared:
    shared = {name: getattr(model, name) for name in ("orientations", "scales", "backbone")}
    names = model.features
    if fitted_as_flat(picture):
        names = tuple(name for name in names if name != "steerable") or names
    features = torch.cat([build_feature(name, shared)(picture) for name in names])
    if features.shape[1:] != picture.size or len(features) > 2 * MAX_CHANNELS:
        raise InputError(f"features must be (D, {picture.size}), not {tuple(features.shape)}")
    projection = _projection(model, picture, features)
    floor, dtype = torch.full_like(projection.deviations, model.ridge), torch.float32
    if model.raw and model.floor is None:
        floor = floor.minimum(
            _rounding_variance(features, picture.valid).cpu() / projection.deviations**2
        )
        dtype = torch.float64 if floor.min() < LEAST_FLOAT32_FLOOR else dtype
    return Prepared(
        picture, projection(features, dtype), projection, _counts(model, picture), floor
    )


def fitted_as_flat(picture: Picture) -> bool:
    """Whether filters are left out, lest their ringing pass for texture. A start decides it."""
    return picture.flat if picture.start is None else bool(picture.start.report.get("flat"))


def _rounding_variance(features: Tensor, valid: Tensor | None) -> Tensor:
    """(D,): the variance of rounding to the small steps that each of (D, H, W) channels takes.

    For whole numbers that is 1/12, which keeps components from collapsing onto single levels.
    For continuous values it is a thousandth of the noise's, however far apart the segments lie.
    """
    rows = slice(None, None, 1 + features[0].numel() // SAMPLE)
    steps = features[:, rows].diff(dim=2).abs()
    counted = steps > 0 if valid is None else (steps > 0) & valid[rows, 1:] & valid[rows, :-1]
    steps = torch.nn.functional.pad(steps.masked_fill(~counted, torch.nan), (0, 1), value=torch.nan)
    small = steps.flatten(1).nanquantile(SMALL_STEP_QUANTILE, 1, interpolation="lower")
    return small.nan_to_num(torch.inf) ** 2 / 12


def _projection(model: MixtureSettings, picture: Picture, features: Tensor) -> Projection:
    if picture.start is not None:
        centre, matrix = (picture.start.parameters[name] for name in ("centre", "projection"))
        if len(centre) != len(features):
            raise InputError(
                f"start= was fitted to {len(centre)} features and this image has {len(features)}; "
                "use the same channels and feature settings"
            )
        return Projection(*(torch.from_numpy(x) for x in (centre, matrix)))
    sample = trimmed_sample(features, picture.valid).cpu()
    if not sample.isfinite().all():
        raise InputError("a feature holds NaN or infinite values")
    if model.raw:
        return standardisation(sample)
    if "raw" in model.features:
        raise InputError("features=raw stands alone; combine rgb with the others")
    return principal_components(sample, model.variance)


def _counts(model: MixtureSettings, picture: Picture) -> tuple[int, ...]:
    if (given := picture.given_segments(model.n_segments)) is not None:
        return (given,)
    if not model.refit:
        raise InputError("refit=false needs components; pass an earlier result as start=")
    sites = picture.area
    return model.n_segments or tuple(k for k in AUTOMATIC_COUNTS if k <= sites) or (1,)


def kernel_factors(model: MixtureSettings, features: Tensor, stride: int = 1) -> tuple[Tensor, ...]:
    """G for (..., H, W) features on a grid of every ``stride``-th pixel."""
    if model.kernel is None:
        return gaussian_kernel(model.sigma / stride, features.shape[-2:], features)
    values = decode(model.kernel).values
    kernel = torch.from_numpy(values.mean(axis=2, dtype=float))
    with naming(model.kernel):
        if not (kernel.isfinite().all() and kernel.min() >= 0 and kernel.max() > 0):
            raise InputError("the kernel needs finite weights of 0 or more, not all 0")
        if len(kernel) % 2 == 0 or len(kernel.T) % 2 == 0 or max(kernel.shape) > MOST_KERNEL_SIDE:
            raise InputError(
                f"the kernel is {len(kernel)}×{len(kernel.T)}; "
                f"give it odd sides of at most {MOST_KERNEL_SIDE}"
            )
    return ((kernel / kernel.max()).to(features),)
