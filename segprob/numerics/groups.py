"""Partitions as arrays of group numbers, and values for pairs of their members."""

import numpy as np
from scipy.sparse import coo_array
from scipy.spatial.distance import squareform


def renumber(groups: np.ndarray) -> np.ndarray:
    """The same partition of non-negative numbers, numbered from 0 without gaps."""
    return (np.cumsum(np.bincount(groups.ravel()) > 0, dtype=np.int32) - 1)[groups]


def ranks(values: np.ndarray) -> np.ndarray:
    """Each of (n,) values' place in ascending order; of equals, the earlier comes first."""
    return np.argsort(np.argsort(values, kind="stable"))


def group_means(
    groups: np.ndarray, weight: np.ndarray, values: np.ndarray, cells: np.ndarray | None = None
) -> np.ndarray:
    """(S, D) weighted means over (H, W) groups of (n, D) values, per pixel or per one of cells."""
    columns = np.arange(groups.size) if cells is None else cells.ravel()
    shape = groups.max() + 1, len(values)
    members = coo_array((weight.ravel(), (groups.ravel(), columns)), shape)
    members = members if cells is None else members.tocsr()
    area = np.bincount(groups.ravel(), weight.ravel())
    return (members @ values / area[:, None]).astype(np.float32)


def overlaps(first: np.ndarray, second: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
    """(K, L): how much each group of one partition shares with each of another's."""
    shape = int(first.max()) + 1, int(second.max()) + 1
    codes = first.ravel().astype(np.int64) * shape[1] + second.ravel()
    return np.bincount(codes, weight, shape[0] * shape[1]).reshape(shape)


def intersection_over_union(shared: np.ndarray) -> np.ndarray:
    """(K, L) from a table of pixel counts, as ``overlaps`` gives."""
    return shared / (shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared).clip(1)


def distinct_pairs(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct unordered pairs among (n, 2), and each row's place among them."""
    first, second = pairs.astype(np.int64).T
    codes = np.minimum(first, second) << 32 | np.maximum(first, second)
    codes, places = np.unique(codes, return_inverse=True)
    return np.stack([codes >> 32, codes & 0xFFFFFFFF], axis=1), places


def square(pairs: np.ndarray) -> np.ndarray:
    """(S, S) with a diagonal of 1, from values in the order of ``triu_indices``."""
    matrix = squareform(pairs)
    np.fill_diagonal(matrix, 1)
    return matrix
