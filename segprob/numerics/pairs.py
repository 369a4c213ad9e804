"""Pairs of pixels as the Brier score draws them, near ones as often as far ones."""

import numpy as np

NEAREST, FARTHEST = 4, 256


def draw_pairs(
    size: tuple[int, ...], count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Two (n, 2) arrays of pixels: the first uniform, the distance log-uniform, any direction.

    Pairs that leave the image are dropped, so n is below ``count``.
    """
    first = random.integers(0, size, (count, 2))
    distance = np.exp(random.uniform(np.log(NEAREST), np.log(FARTHEST), count))
    angle = random.uniform(0, 2 * np.pi, count)
    second = first + np.rint(distance * [np.sin(angle), np.cos(angle)]).astype(int).T
    inside = ((second >= 0) & (second < size)).all(axis=1)
    return first[inside], second[inside]
