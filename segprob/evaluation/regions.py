"""PRI, aRI, VI and covering, all from one sparse contingency table per annotator."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Overlap:
    """The non-empty cells of a contingency table, and its margins.

    predicted, annotated, count: (cells,) region numbers and their common pixels.
    predicted_area, annotated_area: pixels per region, in order of first appearance.
    """

    predicted: np.ndarray
    annotated: np.ndarray
    count: np.ndarray
    predicted_area: np.ndarray
    annotated_area: np.ndarray


def number_by_appearance(labels: np.ndarray) -> np.ndarray:
    """Renumber (n,) labels 0, 1, … in the order in which they first occur."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]


def overlap(predicted: np.ndarray, annotated: np.ndarray, lengths: np.ndarray) -> Overlap:
    """Tabulate runs of ``lengths`` pixels, each with one predicted and one annotated number."""
    columns = int(annotated.max()) + 1
    cells, inverse = np.unique(predicted * columns + annotated, return_inverse=True)
    return Overlap(
        cells // columns,
        cells % columns,
        count=np.bincount(inverse, lengths),
        predicted_area=np.bincount(predicted, lengths),
        annotated_area=np.bincount(annotated, lengths),
    )


def rand_indices(table: Overlap) -> tuple[float, float]:
    """The Rand index and Hubert and Arabie's adjusted one, in floats, which cannot overflow."""
    both, predicted, annotated, pairs = (
        float((sizes * (sizes - 1) / 2).sum())
        for sizes in (table.count, table.predicted_area, table.annotated_area, table.count.sum())
    )
    if both == predicted == annotated:
        return 1.0, 1.0
    chance = predicted * annotated / pairs
    rand = 1 - (predicted + annotated - 2 * both) / pairs
    return rand, (both - chance) / ((predicted + annotated) / 2 - chance)


def variation_of_information(table: Overlap) -> float:
    """2·H(S, G) − H(S) − H(G), in bits."""
    margins = table.predicted_area[table.predicted] * table.annotated_area[table.annotated]
    return float((table.count * np.log2(margins / table.count**2)).sum() / table.count.sum())


def best_overlaps(table: Overlap) -> tuple[np.ndarray, np.ndarray]:
    """Each predicted and each annotated region's best intersection over union."""
    areas = table.predicted_area[table.predicted] + table.annotated_area[table.annotated]
    ratio = table.count / (areas - table.count)
    predicted, annotated = np.zeros_like(table.predicted_area), np.zeros_like(table.annotated_area)
    np.maximum.at(predicted, table.predicted, ratio)
    np.maximum.at(annotated, table.annotated, ratio)
    return predicted, annotated
