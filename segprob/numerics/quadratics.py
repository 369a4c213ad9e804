"""The two heavy sums of EM: quadratic forms of all points, and their weighted moments.

A form or a moment is one (D, D) matrix for each of C components.
"""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

# Up to the first D, all points are lifted once. Up to the second, they are lifted as they come,
# which halves the products, and repays itself from so many components.
MOST_LIFTED, MOST_LIFTED_IN_RUNS, LEAST_COMPONENTS = 15, 130, 6
# From this D a CPU skips the weights that are 0 in effect. A GPU would wait to find them.
LEAST_SPARSE = 33
# Its chunks are then long, and their forms are found so many values at a time.
RUN_VALUES = 2_000_000


@dataclass(frozen=True)
class Quadratics:
    """table: x as (B, D, N). The cost is D² a component, and the memory D a point."""

    table: Tensor

    def chunk(self, sites: slice) -> "Quadratics":
        """Those points, ready for ``evaluate`` and ``accumulate``."""
        return replace(self, table=self.table[:, :, sites])

    def evaluate(self, forms: Tensor) -> Tensor:
        """xᵀ A x as (B, C, n), for ``forms`` A from ``prepare``."""
        if not self._is_sparse:
            return self._forms_at(forms, self.table)
        runs = self.table.split(max(1, RUN_VALUES // self._expanded(forms.shape[1])), 2)
        return torch.cat([self._forms_at(forms, points) for points in runs], 2)

    def accumulate(self, weights: Tensor) -> Tensor:
        """Σ_n w x xᵀ for (B, C, n) weights, in a layout that ``unpack`` reads."""
        if self._is_sparse:
            return torch.stack(list(map(_sparse_moments, self.table, weights)))
        sums = (weights[:, :, None] * self.table[:, None]).flatten(1, 2) @ self.table.mT
        return sums.unflatten(1, (weights.shape[1], -1))

    def prepare(self, forms: Tensor) -> Tensor:
        return forms.to(self.table.dtype)

    def unpack(self, sums: Tensor) -> Tensor:
        """(B, C, D, D)."""
        return (sums + sums.mT) / 2

    def working_values(self, components: int) -> int:
        """For each point of a chunk."""
        return components if self._is_sparse else components + self._expanded(components)

    def select(self, images: Tensor) -> Self:
        return replace(self, table=self.table[images])

    @property
    def _is_sparse(self) -> bool:
        return self.table.is_cpu and self.table.shape[1] >= LEAST_SPARSE

    def _expanded(self, components: int) -> int:
        """How many values ``_forms_at`` makes of each point."""
        return components * self.table.shape[1]

    def _forms_at(self, forms: Tensor, points: Tensor) -> Tensor:
        images = (forms.flatten(1, 2) @ points).unflatten(1, forms.shape[1:3])
        return images.mul_(points[:, None]).sum(2)


@dataclass(frozen=True)
class PackedQuadratics(Quadratics):
    """Forms as their P distinct entries, so that all are one product with the lifted points.

    entries: (P,) places in a flattened matrix. copies: (P,), 2 off the diagonal.
    position: (D, D) places among the P.
    """

    entries: Tensor
    copies: Tensor
    position: Tensor

    def chunk(self, sites: slice) -> Quadratics:
        """Where both sums read the lifted points, they are lifted once."""
        if self._is_sparse:
            return super().chunk(sites)
        lifted = _lift(self.table[:, :, sites])
        return LiftedQuadratics(lifted, self.entries, self.copies, self.position)

    def unpack(self, sums: Tensor) -> Tensor:
        return super().unpack(sums) if self._is_sparse else sums[..., self.position]

    def prepare(self, forms: Tensor) -> Tensor:
        return (forms.flatten(2)[..., self.entries] * self.copies).to(self.table.dtype)

    def _expanded(self, components: int) -> int:
        return len(self.entries)

    def _forms_at(self, forms: Tensor, points: Tensor) -> Tensor:
        return forms @ _lift(points)


@dataclass(frozen=True)
class LiftedQuadratics(PackedQuadratics):
    """table: (B, P, N), lifted already."""

    chunk = Quadratics.chunk

    def evaluate(self, forms: Tensor) -> Tensor:
        return forms @ self.table

    def accumulate(self, weights: Tensor) -> Tensor:
        return (self.table @ weights.mT).mT

    def unpack(self, sums: Tensor) -> Tensor:
        return sums[..., self.position]

    def working_values(self, components: int) -> int:
        return components


def _sparse_moments(points: Tensor, weights: Tensor) -> Tensor:
    """(C, D, D) for (D, n) points and (C, n) weights.

    With many features, each point has weight in only a few components. Weights within rounding
    of 0 are spread evenly over all points, so that an empty component keeps a shape.
    """
    rows = points.T.contiguous()
    matters = weights > torch.finfo(weights.dtype).eps * weights.max()
    remainder = weights.masked_fill(matters, 0).mean(1)
    moments = remainder[:, None, None] * (points @ rows)
    for moment, own, kept in zip(moments, weights, matters, strict=True):
        chosen = rows.index_select(0, places := kept.nonzero()[:, 0])
        moment.addmm_(chosen.T, chosen * own[places, None])
    return moments


def _lift(points: Tensor) -> Tensor:
    """(B, P, n): each x_i times x_i, then each times x_i+1, and so on half-way round."""
    side = points.shape[1]
    shifted = torch.cat([points, points[:, : side // 2]], 1).unfold(1, side, 1).mT
    products = torch.mul(points[:, None], shifted, out=points.new_empty(shifted.shape))
    return products.flatten(1, 2)[:, : side * (side + 1) // 2]


def quadratics_of(points: Tensor, components: int = 1) -> Quadratics:
    """The fastest layout for (B, D, N) points that fits the memory."""
    side = points.shape[1]
    if side > (MOST_LIFTED if components < LEAST_COMPONENTS else MOST_LIFTED_IN_RUNS):
        return Quadratics(points)
    places = torch.arange(side * (side + 1) // 2)
    rows, columns = places % side, (places + places // side) % side
    position = torch.empty(side, side, dtype=torch.long)
    position[rows, columns] = position[columns, rows] = places
    indices = (
        x.to(points.device) for x in (rows * side + columns, 1 + (rows != columns), position)
    )
    if side > MOST_LIFTED:
        return PackedQuadratics(points, *indices)
    return LiftedQuadratics(_lift(points), *indices)
