"""What annotators say about sites and pairs of sites."""

import numpy as np

from segprob.evaluation.uncertainty import judgements
from segprob.numerics.groups import overlaps, renumber
from segprob.numerics.pairs import draw_pairs


def majority_labels(sites: np.ndarray, humans: np.ndarray) -> np.ndarray:
    """(A, S): the segment that holds most of each site, numbered from 0 without gaps."""
    rows = (overlaps(sites, labels).argmax(axis=1) for labels in humans)
    return np.stack([renumber(row) for row in rows])


def sample_pairs(
    sites: np.ndarray, humans: np.ndarray, count: int, random: np.random.Generator, far: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of distinct sites, as places in ``triu_indices``, and the share who join them.

    They come from pixel pairs as the Brier score draws them, and a share ``far`` uniformly.
    """
    near = draw_pairs(sites.shape, round(count * (1 - far)), random)
    uniform = random.integers(0, sites.shape, (2, round(count * far), 2))
    first, second = (np.concatenate(ends) for ends in zip(near, uniform, strict=True))
    low, high = np.sort([sites[tuple(first.T)], sites[tuple(second.T)]], axis=0).astype(np.int64)
    rows = low * (2 * int(sites.max()) + 1 - low) // 2 + high - low - 1
    return rows[low < high], judgements(humans, first, second).mean(axis=0)[low < high]
