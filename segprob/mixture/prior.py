"""The spatial Dirichlet prior on mixing probabilities (Vacher et al., Eqs. 11–13)."""

import math
from dataclasses import dataclass, replace
from typing import Protocol, Self

import torch
from torch import Tensor

from segprob.mixture.layout import Layout
from segprob.numerics.convolution import Kernel


class Neighbourhood(Protocol):
    """The paper's G: a weighted mean over each site's neighbours."""

    @property
    def self_overlap(self) -> Tensor:
        """(B, 1, N): G∗G(0), the sum of each site's squared weights."""

    def average(self, maps: Tensor) -> Tensor:
        """(B, C, N) to the same shape."""

    def select(self, images: Tensor) -> Self: ...


def gaussian_kernel(sigma: float, size: tuple[int, ...], like: Tensor) -> tuple[Tensor, Tensor]:
    """The column and the row whose product is a Gaussian, cut at 3σ or at the image's size."""
    reaches = (min(math.ceil(3 * sigma), side - 1) for side in size)
    column, row = (
        torch.exp(-0.5 * (torch.arange(-reach, reach + 1).to(like) / sigma) ** 2)
        for reach in reaches
    )
    return column[:, None], row[None]


@dataclass(frozen=True)
class Convolution:
    """G as a kernel on the pixel grid, renormalised at borders and masks."""

    kernel: Kernel
    reciprocal: Tensor
    self_overlap: Tensor

    @classmethod
    def over(cls, weight: Tensor, factors: tuple[Tensor, ...]) -> "Convolution":
        """weight: (B, 1, H, W), 0 where masked."""
        kernel, squared = Kernel.of(factors), Kernel.of(tuple(factor**2 for factor in factors))
        reciprocal = 1 / kernel(weight).clamp_min(1e-12)
        return cls(kernel, reciprocal, (squared(weight) * reciprocal**2).flatten(2))

    def average(self, maps: Tensor) -> Tensor:
        blurred = self.kernel(maps.unflatten(2, self.reciprocal.shape[2:]))
        return (blurred * self.reciprocal).flatten(2)

    def select(self, images: Tensor) -> Self:
        return replace(
            self, reciprocal=self.reciprocal[images], self_overlap=self.self_overlap[images]
        )


def local_moments(
    resp: Tensor, neighbourhood: Neighbourhood, layout: Layout
) -> tuple[Tensor, Tensor]:
    """m (B, C, N) and each fit's s² (B, F, N), from a τ that is 0 where masked (Eqs. 12 and 13).

    G is linear, so Σ_k G∗τ_k² is a single average.
    """
    local_mean = neighbourhood.average(resp)
    mean_square = neighbourhood.average(layout.sum(resp.square()))
    spread = mean_square.sub_(layout.sum(local_mean.square())).clamp_min_(0)
    freedom = (layout.counts * (1 - neighbourhood.self_overlap)).clamp_min_(1e-3)
    return local_mean, spread.div_(freedom)


def update_mixing(
    mixing: Tensor,
    resp: Tensor,
    neighbourhood: Neighbourhood,
    layout: Layout,
    weight: Tensor | None,
) -> None:
    """p = (s² τ + m) / (s² + 1): each pixel and its neighbours, by reliability (Eq. 11).

    mixing, resp: (B, C, N), where p is written, and τ. weight: (B, 1, N), 0 where masked.
    """
    counted = resp if weight is None else resp * weight.sign()
    for own, fits in layout.runs:
        local_mean, local_var = local_moments(counted[:, own], neighbourhood, fits)
        own_share = fits.spread(local_var / (local_var + 1))
        torch.lerp(local_mean, resp[:, own], own_share, out=mixing[:, own])
