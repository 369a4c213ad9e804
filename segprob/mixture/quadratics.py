"""The two heavy sums of EM: quadratic forms of every pixel, and weighted second moments.

Both work on x̃ = (1, x), so a form or a moment is one (D+1, D+1) matrix a component.
"""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

MOST_LIFTED_FEATURES = 14


@dataclass(frozen=True)
class Quadratics:
    """table: x̃ as (B, D+1, N). The cost is D² a component, and the memory D a pixel."""

    table: Tensor

    def evaluate(self, forms: Tensor, pixels: slice) -> Tensor:
        """x̃ᵀ A x̃ as (B, C, n), for ``forms`` A from ``prepare``."""
        points = self.table[:, :, pixels]
        images = (forms.flatten(1, 2) @ points).unflatten(1, forms.shape[1:3])
        return images.mul_(points[:, None]).sum(2)

    def accumulate(self, weights: Tensor, pixels: slice) -> Tensor:
        """Σ_n w x̃ x̃ᵀ for (B, C, n) weights, in a layout that ``unpack`` reads."""
        points = self.table[:, :, pixels]
        return (weights[:, :, None] * points[:, None]).flatten(1, 2) @ points.mT

    def prepare(self, forms: Tensor) -> Tensor:
        return forms.to(self.table.dtype)

    def unpack(self, sums: Tensor) -> Tensor:
        """(B, C, D+1, D+1)."""
        moments = sums.unflatten(1, (-1, sums.shape[2]))
        return (moments + moments.mT) / 2

    @property
    def width(self) -> int:
        """Working values per component and pixel."""
        return self.table.shape[1]

    def select(self, images: Tensor) -> Self:
        return replace(self, table=self.table[images])


@dataclass(frozen=True)
class LiftedQuadratics(Quadratics):
    """table: the upper triangle of x̃ x̃ᵀ as (B, P, N), so each sum is one matrix product.

    triangle: (2, P) rows and columns. position: (D+1, D+1) places in the triangle.
    """

    triangle: Tensor
    position: Tensor

    def evaluate(self, forms: Tensor, pixels: slice) -> Tensor:
        return forms @ self.table[:, :, pixels]

    def accumulate(self, weights: Tensor, pixels: slice) -> Tensor:
        return weights @ self.table[:, :, pixels].mT

    def prepare(self, forms: Tensor) -> Tensor:
        rows, columns = self.triangle
        return (forms[..., rows, columns] * (1 + (rows != columns))).to(self.table.dtype)

    def unpack(self, sums: Tensor) -> Tensor:
        return sums[..., self.position]

    @property
    def width(self) -> int:
        return 1


def quadratics_of(features: Tensor, most_lifted: int = MOST_LIFTED_FEATURES) -> Quadratics:
    """The faster layout for (B, D, N) features; lifting takes D² values a pixel."""
    points = torch.cat([torch.ones_like(features[:, :1]), features], 1)
    side, device = points.shape[1], points.device
    if side - 1 > most_lifted:
        return Quadratics(points)
    triangle = torch.triu_indices(side, side, device=device)
    places = torch.arange(triangle.shape[1], device=device)
    position = torch.empty(side, side, dtype=torch.long, device=device)
    position[triangle[0], triangle[1]] = position[triangle[1], triangle[0]] = places
    table = points.new_empty(len(points), len(places), points.shape[2])
    for row, block in enumerate(table.split(list(range(side, 0, -1)), 1)):
        torch.mul(points[:, row:], points[:, row, None], out=block)
    return LiftedQuadratics(table, triangle, position)
