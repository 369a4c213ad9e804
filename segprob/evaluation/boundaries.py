"""The counts behind F_b: the cheapest of the largest one-to-one matchings of boundary pixels."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from segprob.numerics.compiled import compiled

LARGE_PRIME = 2**31 - 1
UNREACHED = 1 << 62


class Matches(NamedTuple):
    """The BSDS benchmark's cntR, sumR, cntP and sumP."""

    annotated_matched: int = 0
    annotated_pixels: int = 0
    predicted_matched: int = 0
    predicted_pixels: int = 0


class Reach(NamedTuple):
    """The disc within which pixels may match, line by line, in a padded image's flat offsets.

    first, last: (lines,) each line's ends. cost: (lines, width) 100 × the distance, from ``first``.
    """

    first: np.ndarray
    last: np.ndarray
    cost: np.ndarray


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
    # before[pixel] counts the predicted pixels ahead of it, so a span of a line is a range of them.
    gaps = np.diff(ours, prepend=-1, append=(size[0] + 2 * margin) * width)
    before = np.repeat(np.arange(len(gaps), dtype=np.uint32), gaps)
    matched = np.array(
        [
            _match(flat(points), ours, before, reach, number)
            for number, points in enumerate(annotated)
        ]
    )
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


@partial(compiled, inline="always")
def _cost(length: int, row: int, column: int, annotator: int) -> int:
    """The distance, with ties broken by a hash.

    The official matcher breaks ties at random. Were they broken alike for every annotator,
    all would claim the same predicted pixels and precision would fall.
    """
    mixed = (row * 73856093 ^ column * 19349663 ^ annotator * 83492791) * 2654435761
    return (length << 20) + (mixed >> 24 & 255) if length else 0


@compiled
def _match(
    theirs: np.ndarray, ours: np.ndarray, before: np.ndarray, reach: Reach, annotator: int
) -> np.ndarray:
    """Which predicted pixels (columns) are matched to annotated ones (rows).

    Shortest augmenting paths, by Dijkstra's search with column prices. A search that finds no
    free column proves that all it saw stay matched, so later searches skip them. Edges are found
    as they are needed, since a large image of small cells has hundreds of millions.
    """
    rows, count = len(theirs), len(ours)
    owner, partner = np.full(count, -1), np.full(rows, -1)
    price, paid = np.zeros(count, np.int64), np.zeros(count, np.int64)
    distance = np.full(count, UNREACHED)
    via, via_cost = np.zeros(count, np.int64), np.zeros(count, np.int64)
    seen = np.empty(count + 1, np.uint32)
    for own, pixel in enumerate(theirs):
        if before[pixel + 1] > before[pixel]:
            owner[before[pixel]], partner[own] = own, before[pixel]
    # Rows taken along a line would push one another down it, so the order is scattered.
    for start in np.arange(rows) * LARGE_PRIME % max(rows, 1):
        if partner[start] >= 0:
            continue
        # seen[:scanned] is settled, and seen[scanned:reached] is the frontier.
        row, base, scanned, reached, end = np.int64(start), 0, 0, 0, -1
        while True:
            for line in range(len(reach.first)):
                first, last = theirs[row] + reach.first[line], theirs[row] + reach.last[line]
                for column in range(before[np.uint64(first)], before[np.uint64(last + 1)]):
                    cost = reach.cost[line, np.uint64(ours[column] - first)]
                    cost = _cost(cost, row, np.int64(column), annotator)
                    length, known = base + cost - price[column], distance[column]
                    # Arithmetic in place of branches, which would be mispredicted half the time.
                    seen[reached] = column
                    reached += known == UNREACHED
                    distance[column] = min(known, length)
                    via[column] += (length < known) * (row - via[column])
                    via_cost[column] += (length < known) * (cost - via_cost[column])
            if scanned == reached:
                break
            best, least = scanned, UNREACHED
            for entry in range(np.uint32(scanned), np.uint32(reached)):
                best += (distance[seen[entry]] < least) * (entry - best)
                least = min(least, distance[seen[entry]])
            nearest = seen[best]
            seen[best], seen[scanned] = seen[scanned], nearest
            if owner[nearest] < 0:
                end = nearest
                break
            scanned += 1
            row, base = owner[nearest], least - paid[nearest] + price[nearest]
        if end < 0:
            distance[seen[:reached]] = -UNREACHED
            continue
        total = distance[end]
        for entry in range(reached):
            price[seen[entry]] += min(distance[seen[entry]] - total, 0)
            distance[seen[entry]] = UNREACHED
        while end >= 0:
            row = via[end]
            owner[end], paid[end] = row, via_cost[end]
            partner[row], end = end, partner[row]
    return owner >= 0
