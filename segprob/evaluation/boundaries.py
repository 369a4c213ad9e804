"""The counts behind F_b: the cheapest of the largest one-to-one matchings of boundary pixels."""

from collections.abc import Sequence
from functools import lru_cache

import numba
import numpy as np

MAX_DISTANCE = 0.0075
LARGE_PRIME = 2**31 - 1
UNREACHED = 1 << 62


def boundary_counts(
    predicted: np.ndarray, annotated: Sequence[np.ndarray], size: tuple[int, ...]
) -> tuple[int, int, int, int]:
    """cntR, sumR, cntP and sumP for (n, 2) thinned pixels against each annotator's."""
    margin, spans, costs = _neighbourhood(size[0], size[1])
    width = size[1] + 2 * margin

    def flat(points: np.ndarray) -> np.ndarray:
        return (points[:, 0] + margin) * width + points[:, 1] + margin

    columns = np.sort(flat(predicted))
    # before[pixel] counts the predicted pixels ahead of it, so a span of a line is a range of them.
    gaps = np.diff(columns, prepend=-1, append=(size[0] + 2 * margin) * width)
    before = np.repeat(np.arange(len(gaps), dtype=np.int32), gaps)
    matched = np.array(
        [
            _match(*_edges(flat(points), columns, before, spans, costs, annotator), len(columns))
            for annotator, points in enumerate(annotated)
        ]
    )
    return int(matched.sum()), sum(map(len, annotated)), int(matched.any(0).sum()), len(predicted)


@lru_cache(maxsize=8)
def _neighbourhood(height: int, width: int) -> tuple[int, np.ndarray, np.ndarray]:
    """The padding; each line's first and last flat offset within reach; 100 × their distances."""
    reach = MAX_DISTANCE * np.hypot(height, width)
    margin = int(reach)
    down = np.arange(-margin, margin + 1)
    half = np.sqrt(reach**2 - down**2).astype(int)
    spans = (down * (width + 2 * margin))[:, None] + np.c_[-half, half]
    across = np.arange(2 * margin + 1) - half[:, None]
    return margin, spans, np.rint(100 * np.hypot(down[:, None], across)).astype(np.int64)


@numba.njit(cache=True, nogil=True, inline="always")
def _cost(length: int, row: int, column: int, annotator: int) -> int:
    """The distance, with ties broken by a hash.

    The official matcher breaks ties at random. Were they broken alike for every annotator,
    all would claim the same predicted pixels and precision would fall.
    """
    mixed = (row * 73856093 ^ column * 19349663 ^ annotator * 83492791) * 2654435761
    return (length << 20) + (mixed >> 24 & 255) if length else 0


@numba.njit(cache=True, nogil=True)
def _edges(
    rows: np.ndarray,
    columns: np.ndarray,
    before: np.ndarray,
    spans: np.ndarray,
    costs: np.ndarray,
    annotator: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The predicted pixels within reach of each annotated one, and their costs, as sparse rows."""
    starts = np.zeros(len(rows) + 1, np.int64)
    for row, pixel in enumerate(rows):
        count = 0
        for line in range(len(spans)):
            count += before[pixel + spans[line, 1] + 1] - before[pixel + spans[line, 0]]
        starts[row + 1] = starts[row] + count
    targets, weights = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.int64)
    for row, pixel in enumerate(rows):
        edge = starts[row]
        for line in range(len(spans) if edge < starts[row + 1] else 0):
            first = pixel + spans[line, 0]
            for column in range(before[first], before[pixel + spans[line, 1] + 1]):
                length = costs[line, columns[column] - first]
                targets[edge], weights[edge] = column, _cost(length, row, column, annotator)
                edge += 1
    return starts, targets, weights


@numba.njit(cache=True, nogil=True)
def _match(starts: np.ndarray, targets: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Which predicted pixels (columns) are matched to annotated ones (rows).

    Shortest augmenting paths, by Dijkstra's search with column prices. A search that finds no
    free column proves that all it saw stay matched, so later searches skip them.
    """
    rows = len(starts) - 1
    owner, partner = np.full(count, -1), np.full(rows, -1)
    price, paid = np.zeros(count, np.int64), np.zeros(count, np.int64)
    distance = np.full(count, UNREACHED)
    via = np.zeros(count, np.int64)  # The row and the edge that reached a column, in one number.
    seen = np.empty(count + 1, np.uint32)
    for own in range(rows):
        for edge in range(starts[own], starts[own + 1]):
            if weights[edge] == 0:
                owner[targets[edge]], partner[own] = own, targets[edge]
    # Rows taken along a line would push one another down it, so the order is scattered.
    for start in np.arange(rows) * LARGE_PRIME % max(rows, 1):
        if partner[start] >= 0:
            continue
        # seen[:scanned] is settled, and seen[scanned:reached] is the frontier.
        row, base, scanned, reached, end = np.int64(start), 0, 0, 0, -1
        while True:
            for edge in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                column = targets[edge]
                length = base + weights[edge] - price[column]
                # Arithmetic in place of branches, which would be mispredicted half the time.
                known, seen[reached] = distance[column], column
                reached += known == UNREACHED
                distance[column] = min(known, length)
                via[column] += (length < known) * ((row << 32 | np.int64(edge)) - via[column])
            if scanned == reached:
                break
            best, least = scanned, UNREACHED
            for entry in range(np.uint32(scanned), np.uint32(reached)):
                best += (distance[seen[entry]] < least) * (entry - best)
                least = min(least, distance[seen[entry]])
            column = seen[best]
            seen[best], seen[scanned] = seen[scanned], column
            if owner[column] < 0:
                end = column
                break
            scanned += 1
            row, base = owner[column], least - paid[column] + price[column]
        if end < 0:
            distance[seen[:reached]] = -UNREACHED
            continue
        total = distance[end]
        for entry in range(reached):
            price[seen[entry]] += min(distance[seen[entry]] - total, 0)
            distance[seen[entry]] = UNREACHED
        while end >= 0:
            row = via[end] >> 32
            owner[end], paid[end] = row, weights[via[end] & 0xFFFFFFFF]
            partner[row], end = end, partner[row]
    return owner >= 0
