"""Ward's clustering of weighted points, which SciPy's does not take."""

import numpy as np
from scipy.spatial.distance import cdist

from segprob.numerics.groups import renumber


def ward_groups(points: np.ndarray, weight: np.ndarray, count: int) -> np.ndarray:
    """(n,) numbers of ``count`` groups of (n, D) points. Each merge adds the least variance."""
    weight, groups = weight.astype(float), np.arange(len(points))
    cost = cdist(points, points, "sqeuclidean") / (1 / weight[:, None] + 1 / weight)
    np.fill_diagonal(cost, np.inf)
    for _ in range(len(points) - count):
        kept, gone = divmod(int(cost.argmin()), len(cost))
        # Lance and Williams's update.
        merged = (weight + weight[kept]) * cost[kept] + (weight + weight[gone]) * cost[gone]
        merged = (merged - weight * cost[kept, gone]) / (weight + weight[kept] + weight[gone])
        cost[kept] = cost[:, kept] = merged
        cost[gone] = cost[:, gone] = np.inf
        weight[kept] += weight[gone]
        groups[groups == gone] = kept
    return renumber(groups)
