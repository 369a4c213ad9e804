"""Overlapping shapes in a known order of depth."""

import numpy as np
from PIL import Image, ImageDraw

from segprob.stimuli.layouts import spread_out

LEAST_RADIUS, MOST_RADIUS = 0.08, 0.3


def overlapping_shapes(
    size: tuple[int, int], count: int, random: np.random.Generator
) -> np.ndarray:
    """(H, W) depths, from 0 at the front to ``count`` for the ground. Sizes are drawn at random."""
    canvas = Image.new("L", size[::-1], count)
    scatter = random.uniform(0.12, 0.35)
    for depth in reversed(range(count)):
        radius = min(size) * np.exp(random.uniform(np.log(LEAST_RADIUS), np.log(MOST_RADIUS)))
        centre = (0.5 + random.uniform(-scatter, scatter, 2)) * size[::-1]
        corners = centre + radius * _outline(random)
        ImageDraw.Draw(canvas).polygon(corners.ravel().tolist(), depth)
    return np.asarray(canvas).astype(int)


def _outline(random: np.random.Generator) -> np.ndarray:
    """(n, 2) corners of an ellipse, a blob, a rectangle or a polygon, of about unit radius."""
    corners = int(random.choice([60, 60, 60, 4, 4, 4, 3, 5, 6]))
    angles = 2 * np.pi * (np.arange(corners) + 0.5) / corners
    radii = np.ones(corners)
    if corners > 6 and random.random() < 0.3:
        radii += 0.2 * np.sin(random.integers(2, 6) * angles)
    stretch = 1.0 if random.random() < 0.4 else random.uniform(1, 1.9)
    turn = 0.0 if random.random() < 0.4 else random.uniform(0, 2 * np.pi)
    rotation = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
    scale = random.permutation([stretch, 1 / stretch])
    return (radii[:, None] * np.c_[np.cos(angles), np.sin(angles)] * scale) @ rotation


def painted(depths: np.ndarray, noise: float, random: np.random.Generator) -> np.ndarray:
    """(H, W, 3) in [0, 1]: a colour for each depth, the most distinct of some tries, plus noise."""
    colours = spread_out(random.uniform(0.1, 0.9, (30, depths.max() + 1, 3)))
    return (colours[depths] + random.normal(0, noise, (*depths.shape, 3))).clip(0, 1).astype("f4")
