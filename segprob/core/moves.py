"""Pixels that take their values from a nearby cell of the working grid, not by interpolation.

A pixel's code is 0, or else 1 + the place of that cell in the square around the pixel's own,
counted row by row.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from segprob.numerics.resample import Size, block_max, nearest_indices

REACH = 2
SIDE = 2 * REACH + 1
ROWS_AT_ONCE = 256
# Only a free pixel may be given to another label.
FREE, MASKED, SCRIBBLED = 0, 1, 2


def offsets(codes: np.ndarray) -> np.ndarray:
    """(2, n) rows and columns from each pixel's own cell, for (n,) codes."""
    return np.where(codes > 0, np.stack(np.divmod(codes.astype(np.int32) - 1, SIDE)) - REACH, 0)


def near_borders(labels: np.ndarray, reach: int) -> np.ndarray:
    """Whether each cell of (h, w) labels has another label within ``reach`` cells."""
    from scipy.ndimage import maximum_filter, minimum_filter

    return maximum_filter(labels, 2 * reach + 1) != minimum_filter(labels, 2 * reach + 1)


@dataclass(frozen=True)
class Moves:
    """codes: (H, W) uint8. grid: the working grid's size."""

    codes: np.ndarray
    grid: Size

    @cached_property
    def _sources(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each band of rows, the flat indices of the moved pixels and of their cells."""
        rows, columns = map(nearest_indices, self.grid, self.codes.shape)
        down, across = offsets(np.arange(SIDE**2 + 1))
        step, bands = down * self.grid[1] + across, []
        for top in range(0, len(rows), ROWS_AT_ONCE):
            codes = self.codes[top : top + ROWS_AT_ONCE]
            row, column = codes.nonzero()
            cells = rows[top + row] * self.grid[1] + columns[column] + step[codes[row, column]]
            bands.append((((top + row) * len(columns) + column).astype("i4"), cells.astype("i4")))
        return bands

    def applied(self, values: np.ndarray, enlarged: np.ndarray) -> np.ndarray:
        """``enlarged``, an (H, W) map of the grid's ``values``, with the moved pixels rewritten."""
        for pixels, cells in self._sources:
            enlarged.put(pixels, values.take(cells))
        return enlarged

    def settle(self, labels: np.ndarray) -> bool:
        """Whether no pixel is left that would be interpolated between two of these labels."""
        unmoved = block_max(self.codes == 0, self.grid)
        return not unmoved[near_borders(labels, 1)].any()
