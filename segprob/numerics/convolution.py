"""Convolving maps with one kernel, at the same cost a map however few there are.

conv2d vectorises across channels. So each row of pixels is cut into runs of LANES, and a run is
handed to it as the channels of one cell, which needs no transposed copy.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from segprob.runtime import exact_convolutions

LANES = 16


@dataclass(frozen=True)
class Kernel:
    """passes: conv2d's weights on cells, for each factor of the kernel."""

    passes: tuple[Tensor, ...]

    @classmethod
    def of(cls, factors: tuple[Tensor, ...]) -> "Kernel":
        """From one kernel with odd sides, or from a column and a row."""
        return cls(tuple(map(_on_cells, factors)))

    def __call__(self, maps: Tensor) -> Tensor:
        """(B, C, H, W) to the same shape, with zeros beyond the frame."""
        height, width = maps.shape[2:]
        padded = functional.pad(maps, (0, -width % LANES))
        cells = padded.reshape(-1, height, padded.shape[3] // LANES, LANES).permute(0, 3, 1, 2)
        with exact_convolutions:
            for weights in self.passes:
                padding = weights.shape[2] // 2, weights.shape[3] // 2
                groups = LANES // weights.shape[1]
                cells = functional.conv2d(cells, weights, padding=padding, groups=groups)
        return cells.permute(0, 2, 3, 1).reshape(padded.shape)[..., :width]


def _on_cells(kernel: Tensor) -> Tensor:
    """A column keeps each lane to itself. A wider kernel mixes them, as a banded matrix does."""
    taps, reach = kernel.flip(0, 1), kernel.shape[1] // 2
    if not reach:
        return taps.repeat(LANES, 1, 1, 1)
    cells = -(-reach // LANES)
    lanes = torch.arange(LANES, device=kernel.device)
    starts = LANES * torch.arange(-cells, cells + 1, device=kernel.device)
    # From each output lane, to each input lane of each neighbouring cell.
    offsets = starts + lanes[:, None] - lanes[:, None, None]
    weights = taps[:, (offsets + reach).clamp(0, 2 * reach)] * (offsets.abs() <= reach)
    return weights.permute(1, 2, 0, 3).contiguous(memory_format=torch.channels_last)
