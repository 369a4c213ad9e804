"""Student-t components: their density and their updates (Vacher et al., Eqs. 1 and 6–9)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

LEAST_DOF, MOST_DOF = 0.5, 200.0
FIRST_DOF = 5.0
NEWTON_STEPS = 2
ROUNDING_MARGIN = 32
TINY = 1e-30
# ν's lengthened step: the share of Fisher scoring's that is taken, and the most by which it
# multiplies Eq. 8's, beyond which the rounding of float32 sums would make ν wander.
SCORING_SHARE, MOST_GAIN = 0.8, 200.0


@dataclass(frozen=True)
class Components:
    """The paper's α, in float64, for C components of B images.

    mean: (B, C, D). scale_tril: (B, C, D, D), the Cholesky factor of Σ.
    dof: (B, C), the paper's ν; None for Gaussians.
    """

    mean: Tensor
    scale_tril: Tensor
    dof: Tensor | None

    def map(self, change: Callable[[Tensor], Tensor]) -> "Components":
        dof = None if self.dof is None else change(self.dof)
        return Components(change(self.mean), change(self.scale_tril), dof)

    def leading(self, dimensions: int) -> "Components":
        """Without the later features."""
        kept = slice(dimensions)
        return Components(self.mean[..., kept], self.scale_tril[..., kept, kept], self.dof)

    @staticmethod
    def join(grid: Sequence[Sequence["Components"]]) -> "Components":
        """One batch from single fits, listed by image and then by fit."""

        def joined(name: str) -> Tensor:
            return torch.cat([torch.cat([getattr(fit, name) for fit in row], 1) for row in grid])

        dof = None if grid[0][0].dof is None else joined("dof")
        return Components(joined("mean"), joined("scale_tril"), dof)


def mahalanobis_forms(components: Components) -> Tensor:
    """A as (B, C, D+1, D+1), such that d² = x̃ᵀ A x̃ for x̃ = (1, x)."""
    mean, tril = components.mean, components.scale_tril
    identity = torch.eye(mean.shape[-1], dtype=mean.dtype, device=mean.device).expand_as(tril)
    centring = torch.cat([-mean[..., None], identity], -1)
    whitening = torch.linalg.solve_triangular(tril, centring, upper=False)
    # With one row this would be an outer product, for which CUDA needs Triton and a compiler.
    whitening = torch.nn.functional.pad(whitening, (0, 0, 0, 1))
    return whitening.mT @ whitening


def log_normaliser(components: Components, dimensions: Tensor | int) -> Tensor:
    """(B, C): log Γ((ν+D)/2) − log Γ(ν/2) − D/2 log νπ − ½ log |Σ|.

    This is Eq. 1's constant, which the paper misprints.
    """
    half, dof = dimensions / 2, components.dof
    log_volume = components.scale_tril.diagonal(dim1=-2, dim2=-1).log().sum(-1)
    if dof is None:
        return -half * math.log(2 * math.pi) - log_volume
    half_dof = dof / 2
    ratio = (half_dof + half).lgamma() - half_dof.lgamma()
    return ratio - torch.xlogy(half, dof * math.pi) - log_volume


def update_moments(
    moments: Tensor, count: Tensor, floor: Tensor | float, eps: float
) -> tuple[Tensor, Tensor]:
    """μ and Σ (Eqs. 6 and 7) from ``moments`` Σ τ ω x̃ x̃ᵀ and ``count`` Σ τ.

    Σ gains a ridge, since flat regions are normal in images: ``floor``, plus what sums of
    precision ``eps`` can lose this far from the origin.
    """
    total = moments[..., 0, 0].clamp_min(TINY)
    mean = moments[..., 0, 1:] / total[..., None]
    scatter = moments[..., 1:, 1:].addcmul(moments[..., 1:, :1], mean[..., None, :], value=-1)
    ridge = floor + ROUNDING_MARGIN * eps * mean.square().sum(-1, keepdim=True)
    scale = scatter / count.clamp_min(TINY)[..., None, None]
    scale.diagonal(dim1=-2, dim2=-1).add_(ridge)
    return mean, scale


def factorise(scale: Tensor, floor: Tensor | float) -> Tensor:
    """Cholesky factors, without waiting on the device.

    Should rounding leave a matrix indefinite, its diagonal stands in for one iteration.
    """
    tril, failed = torch.linalg.cholesky_ex(scale)
    diagonal = scale.diagonal(dim1=-2, dim2=-1).clamp_min(floor + TINY).sqrt()
    return torch.where(failed[..., None, None] > 0, torch.diag_embed(diagonal), tril)


def dof_target(
    dof: Tensor, dimensions: Tensor | int, mean_log_weight: Tensor, mean_weight: Tensor
) -> Tensor:
    """κ (Eq. 9), from the τ-weighted means of log ω and ω."""
    half = (dof + dimensions) / 2
    return half.log() - half.digamma() - 1 - mean_log_weight + mean_weight


def lengthen_dof_step(target: Tensor, dof: Tensor, dimensions: Tensor | int) -> Tensor:
    """κ moved further the same way, so that ν takes about the step of Fisher scoring.

    EM's step falls short by the ratio of the information about ν that the data hold to what
    they would hold if ω were known. That ratio nears 0 as ν grows, where EM would need thousands
    of iterations. The fixed point is the same.
    """
    half, total = dof / 2, dof + dimensions
    with_weights = half.polygamma(1) / 4 - 1 / (2 * dof)
    observed = (half.polygamma(1) - (total / 2).polygamma(1)) / 4
    observed = observed - dimensions * (total + 4) / (2 * dof * total * (total + 2))
    gain = (SCORING_SHARE * with_weights / observed.clamp_min(TINY)).clamp(1, MOST_GAIN)
    current = half.log() - half.digamma()
    lengthened = current + gain * (target - current)
    return lengthened.clamp(torch.minimum(target, current / 2), torch.maximum(target, current * 2))


def solve_dof(target: Tensor) -> Tensor:
    """ν such that log(ν/2) − ψ(ν/2) = κ (Eq. 8), by Newton's method on log ν.

    The start inverts the series 1/ν + 1/(3ν²), so a fixed number of steps is enough.
    """
    target = target.clamp(0.5 / MOST_DOF, 4 / LEAST_DOF)
    inverse = (4 * target).reciprocal()
    half = inverse + (inverse * (inverse + 1 / 3)).sqrt()
    for _ in range(NEWTON_STEPS):
        error = half.log() - half.digamma() - target
        half = half * torch.exp(error / (half * half.polygamma(1) - 1))
    return (2 * half).clamp(LEAST_DOF, MOST_DOF)
