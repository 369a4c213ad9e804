"""The spatial Dirichlet prior on mixing probabilities (Vacher et al., Eqs. 11–13)."""

import math
from dataclasses import dataclass, replace
from typing import Protocol, Self

import torch
from torch import Tensor
from torch.nn import functional

from segprob.runtime import exact_convolutions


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
    """Convolve (B, C, H, W) maps with one odd-sized kernel, or with a column and then a row."""
    with exact_convolutions:
        if len(factors) == 2:
            return _down_columns(_down_columns(maps, factors[0]).mT, factors[1]).mT.contiguous()
        return _in_one_pass(maps, *factors)


def _in_one_pass(maps: Tensor, kernel: Tensor) -> Tensor:
    channels = maps.shape[1]
    padding = kernel.shape[0] // 2, kernel.shape[1] // 2
    weights = kernel.flip(0, 1).repeat(channels, 1, 1, 1)
    maps = maps.contiguous(memory_format=torch.channels_last)
    return functional.conv2d(maps, weights, padding=padding, groups=channels).contiguous()


def _down_columns(maps: Tensor, taps: Tensor) -> Tensor:
    """conv2d vectorises across channels, so each column is handed to it as one.

    That needs no copy of contiguous maps, and fills the vector lanes however small K is.
    """
    if taps.numel() == 1:  # conv2d has no fast path for this.
        return maps * taps
    columns = maps.contiguous().flatten(0, 1)[None].permute(0, 3, 1, 2)
    weights = taps.flatten().flip(0).repeat(maps.shape[3], 1, 1, 1)
    blurred = functional.conv2d(
        columns, weights, padding=(0, taps.numel() // 2), groups=len(weights)
    )
    return blurred.permute(0, 2, 3, 1).reshape(maps.shape)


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
        return blurred.flatten(2).mul_(self.reciprocal)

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
    resp = resp if present is None else resp * present
    local_mean, mean_square = neighbourhood.average(resp), neighbourhood.average(_square_sum(resp))
    spread = mean_square.sub_(_square_sum(local_mean)).clamp_min_(0)
    return local_mean, spread / (resp.shape[1] * (1 - neighbourhood.self_overlap)).clamp_min_(1e-3)


def _square_sum(maps: Tensor) -> Tensor:
    """Σ_k of (B, K, N) squares, without a temporary as large as the maps."""
    total = torch.zeros_like(maps[:, :1])
    for row in maps.split(1, 1):
        total.addcmul_(row, row)
    return total


def update_mixing(resp: Tensor, local_mean: Tensor, local_var: Tensor) -> Tensor:
    """p = (s² τ + m) / (s² + 1): each pixel and its neighbours, by reliability (Eq. 11).

    It is written over ``local_mean``.
    """
    return local_mean.lerp_(resp, local_var / (local_var + 1))
