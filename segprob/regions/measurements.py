"""What the merge classifier knows of each pair of adjacent regions."""

import numpy as np

from segprob.numerics.merging import sum_rows
from segprob.regions.graph import GROUPS, STRENGTH_LEVELS, Graph, group_sums

# How many columns each part below gives. Trained weights rely on their order.
APPEARANCE, BORDER, SHAPE, CONTEXT = 5 * len(GROUPS), 6 + len(STRENGTH_LEVELS), 7, 3
MEASUREMENTS = APPEARANCE + BORDER + 2 * SHAPE + CONTEXT


def measure_borders(graph: Graph) -> np.ndarray:
    """(E, MEASUREMENTS), with the smaller region of each pair first."""
    by_area = np.argsort(graph.area[graph.pairs], axis=1, kind="stable")
    small, large = np.take_along_axis(graph.pairs, by_area, axis=1).T
    shape, perimeter = _shapes(graph)
    length = graph.borders.length
    context = [
        length / perimeter[small],
        length / perimeter[large],
        np.full_like(length, graph.regions.clutter.sum()),
    ]
    columns = [*_appearance(graph, small, large), *_border(graph), shape[small], shape[large]]
    return np.column_stack([*columns, *context]).astype(np.float32, copy=False)


def _appearance(graph: Graph, small: np.ndarray, large: np.ndarray) -> list[np.ndarray]:
    """For each group of the mean vector: how far apart the two are, beside their own spreads."""
    squared_length = group_sums(graph.means**2)
    variance = (graph.regions.square / graph.area[:, None] - squared_length).clip(0)
    squared_gap = group_sums((graph.means[small] - graph.means[large]) ** 2)
    separation = (squared_gap + 1e-5) / (variance[small] + variance[large] + 1e-4)
    twice_dot = squared_length[small] + squared_length[large] - squared_gap
    cosine = twice_dot / (2 * np.sqrt(squared_length[small] * squared_length[large]) + 1e-6)
    spreads = np.sqrt(variance[small]), np.sqrt(variance[large])
    return [np.sqrt(squared_gap), *spreads, np.log(separation), cosine]


def _border(graph: Graph) -> list[np.ndarray]:
    borders = graph.borders
    line, near = borders.line / borders.length, borders.near / borders.length
    return [
        np.log(borders.length),
        line,
        near,
        borders.step / borders.length,
        borders.above / borders.length[:, None],
        np.log(line + 1e-3),
        np.log(near + 1e-3),
    ]


def _shapes(graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    """(S, SHAPE) facts about each region alone, and its (S,) perimeter."""
    regions, borders = graph.regions, graph.borders
    along = np.c_[borders.length, borders.line, borders.near].repeat(2, axis=0)
    outline, line, near = sum_rows(along, graph.pairs.ravel(), len(regions.area)).T
    perimeter = outline + regions.frame
    rows, _ = graph.mean("place").T
    columns = [
        np.log(regions.area),
        np.log(perimeter**2 / regions.area),
        regions.frame / perimeter,
        np.sqrt(regions.clutter / regions.area),
        line / outline,
        near / outline,
        rows - 0.5,
    ]
    return np.column_stack(columns), perimeter
