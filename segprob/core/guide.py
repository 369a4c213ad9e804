"""The image at its own size, by which a result's borders are placed between the working cells."""

from dataclasses import dataclass

import numpy as np
import torch

from segprob.core.moves import MASKED, SCRIBBLED
from segprob.core.picture import Picture
from segprob.io.hints import UNMARKED
from segprob.numerics.pca import principal_components, trimmed_sample

CHANNELS = 3
# A picture that was reduced by less than this along each side is only interpolated.
LEAST_REDUCTION = 1.5
ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Guide:
    """pixels: (H, W, CHANNELS) uint8. status: (H, W) uint8, FREE, MASKED or SCRIBBLED."""

    pixels: np.ndarray
    status: np.ndarray

    @classmethod
    def of(cls, picture: Picture, reduced: Picture) -> "Guide | None":
        """More than three channels are replaced by their leading principal axes."""
        if np.prod(picture.size) < LEAST_REDUCTION**2 * np.prod(reduced.size):
            return None
        axes = None
        if len(picture.pixels) > CHANNELS:
            sample = trimmed_sample(reduced.pixels, reduced.valid)
            axes = principal_components(sample, most=CHANNELS)
        pixels = np.zeros((*picture.size, CHANNELS), np.uint8)
        for top in range(0, len(pixels), ROWS_AT_ONCE):
            band = picture.pixels[:, top : top + ROWS_AT_ONCE]
            band = band if axes is None else 0.5 + axes(band) / 8
            levels = (255 * band).round_().clamp_(0, 255).to(torch.uint8).permute(1, 2, 0)
            pixels[top : top + ROWS_AT_ONCE, :, : len(band)] = levels.numpy()
        status = np.zeros(picture.size, np.uint8)
        if picture.scribbles is not None:
            status[picture.scribbles.numpy() != UNMARKED] = SCRIBBLED
        if picture.valid is not None:
            status[~picture.valid.numpy()] = MASKED
        return cls(pixels, status)

    def moves(self, labels: np.ndarray) -> np.ndarray | None:
        """(H, W) codes of ``Moves``, which put the borders of (h, w) labels on the image's."""
        from segprob.core.snapping import snap  # It needs numba, which small images do without.

        return snap(self.pixels, self.status, labels) if np.ptp(labels) else None
