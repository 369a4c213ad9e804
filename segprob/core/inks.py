"""Pictures drawn in a few exact colours, such as logos and laboratory stimuli.

Colours are matched within the picture's own noise, so a trace of it changes nothing.
"""

from dataclasses import dataclass

import numpy as np

from segprob.numerics.resample import nearest_kept
from segprob.numerics.scaling import Neighbours, correlated

MOST_COLOURS = 32
# Pixels within a radius are one colour. It is this multiple of the step that four in five
# neighbours stay under, kept between two shares of the picture's range. Colours lie well apart.
RADIUS_PER_STEP, LEAST_RADIUS, MOST_RADIUS, RADII_APART = 4.5, 0.015, 0.2, 2.2
# This share of pixels may be the noise's far tail, which goes to the nearest colour.
TAIL_SHARE = 0.001
SAMPLE = 4000
UNASSIGNED = -1


@dataclass(frozen=True)
class Inks:
    """colours: (H, W) rows of ``palette``, which is (n, C) in the units of the scaled pixels."""

    colours: np.ndarray
    palette: np.ndarray

    @property
    def pixels(self) -> np.ndarray:
        """(C, H, W): the picture without its noise."""
        return self.palette.T[:, self.colours]


def find_inks(pixels: np.ndarray, valid: np.ndarray | None) -> Inks | None:
    """The colours of (C, H, W) scaled pixels, if they are few and nothing but noise is left."""
    if (radius := _noise_radius(pixels, valid)) > MOST_RADIUS:
        return None
    points = pixels.reshape(len(pixels), -1) if valid is None else pixels[:, valid]
    # A sample spares photographs the full search.
    if not (_cluster(_sampled(points), radius) and (found := _cluster(points, radius))):
        return None
    numbers, palette = found
    if valid is None:
        colours = numbers.reshape(pixels.shape[1:])
    else:
        colours = np.zeros(valid.shape, numbers.dtype)
        colours[valid] = numbers
        colours = colours[nearest_kept(valid)]
    inks = Inks(colours, palette)
    return None if radius > LEAST_RADIUS and _leaves_shading(pixels, valid, inks) else inks


def _sampled(points: np.ndarray) -> np.ndarray:
    return points[:, :: 1 + points.shape[1] // SAMPLE]


def _noise_radius(pixels: np.ndarray, valid: np.ndarray | None) -> float:
    radius = LEAST_RADIUS
    for channel in pixels:
        sample = Neighbours.of(channel, valid)
        steps = abs(sample.right - sample.here)[::3].ravel()
        if radius <= MOST_RADIUS and len(steps := steps[~np.isnan(steps)]):
            radius = max(radius, RADIUS_PER_STEP * float(np.quantile(steps, 0.8, method="lower")))
    return radius


def _cluster(points: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray] | None:
    """(n,) numbers and their (colours, C) means for (C, n) points; None unless few and distinct."""
    numbers, palette = np.full(points.shape[1], UNASSIGNED, np.int8), list[np.ndarray]()
    while points.shape[1]:
        if len(palette) == MOST_COLOURS:
            return None
        # The first point left may lie at the rim of its cloud, so the centre moves to the mean.
        sample, centre = _sampled(points), points[:, 0]
        for _ in range(3):
            centre = sample[:, _within(sample, centre, radius)].mean(axis=1, dtype=float)
        near = _within(points, centre.astype(points.dtype), radius)
        numbers[numbers == UNASSIGNED] = np.where(near, np.int8(len(palette)), np.int8(UNASSIGNED))
        palette.append(centre)
        points = points[:, ~near]
    return _kept_apart(numbers, np.array(palette, np.float32), radius)


def _kept_apart(
    numbers: np.ndarray, palette: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """A colour too near a commoner one is that one's tail, if it is rare enough."""
    counts, gaps = np.bincount(numbers), abs(palette[:, None] - palette).max(axis=2)
    kept: list[int] = []
    for colour in np.argsort(-counts, kind="stable").tolist():
        if (gaps[colour, kept] > RADII_APART * radius).all():
            kept.append(colour)
    if counts[kept].sum() < (1 - TAIL_SHARE) * len(numbers):
        return None
    return gaps[:, kept].argmin(axis=1).astype(np.int8)[numbers], palette[kept]


def _within(points: np.ndarray, centre: np.ndarray, radius: float) -> np.ndarray:
    return np.logical_and.reduce(
        [abs(x - c) <= radius for x, c in zip(points, centre, strict=True)]
    )


def _leaves_shading(pixels: np.ndarray, valid: np.ndarray | None, inks: Inks) -> bool:
    """Whether more than white noise remains once each pixel has its colour."""
    for channel, levels in zip(pixels, inks.palette.T, strict=True):
        residual = Neighbours.of(channel - levels[inks.colours], valid)
        if any(correlated(*pair) for pair in residual.pairs(-MOST_RADIUS, MOST_RADIUS)):
            return True
    return False
