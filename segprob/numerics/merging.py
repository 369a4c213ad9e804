"""Joining members into groups, and adding up their values.

Region merging calls these thousands of times on small arrays, where SciPy's sparse matrices
spend all their time on being built.
"""

from functools import partial

import numpy as np

from segprob.numerics.compiled import compiled


def connect(count: int, pairs: np.ndarray) -> np.ndarray:
    """(count,) numbers of the groups that (n, 2) links join, in order of their first members."""
    return _connect(int(count), np.ascontiguousarray(pairs, np.int64))


def sum_rows(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """(count, ...) sums of the (n, ...) rows in each group. A group of −1 is left out."""
    sums = np.zeros((count, *values.shape[1:]), values.dtype)
    if sums.size and len(values):
        rows = np.ascontiguousarray(values).reshape(len(values), -1)
        _add_rows(sums.reshape(count, -1), rows, np.ascontiguousarray(groups, np.int64))
    return sums


@compiled
def sums_over(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(n, D) sums of (S, D) values over (n, S) bool groups, which may overlap."""
    sums = np.zeros((len(groups), values.shape[1]))
    for row, group in enumerate(groups):
        for member in np.flatnonzero(group):
            for column in range(values.shape[1]):
                sums[row, column] += values[member, column]
    return sums


@partial(compiled, fastmath={"reassoc"})
def sums_within(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(n,) sums of symmetric (S, S) values over the pairs within each of (n, S) bool groups."""
    sums = np.zeros(len(groups))
    for row, group in enumerate(groups):
        members = np.flatnonzero(group)
        for place, member in enumerate(members):
            total = 0.0
            for earlier in members[:place]:
                total += values[member, earlier]
            sums[row] += total
    return sums


@compiled
def _connect(count: int, pairs: np.ndarray) -> np.ndarray:
    """Union-find, in which each member points to an earlier one of its group."""
    leader = np.arange(count)
    for link in range(len(pairs)):
        first, second = pairs[link, 0], pairs[link, 1]
        while leader[first] != first:
            leader[first] = leader[leader[first]]
            first = leader[first]
        while leader[second] != second:
            leader[second] = leader[leader[second]]
            second = leader[second]
        leader[max(first, second)] = min(first, second)
    groups, found = np.empty(count, np.int32), 0
    for member in range(count):
        is_first = leader[member] == member
        groups[member] = found if is_first else groups[leader[member]]
        found += is_first
    return groups


@compiled
def _add_rows(sums: np.ndarray, rows: np.ndarray, groups: np.ndarray) -> None:
    for row, group in enumerate(groups):
        if group >= 0:
            for column in range(rows.shape[1]):
                sums[group, column] += rows[row, column]
