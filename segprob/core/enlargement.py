"""From the grid at which a model worked to the input's own pixels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from segprob.core.moves import Moves
from segprob.numerics.resample import Size, bounding_box, nearest_indices, pick, resize


@dataclass(frozen=True)
class Enlargement:
    """grid: (h, w), which covers the bounding box of ``valid`` in an image of ``size``."""

    grid: Size
    size: Size
    valid: np.ndarray | None
    moves: Moves | None

    @cached_property
    def window(self) -> tuple[slice, slice]:
        return bounding_box(self.valid, self.size)

    @property
    def box(self) -> Size:
        rows, columns = self.window
        return rows.stop - rows.start, columns.stop - columns.start

    @property
    def interpolates(self) -> bool:
        """Whether a pixel's values can be a blend of several cells'."""
        return self.moves is None and self.grid != self.box

    def values(self, values: np.ndarray, blank: float) -> np.ndarray:
        """(H, W) from a map over the box of any size, with ``blank`` where masked."""
        if self.moves is not None and values.shape == self.grid:
            return self.placed(self.moves.enlarged(values), blank)
        return self.placed(resize(torch.from_numpy(values)[None], self.box)[0].numpy(), blank)

    def labels(self, labels: np.ndarray, blank: int) -> np.ndarray:
        """(H, W) from the grid's (h, w), without blending."""
        labels = labels.astype(np.int32, copy=False)
        inside = pick(labels, self.box) if self.moves is None else self.moves.enlarged(labels)
        return self.placed(inside, blank)

    def placed(self, inside: np.ndarray, blank: float) -> np.ndarray:
        """(H, W) from a map of the box's own size."""
        if self.valid is None:
            return inside
        whole = np.full(self.size, blank, inside.dtype)
        np.copyto(whole[self.window], inside, where=self.valid[self.window])
        return whole

    def counted(self, size: Size) -> np.ndarray:
        """The mask on a grid over the box. A mask that the grid misses keeps all of it."""
        kept = None if self.valid is None else pick(self.valid[self.window], size)
        return kept if kept is not None and kept.any() else np.ones(size, bool)

    def cells(self, points: np.ndarray) -> np.ndarray:
        """(2, n) rows and columns of the grid, for (n, 2) of the input."""
        corner, last = [span.start for span in self.window], np.subtract(self.box, 1)
        inside = (points - corner).clip(0, last).T
        if self.moves is not None:
            return self.moves.cells(inside)
        axes = zip(inside, self.grid, self.box, strict=True)
        return np.stack([nearest_indices(cells, pixels)[along] for along, cells, pixels in axes])
