"""From per-image scores to a data set's: ODS, OIS, AP and bootstrap intervals.

A ``table`` is (images, scales, FIELDS), as ``Scores.to_array`` gives its rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segprob.evaluation.scores import MEASURES, Scores, f_measure

RESAMPLES = 1000


class BestPoint(NamedTuple):
    level: float
    recall: float
    precision: float
    fb: float


def stack_scales(rows: Sequence[np.ndarray]) -> np.ndarray:
    """A table from each image's (scales, FIELDS); an image with fewer repeats its last."""
    most = max(map(len, rows))
    return np.stack([np.pad(row, ((0, most - len(row)), (0, 0)), "edge") for row in rows])


def best_scale(scores: Scores, measure: str) -> np.ndarray:
    """The first best position along the last axis; VI is the one measure that is minimised."""
    values = getattr(scores, measure)
    return np.argmax(-values if measure == "vi" else values, axis=-1)


def pooled(table: np.ndarray) -> Scores:
    return Scores.from_array(table.mean(axis=0))


def at_best_per_image(table: np.ndarray, measure: str) -> np.ndarray:
    """(images, FIELDS) at each image's best scale for ``measure``."""
    return table[np.arange(len(table)), best_scale(Scores.from_array(table), measure)]


def ois(table: np.ndarray) -> dict[str, float]:
    """Each measure with every image at its own best scale."""
    return {name: float(getattr(pooled(at_best_per_image(table, name)), name)) for name in MEASURES}


def ods(table: np.ndarray) -> dict[str, float]:
    """Each measure at the one scale that is best for the whole data set."""
    scores = pooled(table)
    return {name: float(getattr(scores, name)[best_scale(scores, name)]) for name in MEASURES}


def interpolated_best(levels: np.ndarray, scores: Scores) -> BestPoint:
    """The best point between levels, as BSDS finds it."""
    positions = np.arange(len(levels))
    between = (positions[:, None] + np.linspace(0, 1, 100)).ravel()
    level, recall, precision = (
        np.interp(between, positions, curve)
        for curve in (levels, scores.fb_recall, scores.fb_precision)
    )
    f = f_measure(precision, recall)
    best = np.argmax(f.round(12))
    return BestPoint(*(float(values[best]) for values in (level, recall, precision, f)))


def average_precision(precision: np.ndarray, recall: np.ndarray) -> float:
    """The area under a curve, sampled at steps of 0.01 in recall and 0 beyond its ends."""
    recall, first = np.unique(recall, return_index=True)
    if len(recall) < 2:
        return 0.0
    return float(np.interp(np.linspace(0, 1, 101), recall, precision[first], 0, 0).sum() / 100)


def resamples(count: int) -> np.ndarray:
    """(RESAMPLES, count): how often each image is drawn. Two methods get the same, so they pair."""
    return np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)


def bootstrap(table: np.ndarray, measure: str, protocol: str) -> np.ndarray:
    """(RESAMPLES,) values of ``ods`` or ``ois`` over resampled images."""
    table = at_best_per_image(table, measure)[:, None] if protocol == "ois" else table
    scores = Scores.from_array(np.tensordot(resamples(len(table)) / len(table), table, 1))
    return getattr(scores, measure)[np.arange(RESAMPLES), best_scale(scores, measure)]
