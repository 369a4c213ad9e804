"""Precision and recall for objects and parts (F_op), as SEISM defines them."""

from collections.abc import Sequence

import numpy as np

from segprob.evaluation.regions import Overlap

OBJECT = 0.9
PART = 0.25
PART_CREDIT = 0.1
CANDIDATE_AREA = 0.99


def object_precision_recall(tables: Sequence[Overlap]) -> tuple[float, float]:
    """Mean credit of the predicted candidate regions, and of all annotators' candidates."""
    ours = _candidates(tables[0].predicted_area)
    matched, fragmented = np.zeros((2, len(ours)))
    recalled = []
    for table in tables:
        theirs = _candidates(table.annotated_area)
        of_predicted = table.count / table.predicted_area[table.predicted]
        of_annotated = table.count / table.annotated_area[table.annotated]
        eligible = ours[table.predicted] & theirs[table.annotated]
        credit, pieces = _credit(table.predicted, of_predicted, of_annotated, eligible, len(ours))
        matched, fragmented = np.maximum(matched, credit), fragmented + pieces / len(tables)
        credit, pieces = _credit(table.annotated, of_annotated, of_predicted, eligible, len(theirs))
        recalled.append(np.where(credit > 0, credit, pieces)[theirs])
    precision = np.where(matched > 0, matched, fragmented)[ours].mean()
    return float(precision), float(np.concatenate(recalled).mean())


def _candidates(area: np.ndarray) -> np.ndarray:
    """The largest regions, up to the one that completes 99% of the image."""
    order = np.argsort(area, kind="stable")[::-1]
    chosen = np.empty(len(area), bool)
    chosen[order] = area[order].cumsum() - area[order] < CANDIDATE_AREA * area.sum()
    return chosen


def _credit(
    region: np.ndarray, own: np.ndarray, other: np.ndarray, eligible: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each region's credit as an object or a part, and the share of it that fragments cover.

    own, other: each cell's overlap as a share of this region and of the opposite one.
    """
    inside = eligible & (own >= OBJECT)
    credit = np.zeros(count)
    credit[region[inside & (other >= PART)]] = PART_CREDIT
    credit[region[inside & (other >= OBJECT)]] = 1
    return credit, np.bincount(region, own * ((other >= OBJECT) & (own < OBJECT)), count)
