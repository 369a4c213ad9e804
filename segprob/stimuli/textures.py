"""Textures: filtered noise, gratings, and scattered elements. Angles are in degrees."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

# Each element's strokes, from (x, y) to (x, y), in units of half its size.
STROKES: dict[str, list[tuple[float, ...]]] = {
    "bar": [(-1, 0, 1, 0)],
    "cross": [(-1, 0, 1, 0), (0, -1, 0, 1)],
    "ell": [(-0.7, -0.7, -0.7, 0.7), (-0.7, 0.7, 0.7, 0.7)],
    "dot": [],
    "ring": [],
}


@dataclass(frozen=True)
class Waves:
    """orientation: of the stripes, anticlockwise from horizontal. period: in pixels.

    spread, octaves: the deviations of orientation and of log₂ frequency, for filtered noise.
    """

    orientation: float = 0.0
    period: float = 10.0
    spread: float = 10.0
    octaves: float = 0.4
    contrast: float = 1.0

    def noise(self, white: np.ndarray) -> np.ndarray:
        """(H, W) white noise through a log-Gabor filter, with a deviation of ``contrast``."""
        down, across = np.fft.fftfreq(white.shape[0])[:, None], np.fft.fftfreq(white.shape[1])
        octave = np.log2(np.hypot(down, across).clip(1e-9) * self.period)
        turn = (np.degrees(np.arctan2(across, down)) - self.orientation + 90) % 180 - 90
        gain = np.exp(-((octave / self.octaves) ** 2 + (turn / self.spread) ** 2) / 4)
        field = np.fft.ifft2(np.fft.fft2(white) * gain).real
        return self.contrast * field / field.std()

    def grating(self, size: tuple[int, int], phase: float = 0.0) -> np.ndarray:
        """An (H, W) sine of amplitude ``contrast``; ``phase`` is in periods."""
        rows, columns = np.indices(size) + 0.5
        angle = np.radians(self.orientation)
        position = (rows * np.cos(angle) + columns * np.sin(angle)) / self.period + phase
        return self.contrast * np.sin(2 * np.pi * position)


@dataclass(frozen=True)
class Elements:
    """Copies of one of STROKES on a lattice. spacing, size, width: in pixels.

    spread: the deviation of their orientation. jitter: their greatest shift, in spacings.
    """

    shape: str = "bar"
    orientation: float = 45.0
    spacing: float = 24.0
    size: float = 14.0
    width: float = 2.0
    spread: float = 0.0
    jitter: float = 0.15
    ink: float = 1.0


def scatter(
    kinds: Sequence[Elements], probs: np.ndarray, random: np.random.Generator, smooth: bool = True
) -> np.ndarray:
    """(H, W) ink from 0 to 1. (K, H, W) ``probs`` choose each element's kind at its place."""
    height, width = probs.shape[1:]
    zoom = 3 if smooth else 1
    canvas = Image.new("L", (zoom * width, zoom * height))
    corner, draws = random.random(2), random.random((height, width))
    chosen = (draws > probs.cumsum(axis=0)[:-1]).sum(axis=0)
    for number, kind in enumerate(kinds):
        rows, columns = (
            np.arange(start * kind.spacing, side, kind.spacing)
            for start, side in zip(corner, (height, width), strict=True)
        )
        for place in np.stack(np.meshgrid(columns, rows), axis=-1).reshape(-1, 2):
            x, y = place.astype(int)
            if chosen[y, x] == number:
                centre = place + random.uniform(-1, 1, 2) * kind.jitter * kind.spacing
                angle = random.normal(kind.orientation, kind.spread)
                _draw(ImageDraw.Draw(canvas), kind, zoom * centre, angle, zoom)
    return np.asarray(canvas.reduce(zoom)) / 255


def _draw(
    pen: ImageDraw.ImageDraw, kind: Elements, centre: np.ndarray, angle: float, zoom: int
) -> None:
    radius, width = zoom * kind.size / 2, max(1, round(zoom * kind.width))
    ink = round(255 * kind.ink)
    if kind.shape == "dot":
        pen.circle(centre.tolist(), radius / 2, ink)
    elif kind.shape == "ring":
        pen.circle(centre.tolist(), radius * 0.8, outline=ink, width=width)
    cosine, sine = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    for stroke in STROKES[kind.shape]:
        ends = np.reshape(stroke, (2, 2)) @ [[cosine, -sine], [sine, cosine]]
        pen.line((centre + radius * ends).ravel().tolist(), ink, width)


def blend(fields: np.ndarray, probs: np.ndarray) -> np.ndarray:
    """(H, W) from (K, H, W) independent fields, without the loss of contrast of a plain mean."""
    return (probs * fields).sum(axis=0) / np.linalg.norm(probs, axis=0)
