"""The counts behind F_b: from the largest one-to-one matchings of boundary pixels."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from segprob.evaluation.matching import Reach, cheapest_matching, largest_matching

# Which largest matching is taken matters only to how annotators overlap in precision. Past this
# many pixels of boundary, finding the cheapest would take hours.
MOST_FOR_CHEAPEST = 30_000


class Matches(NamedTuple):
    """The BSDS benchmark's cntR, sumR, cntP and sumP."""

    annotated_matched: int = 0
    annotated_pixels: int = 0
    predicted_matched: int = 0
    predicted_pixels: int = 0


def match_boundaries(
    predicted: np.ndarray, annotated: Sequence[np.ndarray], size: tuple[int, ...], tolerance: float
) -> Matches:
    """Match (n, 2) thinned pixels with each annotator's, within a share of the diagonal."""
    margin, reach = _reach(size[0], size[1], tolerance)
    width = size[1] + 2 * margin

    def flat(points: np.ndarray) -> np.ndarray:
        rows, columns = points.T + margin
        return rows * width + columns

    ours = np.sort(flat(predicted))
    gaps = np.diff(ours, prepend=-1, append=(size[0] + 2 * margin) * width)
    before = np.repeat(np.arange(len(gaps), dtype=np.uint32), gaps)

    def match(annotator: int, theirs: np.ndarray) -> np.ndarray:
        if len(annotated) == 1 or len(theirs) > MOST_FOR_CHEAPEST:
            return largest_matching(theirs, ours, before, reach)
        return cheapest_matching(theirs, ours, before, reach, annotator)

    matched = np.array([match(number, flat(points)) for number, points in enumerate(annotated)])
    return Matches(
        int(matched.sum()), sum(map(len, annotated)), int(matched.any(0).sum()), len(ours)
    )


@lru_cache(maxsize=8)
def _reach(height: int, width: int, tolerance: float) -> tuple[int, Reach]:
    """The padding that the disc needs, and the disc."""
    radius = tolerance * np.hypot(height, width)
    margin = int(radius)
    down = np.arange(-margin, margin + 1)
    half = np.sqrt(radius**2 - down**2).astype(int)
    middle = down * (width + 2 * margin)
    across = np.arange(2 * margin + 1) - half[:, None]
    cost = np.rint(100 * np.hypot(down[:, None], across)).astype(np.int64)
    return margin, Reach(middle - half, middle + half, cost)
