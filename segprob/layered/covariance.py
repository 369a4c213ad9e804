"""From probabilities of sharing a segment to a valid low-rank covariance."""

from functools import lru_cache

import numpy as np
import torch
from scipy import special
from torch import Tensor

from segprob.layered.prior import threshold_log_density

LAYERS = 3000
MOST_SHARED_VARIANCE = 0.98
PROJECTION_STEPS = 40


@lru_cache(maxsize=8)
def cooccurrence_curve(discount: float, concentration: float) -> tuple[np.ndarray, np.ndarray]:
    """Correlations c from 0 to 1, and q(c), the probability that two such sites share a layer.

    q = Σ_k both_k Π_{l<k} neither_l, where Owen's T gives the chance that exactly one site falls
    under a threshold. Layers past LAYERS add a geometric tail.
    """
    correlation = np.sin(np.linspace(0, np.pi / 2, 101))
    threshold, depth = np.linspace(-12, 9, 421), np.arange(1, LAYERS + 1)[:, None]
    density = np.exp(threshold_log_density(threshold, depth, discount, concentration))
    density /= density.sum(axis=1, keepdims=True)
    slant = np.sqrt((1 - correlation) / (1 + correlation))
    one = 2 * special.owens_t(threshold[:, None], slant)
    both, neither = (density @ (special.ndtr(side * threshold)[:, None] - one) for side in (1, -1))
    reaching = np.cumprod(np.r_[np.ones_like(neither[:1]), neither], axis=0)
    tail = reaching[-1] * both[-1] / (1 - neither[-1])
    return correlation, (both * reaching[:-1]).sum(axis=0) + tail


def to_correlation(probability: np.ndarray, discount: float, concentration: float) -> np.ndarray:
    """q⁻¹, clipped at 0: negative correlations between distant sites wreck the prior."""
    correlation, cooccurrence = cooccurrence_curve(discount, concentration)
    return np.interp(probability, cooccurrence, correlation).astype(np.float32)


def low_rank_loadings(correlation: Tensor, rank: int, steps: int = PROJECTION_STEPS) -> Tensor:
    """(S, R) loadings A that minimise the off-diagonal error of AAᵀ against (S, S) correlations.

    Projected gradient with Nesterov's momentum, from the top eigenpairs; no row may grow longer
    than MOST_SHARED_VARIANCE allows.
    """
    rank = min(rank, len(correlation))
    shape = len(correlation), min(rank + 16, len(correlation))
    basis = torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(correlation)
    for _ in range(3):
        basis = torch.linalg.qr(correlation @ basis).Q
    # CUDA's float32 solver can fail to converge on a matrix of low rank.
    projected = (basis.T @ correlation @ basis).double()
    values, vectors = (part.to(correlation) for part in torch.linalg.eigh(projected))
    loadings = ahead = _shorten(basis @ vectors[:, -rank:] * values[-rank:].clamp_min(0).sqrt())
    rate = 0.4 / values[-1]
    for step in range(steps):
        own = ahead.square().sum(1, keepdim=True) - correlation.diagonal()[:, None]
        gradient = ahead @ (ahead.T @ ahead) - correlation @ ahead - own * ahead
        previous, loadings = loadings, _shorten(ahead - rate * gradient)
        ahead = loadings + step / (step + 3) * (loadings - previous)
    return loadings


def _shorten(loadings: Tensor) -> Tensor:
    return loadings / (loadings.norm(dim=1, keepdim=True) / MOST_SHARED_VARIANCE**0.5).clamp_min(1)
