"""From a picture to the standardised features that a mixture is fitted to."""

from dataclasses import dataclass

import torch
from torch import Tensor

from segprob.data.images import naming_source, to_array
from segprob.errors import MAX_CHANNELS, InputError
from segprob.features.pca import Projection, principal_components, standardisation, trimmed_sample
from segprob.mixture.prior import gaussian_kernel
from segprob.models.mixture import AUTOMATIC_COUNTS, StudentMixture
from segprob.registry import build_feature
from segprob.types import Picture


@dataclass(frozen=True)
class Prepared:
    """features: (D, H, W), after ``projection``. counts: the values of K to fit."""

    picture: Picture
    features: Tensor
    projection: Projection
    counts: tuple[int, ...]

    @property
    def batch_key(self) -> tuple:
        """Pictures can share a batch when this is equal."""
        picture = self.picture
        given = (
            x is None for x in (picture.scribbles, picture.prior, picture.start, picture.valid)
        )
        return self.features.shape, self.counts, *given


def prepare(model: StudentMixture, picture: Picture) -> Prepared:
    shared = {name: getattr(model, name) for name in ("orientations", "scales", "backbone")}
    if picture.start is not None and "projection" not in picture.start.parameters:
        raise InputError("start= needs a result of a mixture such as model=student")
    names = model.features
    if picture.flat if picture.start is None else picture.start.report.get("flat"):
        names = tuple(name for name in names if name != "steerable") or names
    features = torch.cat([build_feature(name, shared)(picture) for name in names])
    if features.shape[1:] != picture.size or len(features) > 2 * MAX_CHANNELS:
        raise InputError(f"features must be (D, {picture.size}), not {tuple(features.shape)}")
    projection = _projection(model, picture, features)
    return Prepared(picture, projection(features), projection, _counts(model, picture))


def _projection(model: StudentMixture, picture: Picture, features: Tensor) -> Projection:
    if picture.start is not None:
        centre, matrix = (picture.start.parameters[name] for name in ("centre", "projection"))
        if len(centre) != len(features):
            raise InputError(
                f"start= was fitted to {len(centre)} features and this image has {len(features)}; "
                "use the same channels and feature settings"
            )
        return Projection(*(torch.from_numpy(x).to(features.device) for x in (centre, matrix)))
    sample = trimmed_sample(features, picture.valid)
    if not sample.isfinite().all():
        raise InputError("a feature holds NaN or infinite values")
    if model.raw:
        return standardisation(sample)
    if "raw" in model.features:
        raise InputError("features=raw stands alone; combine rgb with the others")
    return principal_components(sample, model.variance)


def _counts(model: StudentMixture, picture: Picture) -> tuple[int, ...]:
    if (given := picture.given_segments(model.n_segments)) is not None:
        return (given,)
    if not model.refit:
        raise InputError("refit=false needs components; pass an earlier result as start=")
    sites = int(picture.weight.sum())
    return model.n_segments or tuple(k for k in AUTOMATIC_COUNTS if k <= sites) or (1,)


def kernel_factors(model: StudentMixture, features: Tensor, stride: int = 1) -> tuple[Tensor, ...]:
    """G for (..., H, W) features on a grid of every ``stride``-th pixel."""
    if model.kernel is None:
        return gaussian_kernel(model.sigma / stride, features.shape[-2:], features)
    values = to_array(model.kernel).values
    kernel = torch.from_numpy(values.mean(axis=2, dtype=float))
    with naming_source(model.kernel):
        if not (kernel.isfinite().all() and kernel.min() >= 0 and kernel.max() > 0):
            raise InputError("the kernel needs finite weights of 0 or more, not all 0")
        if len(kernel) % 2 == 0 or len(kernel.T) % 2 == 0 or max(kernel.shape) > 401:
            raise InputError(
                f"the kernel is {len(kernel)}×{len(kernel.T)}; give it odd sides of at most 401"
            )
    return ((kernel / kernel.max()).to(features),)
