"""How the components of F fits, such as K = 2…9, lie along one axis of C = ΣK."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor


@dataclass(frozen=True)
class Layout:
    """sizes: each fit's K."""

    sizes: tuple[int, ...]
    device: torch.device

    def components_of(self, fit: int) -> slice:
        return slice(sum(self.sizes[:fit]), sum(self.sizes[: fit + 1]))

    @cached_property
    def runs(self) -> list[tuple[slice, "Layout"]]:
        """The fits that are worked on together: one to suit a CPU's cache, and all on a GPU."""
        if self.device.type != "cpu":
            return [(slice(None), self)]
        return [
            (self.components_of(fit), Layout((size,), self.device))
            for fit, size in enumerate(self.sizes)
        ]

    def sum(self, maps: Tensor) -> Tensor:
        """(B, F, n): Σ_k of each fit's (B, C, n) maps."""
        if len(self.sizes) == 1:
            return maps.sum(1, keepdim=True)
        return self._members.to(maps) @ maps

    def max(self, maps: Tensor) -> Tensor:
        """(B, F, n), likewise."""
        return (maps[:, None] if len(self.sizes) == 1 else maps[:, self._padded]).amax(2)

    def spread(self, maps: Tensor) -> Tensor:
        """Each fit's (B, F, n) map for each of its components, in a shape that broadcasts."""
        return maps if len(self.sizes) == 1 else maps.index_select(1, self._owners)

    @cached_property
    def counts(self) -> Tensor:
        """(F, 1): ``sizes``."""
        return torch.tensor(self.sizes, device=self.device)[:, None]

    @cached_property
    def _owners(self) -> Tensor:
        """(C,): each component's fit."""
        fits = [fit for fit, size in enumerate(self.sizes) for _ in range(size)]
        return torch.tensor(fits, device=self.device)

    @cached_property
    def _members(self) -> Tensor:
        """(F, C) of 0 and 1."""
        return (torch.arange(len(self.sizes), device=self.device)[:, None] == self._owners).float()

    @cached_property
    def _padded(self) -> Tensor:
        """(F, the largest K): each fit's components, repeated to fill its row."""
        within = torch.arange(max(self.sizes), device=self.device) % self.counts
        return self.counts.cumsum(0) - self.counts + within
