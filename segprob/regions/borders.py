"""The borders between sites, crack by crack."""

from dataclasses import dataclass

import numpy as np

from segprob.numerics.groups import distinct_pairs
from segprob.numerics.merging import sum_rows


@dataclass(frozen=True)
class Cracks:
    """The n places where two pixels of different sites meet.

    pairs: (E, 2) adjacent sites, lower first. border: (n,) each crack's row of ``pairs``.
    before, after: (n,) flat indices of its two pixels.
    """

    pairs: np.ndarray
    border: np.ndarray
    before: np.ndarray
    after: np.ndarray

    @classmethod
    def of(cls, sites: np.ndarray) -> "Cracks":
        index = np.arange(sites.size).reshape(sites.shape)
        across = index[:, :-1][sites[:, :-1] != sites[:, 1:]]
        down = index[:-1][sites[:-1] != sites[1:]]
        before, after = np.r_[across, down], np.r_[across + 1, down + sites.shape[1]]
        pairs, border = distinct_pairs(np.c_[sites.flat[before], sites.flat[after]])
        return cls(pairs, border, before, after)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """(n,): an (H, W) map at each crack."""
        return (values.take(self.before) + values.take(self.after)) / 2

    def step(self, maps: np.ndarray) -> np.ndarray:
        """(n,): the distance between the vectors of (C, H, W) maps on either side."""
        vectors = maps.reshape(len(maps), -1)
        return np.linalg.norm(vectors[:, self.after] - vectors[:, self.before], axis=0)

    def total(self, values: np.ndarray) -> np.ndarray:
        """(E, ...) sums of (n, ...) values over each border."""
        return sum_rows(values.astype(np.float32), self.border, len(self.pairs))
