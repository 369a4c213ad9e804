"""Centring and scaling features, which float32 moments need."""

from dataclasses import dataclass

import torch
from scipy import linalg
from torch import Tensor

from segprob.runtime import one_blas_thread

SAMPLE = 30_000
TRIMMED_SHARE = 0.001


@dataclass(frozen=True)
class Projection:
    """x ↦ matrix (x − centre), with centre (F,) and matrix (D, F) in float64."""

    centre: Tensor
    matrix: Tensor

    def __call__(self, features: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        """(F, ...) to (D, ...)."""
        centred = features.flatten(1) - self.centre.to(features)[:, None]
        return (self.matrix.to(features) @ centred).to(dtype).unflatten(1, features.shape[1:])

    @property
    def deviations(self) -> Tensor:
        """(D,): each axis's deviation before it was scaled."""
        return self.inverse.norm(dim=0)

    @property
    def inverse(self) -> Tensor:
        """(F, D). The rows of ``matrix`` are orthogonal."""
        return self.matrix.T / self.matrix.square().sum(1)


def trimmed_sample(features: Tensor, valid: Tensor | None = None) -> Tensor:
    """(F, n) float64 values of an (F, H, W) map, clipped so that outliers do not set the scale."""
    values = features.flatten(1) if valid is None else features[:, valid]
    if values.shape[1] > SAMPLE:
        chosen = torch.randint(
            values.shape[1], (SAMPLE,), generator=torch.Generator().manual_seed(0)
        )
        values = values[:, chosen.to(values.device)]
    rank = int(TRIMMED_SHARE * values.shape[1]) + 1
    low, high = (values.topk(rank, largest=side).values[:, -1:] for side in (False, True))
    return torch.where(high > low, values.clamp(low, high), values).double()


def principal_components(
    sample: Tensor, variance: float = 1.0, most: int | None = None
) -> Projection:
    """Whiten (F, n) values along the fewest axes that keep a share ``variance``."""
    centre = sample.mean(1)
    covariance = _covariance(sample - centre[:, None])
    values, axes = _leading_axes(covariance, most or len(sample))
    explained = values.cumsum(0) - values
    needed = (explained < variance * covariance.trace()) & (values > 1e-10 * values[0])
    count = max(1, int(needed.sum()))
    matrix = axes[:, :count].T / _or_one(values[:count].sqrt())[:, None]
    return Projection(centre, matrix.to(sample))


def principal_scores(values: Tensor, count: int) -> Tensor:
    """(..., count, n): a batch of (..., F, n) values on their leading axes, with distances kept."""
    centred = values - values.mean(-1, keepdim=True)
    with one_blas_thread:
        _, axes = _leading_axes(_covariance(centred), count)
    return axes.mT.to(values) @ centred


def _covariance(centred: Tensor) -> Tensor:
    """(..., F, F) on the host, in float64, since a float32 solver can fail at a low rank."""
    return (centred @ centred.mT / centred.shape[-1]).cpu().double()


def _leading_axes(covariance: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Variances (..., count), the largest first, and their axes as columns.

    SciPy's solver can stop at those, which torch's cannot.
    """
    features = covariance.shape[-1]
    found = linalg.eigh(
        covariance.numpy(), subset_by_index=(max(0, features - count), features - 1)
    )
    variances, axes = map(torch.from_numpy, found)
    # An eigenvector's sign is arbitrary; fixing it makes the features reproducible.
    axes = axes * axes.gather(-2, axes.abs().argmax(-2, keepdim=True)).sign()
    return variances.flip(-1).clamp_min(0), axes.flip(-1)


def standardisation(sample: Tensor) -> Projection:
    """Give each of (F, n) channels unit variance, and keep them all."""
    return Projection(sample.mean(1), torch.diag(1 / _or_one(sample.std(1, correction=0))))


def _or_one(deviation: Tensor) -> Tensor:
    return torch.where(deviation > 1e-30, deviation, 1)
