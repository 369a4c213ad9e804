"""Maps as (H, W, 3) uint8 pictures."""

import colorsys
import math

import numpy as np
from PIL import Image

from segprob.numerics.groups import overlaps

MASK_GREY = 96
# Nine even stops of Matplotlib's magma, whose import would slow every command down.
HEAT_STOPS = (
    *((0, 0, 3), (28, 16, 70), (80, 18, 123), (130, 37, 129), (182, 54, 121)),
    *((229, 80, 99), (251, 134, 96), (254, 194, 134), (251, 252, 191)),
)
UNCERTAINTY_CEILING = 0.35
GOLDEN_TURN = 0.381966


def _palette() -> np.ndarray:
    """(256, 3) colours whose neighbours differ in hue; the last is for masked pixels."""
    saturations, values = (0.7, 0.85, 0.5), (0.95, 0.8)
    colours = [
        colorsys.hsv_to_rgb((0.58 + GOLDEN_TURN * n) % 1, saturations[n % 3], values[n // 3 % 2])
        for n in range(255)
    ]
    return np.r_[255 * np.array(colours), [[MASK_GREY] * 3]].astype(np.uint8)


def _heat_colours() -> np.ndarray:
    """(256, 3)."""
    stops = np.linspace(0, 255, len(HEAT_STOPS))
    channels = [np.interp(np.arange(256), stops, own) for own in zip(*HEAT_STOPS, strict=True)]
    return np.column_stack(channels).round().astype(np.uint8)


PALETTE, HEAT_COLOURS = _palette(), _heat_colours()


def _coloured(levels: np.ndarray, colours: np.ndarray) -> Image.Image:
    """(H, W) uint8 levels in their (256, 3) colours; Pillow does this faster than indexing."""
    image = Image.fromarray(levels)
    image.putpalette(colours.tobytes())
    return image.convert("RGB")


def _painted(labels: np.ndarray) -> Image.Image:
    levels = np.r_[np.arange(labels.max() + 1) % 255, 255].astype(np.uint8)
    return _coloured(levels.take(labels), PALETTE)


def paint(labels: np.ndarray) -> np.ndarray:
    return np.array(_painted(labels))


def overlay(labels: np.ndarray, preview: np.ndarray | None) -> np.ndarray:
    """A small copy of the image, enlarged and tinted by segment, with white borders."""
    tint = _painted(labels)
    if preview is not None:
        photo = Image.fromarray(preview).resize(tint.size, Image.Resampling.BILINEAR)
        tint = Image.blend(photo, tint, 0.42)
    width = max(1, max(labels.shape) // 700)
    borders = np.zeros(labels.shape, bool)
    borders[:-width] = labels[:-width] != labels[width:]
    borders[:, :-width] |= labels[:, :-width] != labels[:, width:]
    tint.paste((255,) * 3, mask=Image.fromarray(borders))
    tint.paste((MASK_GREY,) * 3, mask=Image.fromarray(labels < 0))
    return np.array(tint)


def in_colours_of(sample: np.ndarray, answer: np.ndarray) -> np.ndarray:
    """A sample renumbered, so that each segment of the answer lends its number to its match.

    Each sampled segment asks for the number that covers most of it, and the largest claim wins.
    """
    kept = answer >= 0
    shared = overlaps(sample[kept], answer[kept])
    numbers = shared.shape[1] + np.arange(len(shared))
    claims = np.where(shared.argmax(axis=1)[:, None] == np.arange(shared.shape[1]), shared, 0)
    claimed = np.flatnonzero(claims.any(axis=0))
    numbers[claims.argmax(axis=0)[claimed]] = claimed
    return np.where(kept, numbers[sample], -1)


def grey(values: np.ndarray) -> np.ndarray:
    """(H, W) uint8 for values in [0, 1]."""
    return (255 * values + 0.5).astype(np.uint8)


def entropy_ceiling(n_segments: int) -> float:
    """The top of entropy's colour scale: an even choice among the segments, or among four."""
    return math.log(min(max(n_segments, 2), 4))


def heat(values: np.ndarray, hidden: np.ndarray | None = None, ceiling: float = 1.0) -> np.ndarray:
    """Black at 0, pale yellow at ``ceiling``, and grey where ``hidden``."""
    levels = values * np.float32(255 / ceiling)
    levels = levels.clip(0, 255, out=levels).astype(np.uint8)
    picture = _coloured(levels, HEAT_COLOURS)
    if hidden is not None:
        picture.paste((MASK_GREY,) * 3, mask=Image.fromarray(hidden))
    return np.array(picture)
