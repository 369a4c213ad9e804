"""The spatial Dirichlet prior on mixing probabilities (Vacher et al., Eqs. 11–13)."""

import math
from dataclasses import dataclass, replace
from typing import Protocol, Self

import torch
from torch import Tensor
from torch.nn import functional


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


def convolve(maps: Tensor, factors: tuple[Tensor, ...]) -> Tensor:
    """Convolve each of (B, C, H, W) maps with every odd-sized factor, padding with zeros."""
    channels = maps.shape[1]
    maps = maps.contiguous(memory_format=torch.channels_last)
    for factor in factors:
        kernel = factor.flip(0, 1).repeat(channels, 1, 1, 1)
        padding = factor.shape[0] // 2, factor.shape[1] // 2
        maps = functional.conv2d(maps, kernel, padding=padding, groups=channels)
    return maps


@dataclass(frozen=True)
class Convolution:
    """G as a kernel on the pixel grid, renormalised at borders and masks."""

    factors: tuple[Tensor, ...]
    size: tuple[int, ...]
    reciprocal: Tensor
    self_overlap: Tensor

    @classmethod
    def over(cls, weight: Tensor, factors: tuple[Tensor, ...]) -> "Convolution":
        """weight: (B, 1, H, W), 0 where masked."""
        reciprocal = 1 / convolve(weight, factors).clamp_min(1e-12)
        overlap = convolve(weight, tuple(factor**2 for factor in factors)) * reciprocal**2
        return cls(factors, weight.shape[2:], reciprocal.flatten(2), overlap.flatten(2))

    def average(self, maps: Tensor) -> Tensor:
        blurred = convolve(maps.unflatten(2, self.size), self.factors)
        return blurred.contiguous().flatten(2).mul_(self.reciprocal)

    def select(self, images: Tensor) -> Self:
        return replace(
            self, reciprocal=self.reciprocal[images], self_overlap=self.self_overlap[images]
        )


def local_moments(
    resp: Tensor, neighbourhood: Neighbourhood, present: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """m (B, K, N) and s² (B, 1, N) from τ (Eqs. 12 and 13).

    G is linear, so Σ_k G∗τ_k² is a single average. present: (B, 1, N), 0 where masked.
    """
    maps = torch.cat([resp, resp.square().sum(1, keepdim=True)], 1)
    averages = neighbourhood.average(maps if present is None else maps.mul_(present))
    local_mean, mean_square = averages[:, :-1], averages[:, -1:]
    spread = (mean_square - local_mean.square().sum(1, keepdim=True)).clamp_min_(0)
    return local_mean, spread / (resp.shape[1] * (1 - neighbourhood.self_overlap)).clamp_min_(1e-3)


def update_mixing(resp: Tensor, local_mean: Tensor, local_var: Tensor) -> Tensor:
    """p = (s² τ + m) / (s² + 1): each pixel and its neighbours, by reliability (Eq. 11)."""
    return torch.lerp(local_mean, resp, local_var / (local_var + 1))
