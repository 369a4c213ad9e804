"""The counts behind F_b: the cheapest of the largest one-to-one matchings of boundary pixels."""

from collections.abc import Sequence
from functools import lru_cache

import numba
import numpy as np

MAX_DISTANCE = 0.0075
UNREACHED = 1 << 62


def boundary_counts(
    predicted: np.ndarray, annotated: Sequence[np.ndarray], size: tuple[int, ...]
) -> tuple[int, int, int, int]:
    """cntR, sumR, cntP and sumP for (n, 2) thinned pixels against each annotator's."""
    margin, steps, costs = _neighbourhood(size[0], size[1])
    width = size[1] + 2 * margin

    def flat(points: np.ndarray) -> np.ndarray:
        return (points[:, 0] + margin) * width + points[:, 1] + margin

    index = np.full((size[0] + 2 * margin) * width, -1, np.int32)
    index[flat(predicted)] = np.arange(len(predicted))
    matched = np.array(
        [
            _match(flat(points), index, len(predicted), steps, costs, annotator)
            for annotator, points in enumerate(annotated)
        ]
    )
    return int(matched.sum()), sum(map(len, annotated)), int(matched.any(0).sum()), len(predicted)


@lru_cache(maxsize=8)
def _neighbourhood(height: int, width: int) -> tuple[int, np.ndarray, np.ndarray]:
    """The padding, and the flat offsets within reach with 100 × their length, nearest first."""
    reach = MAX_DISTANCE * np.hypot(height, width)
    margin = int(reach)
    down, right = np.mgrid[-margin : margin + 1, -margin : margin + 1].reshape(2, -1)
    length = np.hypot(down, right)
    order = np.argsort(length, kind="stable")[: (length <= reach).sum()]
    steps = down * (width + 2 * margin) + right
    return margin, steps[order], np.rint(100 * length[order]).astype(np.int64)


@numba.njit(cache=True, nogil=True, inline="always")
def _cost(length: int, row: int, column: int, annotator: int) -> int:
    """The distance, with ties broken by a hash.

    The official matcher breaks ties at random. Were they broken alike for every annotator,
    all would claim the same predicted pixels and precision would fall.
    """
    mixed = (row * 73856093 ^ column * 19349663 ^ annotator * 83492791) * 2654435761
    return (length << 20) + (mixed >> 24 & 255) if length else 0


@numba.njit(cache=True, nogil=True)
def _match(
    pixels: np.ndarray,
    index: np.ndarray,
    count: int,
    steps: np.ndarray,
    costs: np.ndarray,
    annotator: int,
) -> np.ndarray:
    """Which predicted pixels (columns) are matched to annotated ones (rows).

    Shortest augmenting paths, by Dijkstra's search with column prices. A search that finds no
    free column proves that all it saw stay matched, so later searches skip them.
    """
    owner, partner = np.full(count, -1), np.full(len(pixels), -1)
    price, paid = np.zeros(count, np.int64), np.zeros(count, np.int64)
    distance, closed = np.full(count, UNREACHED), np.zeros(count, np.bool_)
    via, via_cost = np.empty(count, np.int64), np.empty(count, np.int64)
    seen, found = np.empty(count, np.int64), np.empty((len(steps), 2), np.int64)
    for row, pixel in enumerate(pixels):
        if index[pixel] >= 0:
            owner[index[pixel]], partner[row] = row, index[pixel]
    for start in range(len(pixels)):
        if partner[start] >= 0:
            continue
        # seen[:scanned] is settled, and seen[scanned:reached] is the frontier.
        row, base, scanned, reached, end = start, 0, 0, 0, -1
        while True:
            near = 0
            for offset in range(len(steps)):
                found[near, 0], found[near, 1] = index[pixels[row] + steps[offset]], costs[offset]
                near += found[near, 0] >= 0
            for entry in range(near):
                column = found[entry, 0]
                if closed[column]:
                    continue
                cost = _cost(found[entry, 1], row, column, annotator)
                if base + cost - price[column] < distance[column]:
                    if distance[column] == UNREACHED:
                        seen[reached] = column
                        reached += 1
                    distance[column] = base + cost - price[column]
                    via[column], via_cost[column] = row, cost
            if scanned == reached:
                break
            best = scanned
            for entry in range(scanned + 1, reached):
                if distance[seen[entry]] < distance[seen[best]]:
                    best = entry
            column = seen[best]
            seen[best], seen[scanned] = seen[scanned], column
            if owner[column] < 0:
                end = column
                break
            closed[column] = True
            scanned += 1
            row, base = owner[column], distance[column] - paid[column] + price[column]
        if end < 0:
            continue
        total = distance[end]
        for entry in range(reached):
            column = seen[entry]
            if entry < scanned:
                price[column] += distance[column] - total
            distance[column], closed[column] = UNREACHED, False
        while end >= 0:
            row = via[end]
            owner[end], paid[end] = row, via_cost[end]
            partner[row], end = end, partner[row]
    return owner >= 0
