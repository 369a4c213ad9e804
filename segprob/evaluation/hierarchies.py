"""Scores of contour maps and ultrametric hierarchies, threshold by threshold."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from segprob.evaluation.scores import Scores, Truth


def thresholds(count: int) -> np.ndarray:
    """The BSDS benchmark's thresholds; their rounding decides ties with 8-bit strengths."""
    return np.linspace(1 / (count + 1), 1 - 1 / (count + 1), count)


def cut_ucm(ucm2: np.ndarray, level: float) -> np.ndarray:
    """(H, W) regions of a (2H+1, 2W+1) map that no contour above ``level`` divides."""
    return ndimage.label(ucm2 <= level, np.ones((3, 3)))[0][1::2, 1::2]


def score_ucm(truth: Truth, ucm2: np.ndarray, levels: np.ndarray) -> list[Scores]:
    """Scores of a hierarchy at each level."""
    strength = np.ascontiguousarray(ucm2[2::2, 2::2])
    return _each_distinct(
        ucm2, levels, lambda t: truth.score(cut_ucm(ucm2, t), truth.match(strength >= t))
    )


def score_contours(truth: Truth, strength: np.ndarray, levels: np.ndarray) -> list[Scores]:
    """F_b of an (H, W) map of strengths at each level."""
    return _each_distinct(strength, levels, lambda t: Scores(*truth.match(strength >= t)))


def _each_distinct(
    strength: np.ndarray, levels: np.ndarray, score: Callable[[float], Scores]
) -> list[Scores]:
    """Levels with no strength between them give one result, which is computed once."""
    values = np.unique(strength[strength > 0])
    keys = np.searchsorted(values, levels) + np.searchsorted(values, levels, side="right")
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    distinct = [score(level) for level in levels[first]]
    return [distinct[index] for index in inverse]
