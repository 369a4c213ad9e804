"""Intersection over union, where a truth's numbers are classes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from segprob.errors import MAX_SEGMENTS
from segprob.evaluation.scores import Truth
from segprob.io.hints import UNMARKED
from segprob.numerics.groups import intersection_over_union, overlaps


def score_classes(
    labels: np.ndarray, truth: Truth, scribbles: np.ndarray | None
) -> dict[str, np.ndarray]:
    """``classes`` and the ``iou`` of each; nothing, unless there is one annotator's class map.

    A scribbled segment stands for the commonest class under its strokes, and only such classes
    are scored. Otherwise all are, after the one-to-one matching with the greatest total.
    """
    if truth.humans is None or len(truth.humans) > 1:
        return {}
    counted = (labels >= 0) & (True if truth.valid is None else truth.valid)
    classes, numbers = np.unique(truth.humans[0][counted], return_inverse=True)
    if not 0 < len(classes) <= MAX_SEGMENTS:
        return {}
    shared = overlaps(labels[counted], numbers)
    if scribbles is None:
        table, iou = intersection_over_union(shared), np.zeros(len(classes))
        segments, matched = linear_sum_assignment(table, maximize=True)
        iou[matched] = table[segments, matched]
        return {"classes": classes, "iou": iou}
    votes = overlaps(scribbles[counted] - UNMARKED, numbers)[1:]
    of_class = np.zeros((len(classes) + 1, len(classes)))
    # The last row gathers the segments that stand for no class.
    stands_for = np.full(max(len(shared), len(votes)), len(classes))
    stands_for[: len(votes)] = np.where(votes.any(axis=1), votes.argmax(axis=1), len(classes))
    np.add.at(of_class, stands_for[: len(shared)], shared)
    scored = np.unique(stands_for[stands_for < len(classes)])
    return {"classes": classes[scored], "iou": intersection_over_union(of_class)[scored, scored]}


def mean_iou(extras: Mapping[str, np.ndarray]) -> float:
    """Over one image's classes; NaN if it has none."""
    return float(np.mean(extras["iou"])) if len(extras.get("iou", ())) else np.nan


def summarise_classes(extras: Sequence[Mapping[str, np.ndarray]]) -> dict[str, Any]:
    """The ``iou`` section of ``summary.json``: means over the images that have each class."""
    if not (scored := [extra for extra in extras if len(extra.get("iou", ()))]):
        return {}
    classes, iou = (np.concatenate([x[name] for x in scored]) for name in ("classes", "iou"))
    by_class = {str(name): float(iou[classes == name].mean()) for name in np.unique(classes)}
    return {"iou": {"mean": float(np.mean([mean_iou(x) for x in scored])), "by_class": by_class}}
