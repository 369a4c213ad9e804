"""The oriented bands of a steerable pyramid (Simoncelli and Freeman), at full resolution."""

import math
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from segprob.core.picture import Picture


@dataclass(frozen=True)
class Steerable:
    """The real bands of the luminance, finest scale first."""

    orientations: int = 4
    scales: int = 1

    def __call__(self, picture: Picture) -> Tensor:
        return steerable_bands(picture.intensities().mean(0), self.orientations, self.scales)


def steerable_bands(image: Tensor, orientations: int, scales: int) -> Tensor:
    """(scales · orientations, H, W) for an (H, W) image, which is mirrored at its borders."""
    height, width = image.shape
    margin = min(8 << scales, max(height, width))
    rows, columns = (mirrored(side, margin).to(image.device) for side in image.shape)
    spectrum = torch.fft.rfft2((image - image.mean())[rows][:, columns])
    filters = _filters(len(rows), len(columns), orientations, scales, image.device)
    bands = torch.fft.irfft2(spectrum * (-1j) ** (orientations - 1) * filters)
    return bands[:, margin : margin + height, margin : margin + width]


def mirrored(side: int, margin: int) -> Tensor:
    """Indices that extend an axis by reflection, to a length that the FFT likes."""
    length = -(-(side + 2 * margin) // 32) * 32
    phase = (torch.arange(length) - margin) % (2 * side)
    return torch.minimum(phase, 2 * side - 1 - phase)


@lru_cache(maxsize=4)
def _filters(
    height: int, width: int, orientations: int, scales: int, device: torch.device
) -> Tensor:
    """Raised cosines in log frequency, times powers of a cosine in angle."""
    down = 2 * torch.fft.fftfreq(height, device=device)[:, None]
    across = 2 * torch.fft.rfftfreq(width, device=device)
    octave, angle = torch.hypot(down, across).log2(), torch.atan2(down, across)
    peaks = -1 - torch.arange(scales, device=device)[:, None, None]
    radial = torch.cos(math.pi / 2 * (octave - peaks).clamp(-1, 1)).clamp_min(0)
    order = orientations - 1
    gain = math.sqrt(4**order / math.comb(2 * order, order) / orientations)
    turns = math.pi / orientations * torch.arange(orientations, device=device)[:, None, None]
    return (radial[:, None] * gain * torch.cos(angle - turns) ** order).flatten(0, 1)
