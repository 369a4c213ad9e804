"""The two heavy sums of EM: quadratic forms of all points, and their weighted moments.

A form or a moment is one (D, D) matrix for each of C components.
"""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

MOST_LIFTED = 15


@dataclass(frozen=True)
class Quadratics:
    """table: x as (B, D, N). The cost is D² a component, and the memory D a point."""

    table: Tensor

    def evaluate(self, forms: Tensor, sites: slice) -> Tensor:
        """xᵀ A x as (B, C, n), for ``forms`` A from ``prepare``."""
        points = self.table[:, :, sites]
        images = (forms.flatten(1, 2) @ points).unflatten(1, forms.shape[1:3])
        return images.mul_(points[:, None]).sum(2)

    def accumulate(self, weights: Tensor, sites: slice) -> Tensor:
        """Σ_n w x xᵀ for (B, C, n) weights, in a layout that ``unpack`` reads."""
        points = self.table[:, :, sites]
        return (weights[:, :, None] * points[:, None]).flatten(1, 2) @ points.mT

    def prepare(self, forms: Tensor) -> Tensor:
        return forms.to(self.table.dtype)

    def unpack(self, sums: Tensor) -> Tensor:
        """(B, C, D, D)."""
        moments = sums.unflatten(1, (-1, sums.shape[2]))
        return (moments + moments.mT) / 2

    @property
    def width(self) -> int:
        """Working values per component and point."""
        return self.table.shape[1]

    def select(self, images: Tensor) -> Self:
        return replace(self, table=self.table[images])


@dataclass(frozen=True)
class LiftedQuadratics(Quadratics):
    """table: the upper triangle of x xᵀ as (B, P, N), so each sum is one matrix product.

    triangle: (2, P) rows and columns. position: (D, D) places in the triangle.
    """

    triangle: Tensor
    position: Tensor

    def evaluate(self, forms: Tensor, sites: slice) -> Tensor:
        return forms @ self.table[:, :, sites]

    def accumulate(self, weights: Tensor, sites: slice) -> Tensor:
        return weights @ self.table[:, :, sites].mT

    def prepare(self, forms: Tensor) -> Tensor:
        rows, columns = self.triangle
        return (forms[..., rows, columns] * (1 + (rows != columns))).to(self.table.dtype)

    def unpack(self, sums: Tensor) -> Tensor:
        return sums[..., self.position]

    @property
    def width(self) -> int:
        return 1


def quadratics_of(points: Tensor) -> Quadratics:
    """The faster layout for (B, D, N) points; lifting takes D² values a point."""
    side, device = points.shape[1], points.device
    if side > MOST_LIFTED:
        return Quadratics(points)
    triangle = torch.triu_indices(side, side, device=device)
    places = torch.arange(triangle.shape[1], device=device)
    position = torch.empty(side, side, dtype=torch.long, device=device)
    position[triangle[0], triangle[1]] = position[triangle[1], triangle[0]] = places
    table = points.new_empty(len(points), len(places), points.shape[2])
    for row, block in enumerate(table.split(list(range(side, 0, -1)), 1)):
        torch.mul(points[:, row:], points[:, row, None], out=block)
    return LiftedQuadratics(table, triangle, position)
