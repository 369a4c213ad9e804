"""How borders move between samples: a map of sites, displaced by a smooth random field."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch.nn import functional

# The field is white noise at this spacing in pixels, enlarged bicubically, which leaves it this
# share of its deviation.
SPACING, BICUBIC_GAIN = 20, 0.86
# Standard normal (row, column) offsets, which stand in for the field in averages.
HALF_OF_OFFSETS = np.array([(0.4, 0.3), (-0.6, 0.75), (1.3, -0.25), (0.3, 1.85), (1.7, 0.6)], "f4")
OFFSETS = np.concatenate([HALF_OF_OFFSETS, -HALF_OF_OFFSETS])


def sites_at(sites: np.ndarray, places: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """The (h, w) sites at (2, ...) rows and columns, each moved by its shift."""
    height, width = sites.shape
    rows, columns = places + np.rint(shift).astype(np.int32)
    return sites.take(rows.clip(0, height - 1) * width + columns.clip(0, width - 1))


@dataclass(frozen=True)
class Wander:
    """sites: (h, w). deviation: (h, w) float32, of the displacement in pixels."""

    sites: np.ndarray
    deviation: np.ndarray

    @cached_property
    def _places(self) -> np.ndarray:
        return np.indices(self.sites.shape, np.int32)

    @cached_property
    def _enlargers(self) -> list[np.ndarray]:
        """(h, n) and (w, m) matrices, which enlarge the noise's columns and its rows."""
        matrices = []
        for side in self.sites.shape:
            identity = torch.eye(side // SPACING + 2, dtype=torch.float32, device="cpu")
            size = side, len(identity)
            enlarged = functional.interpolate(identity[None, None], size, mode="bicubic")
            matrices.append(enlarged[0, 0].numpy())
        return matrices

    def displaced(self, random: np.random.Generator) -> np.ndarray:
        """(h, w) sites under one random field."""
        down, across = self._enlargers
        noise = random.standard_normal((2, down.shape[1], across.shape[1]), np.float32)
        field = down @ (noise / BICUBIC_GAIN) @ across.T
        return sites_at(self.sites, self._places, field * self.deviation)

    def typical_maps(self) -> list[np.ndarray]:
        """(h, w) sites under each of OFFSETS."""
        shifts = (offset[:, None, None] * self.deviation for offset in OFFSETS)
        return [sites_at(self.sites, self._places, shift) for shift in shifts]

    def typical_pairs(self, first: np.ndarray, second: np.ndarray) -> Iterator[tuple]:
        """The sites at both ends of (2, n) pairs. The nearer the ends, the more alike they move."""
        correlation = np.exp(-((first - second) ** 2).sum(axis=0) / SPACING**2)
        ours, theirs = self.deviation[tuple(first)], self.deviation[tuple(second)]
        for common, opposed in zip(OFFSETS, np.roll(OFFSETS, 2, axis=0), strict=True):
            both = np.sqrt((1 + correlation) / 2) * common[:, None]
            for sign in (1, -1):
                apart = sign * np.sqrt((1 - correlation) / 2) * opposed[:, None]
                yield (
                    sites_at(self.sites, first, ours * (both + apart)),
                    sites_at(self.sites, second, theirs * (both - apart)),
                )
