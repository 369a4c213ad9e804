"""Enlarging the working grid, when pixels near borders take the values of a neighbouring cell.

A pixel's code is 0 for its own cell, or else 1 + the place of the other in the square around its
own, counted row by row.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from segprob.numerics.resample import Size, nearest_indices, pick

REACH = 4
SIDE = 2 * REACH + 1
# Only a free pixel may be given to another label.
FREE, MASKED, SCRIBBLED = 0, 1, 2


def codes_of(steps: np.ndarray) -> np.ndarray:
    """(n,) from (n, 2) rows and columns of cells."""
    return 1 + (steps + REACH) @ [SIDE, 1]


@dataclass(frozen=True)
class Moves:
    """codes: (H, W) uint8. grid: the working grid's size."""

    codes: np.ndarray
    grid: Size

    def cells(self, pixels: np.ndarray) -> np.ndarray:
        """The (2, n) rows and columns of the cells whose values (2, n) pixels take."""
        rows, columns = map(nearest_indices, self.grid, self.codes.shape)
        codes = self.codes[tuple(pixels)].astype(np.int16)
        steps = (np.stack(np.divmod(codes - 1, SIDE)) - REACH) * (codes > 0)
        return np.stack([rows[pixels[0]], columns[pixels[1]]]) + steps

    @cached_property
    def moved(self) -> tuple[np.ndarray, np.ndarray]:
        """The flat indices of the moved pixels, and of their cells."""
        pixels = np.flatnonzero(self.codes)
        cells = self.cells(np.array(np.unravel_index(pixels, self.codes.shape), np.int32))
        return pixels, np.ravel_multi_index(tuple(cells), self.grid)

    def enlarged(self, values: np.ndarray) -> np.ndarray:
        """(H, W) from the grid's (h, w)."""
        enlarged, (pixels, cells) = pick(values, self.codes.shape), self.moved
        enlarged.put(pixels, values.take(cells))
        return enlarged
