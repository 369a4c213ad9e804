"""The two heavy sums of EM: quadratic forms of all points, and their weighted moments.

A form or a moment is one (D, D) matrix for each of C components.
"""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

# Up to the first D, all points are lifted once. Up to the second, each chunk is lifted as it comes,
# which halves the products, and repays itself from so many components.
MOST_LIFTED, MOST_LIFTED_IN_CHUNKS, LEAST_COMPONENTS = 15, 130, 6


@dataclass(frozen=True)
class Quadratics:
    """table: x as (B, D, N). The cost is D² a component, and the memory D a point."""

    table: Tensor

    def chunk(self, sites: slice) -> "Quadratics":
        """Those points, ready for ``evaluate`` and ``accumulate``."""
        return replace(self, table=self.table[:, :, sites])

    def evaluate(self, forms: Tensor) -> Tensor:
        """xᵀ A x as (B, C, n), for ``forms`` A from ``prepare``."""
        images = (forms.flatten(1, 2) @ self.table).unflatten(1, forms.shape[1:3])
        return images.mul_(self.table[:, None]).sum(2)

    def accumulate(self, weights: Tensor) -> Tensor:
        """Σ_n w x xᵀ for (B, C, n) weights, in a layout that ``unpack`` reads."""
        return (weights[:, :, None] * self.table[:, None]).flatten(1, 2) @ self.table.mT

    def prepare(self, forms: Tensor) -> Tensor:
        return forms.to(self.table.dtype)

    def unpack(self, sums: Tensor) -> Tensor:
        """(B, C, D, D)."""
        moments = sums.unflatten(1, (-1, sums.shape[2]))
        return (moments + moments.mT) / 2

    def working_values(self, components: int) -> int:
        """For each point of a chunk."""
        return components * self.table.shape[1]

    def select(self, images: Tensor) -> Self:
        return replace(self, table=self.table[images])


@dataclass(frozen=True)
class LiftedQuadratics(Quadratics):
    """Points as the P distinct entries of x xᵀ, so that each sum is one matrix product.

    table: (B, P, N) if it is ``lifted``, and x until then.
    entries: (P,) places in a flattened matrix. copies: (P,), 2 off the diagonal.
    position: (D, D) places among the P.
    """

    lifted: bool
    entries: Tensor
    copies: Tensor
    position: Tensor

    def chunk(self, sites: slice) -> Quadratics:
        table = self.table[:, :, sites]
        return replace(self, table=table if self.lifted else _lift(table), lifted=True)

    def evaluate(self, forms: Tensor) -> Tensor:
        return forms @ self.table

    def accumulate(self, weights: Tensor) -> Tensor:
        return (self.table @ weights.mT).mT

    def prepare(self, forms: Tensor) -> Tensor:
        return (forms.flatten(2)[..., self.entries] * self.copies).to(self.table.dtype)

    def unpack(self, sums: Tensor) -> Tensor:
        return sums[..., self.position]

    def working_values(self, components: int) -> int:
        return components if self.lifted else components + len(self.entries)


def _lift(points: Tensor) -> Tensor:
    """(B, P, n): each x_i times x_i, then each times x_i+1, and so on half-way round."""
    side = points.shape[1]
    shifted = torch.cat([points, points[:, : side // 2]], 1).unfold(1, side, 1).mT
    products = torch.mul(points[:, None], shifted, out=points.new_empty(shifted.shape))
    return products.flatten(1, 2)[:, : side * (side + 1) // 2]


def quadratics_of(points: Tensor, components: int = 1) -> Quadratics:
    """The fastest layout for (B, D, N) points that fits the memory."""
    side = points.shape[1]
    if side > (MOST_LIFTED if components < LEAST_COMPONENTS else MOST_LIFTED_IN_CHUNKS):
        return Quadratics(points)
    places = torch.arange(side * (side + 1) // 2)
    rows, columns = places % side, (places + places // side) % side
    position = torch.empty(side, side, dtype=torch.long)
    position[rows, columns] = position[columns, rows] = places
    indices = (
        x.to(points.device) for x in (rows * side + columns, 1 + (rows != columns), position)
    )
    quadratics = LiftedQuadratics(points, False, *indices)
    return quadratics.chunk(slice(None)) if side <= MOST_LIFTED else quadratics
