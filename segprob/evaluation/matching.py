"""One-to-one matchings of annotated pixels (rows) with predicted ones (columns), within a reach.

Both take ``theirs`` and ``ours`` as flat places in a padded image, the latter sorted, and
``before``, which counts the predicted pixels ahead of each place, so that a span of one line of
the image is a range of columns. Both return which columns are matched.
"""

from typing import NamedTuple

import numpy as np

from segprob.numerics.compiled import compiled, inlined

LARGE_PRIME = 2**31 - 1
UNREACHED = 1 << 62


class Reach(NamedTuple):
    """The disc within which pixels may match, line by line, in a padded image's flat offsets.

    first, last: (lines,) each line's ends. cost: (lines, width) 100 × the distance, from ``first``.
    """

    first: np.ndarray
    last: np.ndarray
    cost: np.ndarray


@inlined
def _cost(length: int, row: int, column: int, annotator: int) -> int:
    """The distance, with ties broken by a hash.

    The official matcher breaks ties at random. Were they broken alike for every annotator,
    all would claim the same predicted pixels and precision would fall.
    """
    mixed = (row * 73856093 ^ column * 19349663 ^ annotator * 83492791) * 2654435761
    return (length << 20) + (mixed >> 24 & 255) if length else 0


@compiled
def cheapest_matching(
    theirs: np.ndarray, ours: np.ndarray, before: np.ndarray, reach: Reach, annotator: int
) -> np.ndarray:
    """The cheapest of the largest matchings.

    Shortest augmenting paths, by Dijkstra's search with column prices. A search that finds no
    free column proves that all it saw stay matched, so later searches skip them.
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


@inlined
def _next_left(skip: np.ndarray, column: int) -> int:
    """The first column from this one on that has not been struck out; ``skip`` shortens itself."""
    while skip[column] != column:
        skip[column] = skip[skip[column]]
        column = skip[column]
    return column


@compiled
def largest_matching(
    theirs: np.ndarray, ours: np.ndarray, before: np.ndarray, reach: Reach
) -> np.ndarray:
    """A largest matching, in which each row first tries its nearest free column.

    Pothen and Fan's phases of depth-first searches. Visited columns are struck out, so a phase
    takes time in proportion to the pixels, and not to their hundreds of millions of pairs.
    """
    rows, count, lines = len(theirs), len(ours), len(reach.first)
    owner, partner, free = np.full(count, -1), np.full(rows, -1), np.arange(count + 1)
    for own, pixel in enumerate(theirs):
        if before[pixel + 1] > before[pixel]:
            column = np.int64(before[pixel])
            owner[column], partner[own], free[column] = own, column, column + 1
    path, next_line = np.empty(rows + 1, np.int64), np.empty(rows + 1, np.int64)
    all_taken, grew, phase = np.zeros(rows, np.bool_), True, 0
    while grew:
        unvisited, grew, phase = np.arange(count + 1), False, phase + 1
        for start in np.arange(rows) * LARGE_PRIME % max(rows, 1):
            depth, path[0], next_line[0] = 0 if partner[start] < 0 else -1, start, 0
            while depth >= 0:
                row, end = path[depth], -1
                if not all_taken[row]:
                    end = _nearest_free(theirs[row], ours, before, reach, free)
                    all_taken[row] = end < 0
                if end >= 0:
                    free[end], grew = end + 1, True
                    for step in range(depth, -1, -1):
                        owner[end] = path[step]
                        partner[path[step]], end = end, partner[path[step]]
                    break
                # The first phase only takes free columns. Later ones alternate their direction.
                while end < 0 and phase > 1 and next_line[depth] < lines:
                    line = next_line[depth] if phase % 2 else lines - 1 - next_line[depth]
                    column = _next_left(
                        unvisited, np.int64(before[theirs[row] + reach.first[line]])
                    )
                    if column < before[theirs[row] + reach.last[line] + 1]:
                        end, unvisited[column] = column, column + 1
                    else:
                        next_line[depth] += 1
                if end < 0:
                    depth -= 1
                else:
                    depth += 1
                    path[depth], next_line[depth] = owner[end], 0
        grew |= phase == 1
    return owner >= 0


@inlined
def _nearest_free(
    pixel: int, ours: np.ndarray, before: np.ndarray, reach: Reach, free: np.ndarray
) -> int:
    """−1 if every column within reach is matched."""
    nearest, least = -1, UNREACHED
    for line in range(len(reach.first)):
        first = pixel + reach.first[line]
        column = _next_left(free, np.int64(before[first]))
        while column < before[pixel + reach.last[line] + 1]:
            cost = reach.cost[line, ours[column] - first]
            if cost < least:
                nearest, least = column, cost
            column = _next_left(free, column + 1)
    return nearest
