"""A distribution over the label maps of a working grid.

It has two stages. A partition of the sites is drawn: one of the model's stored draws, or else a
label for each site by its probabilities. Then, if borders wander, the map of sites is displaced
by a smooth random field.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from segprob.core.wander import Wander, sites_at
from segprob.numerics.partitions import pair_shares, pivot_partitions

# Format 1's tables of pairs are read at these offsets in pixels.
TABLE_OFFSETS = np.array([(0, 0), (-2, -1), (1, -2), (2, 1), (-1, 2), (0, 0)])
TABLE_DRAWS = 256


@dataclass(frozen=True)
class Distribution:
    """sites: (h, w). probs: (K, S). valid: (h, w) bool.

    stored_draws: (N, S), equally likely partitions. stored_pairs: (S, S), in their absence.
    """

    sites: np.ndarray
    probs: np.ndarray
    valid: np.ndarray
    stored_draws: np.ndarray | None = None
    stored_pairs: np.ndarray | None = None
    wander: Wander | None = None

    @cached_property
    def area(self) -> np.ndarray:
        return np.bincount(self.sites[self.valid], minlength=self.probs.shape[1])

    @cached_property
    def draws(self) -> np.ndarray | None:
        if self.stored_draws is not None or self.stored_pairs is None:
            return self.stored_draws
        random = np.random.default_rng(0)
        return pivot_partitions(self.stored_pairs, self.area + 1, TABLE_DRAWS, random)

    @cached_property
    def pairs(self) -> np.ndarray | None:
        """(S, S) chances that two sites are joined; None where sites are independent."""
        return self.stored_pairs if self.stored_draws is None else pair_shares(self.stored_draws)

    def together(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The chances that the (n,) sites ``first`` are joined with the (n,) ``second``."""
        if self.pairs is not None:
            return self.pairs[first, second]
        independent = sum(plane[first] * plane[second] for plane in self.probs)
        return np.where(first == second, 1, independent)

    def partitions(self, count: int, random: np.random.Generator) -> Iterator[np.ndarray]:
        """(S,) labels. No stored draw comes twice until all have come."""
        if self.draws is None:
            below = self.probs.cumsum(axis=0)[:-1]
            for _ in range(count):
                yield (random.random(below.shape[1], np.float32) >= below).sum(axis=0)
            return
        rounds = [random.permutation(len(self.draws)) for _ in range(0, count, len(self.draws))]
        for index in np.ravel(rounds)[:count]:
            yield self.draws[index]

    def sample(self, count: int, random: np.random.Generator) -> Iterator[np.ndarray]:
        """(h, w) label maps."""
        for partition in self.partitions(count, random):
            yield (
                partition[self.sites] if self.wander is None else self._wandered(partition, random)
            )

    def _wandered(self, partition: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """A segment that the displacement would erase is put back, so that none is ever lost."""
        assert self.wander is not None
        labels, count = partition[self.wander.displaced(random)], int(partition.max()) + 1
        present, restored = np.bincount(partition, self.area) > 0, np.zeros(count, bool)
        while (lost := present & (np.bincount(labels[self.valid], minlength=count) == 0)).any():
            restored |= lost
            labels = np.where(restored[partition][self.sites], partition[self.sites], labels)
        return labels

    def same(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """(n,) chances that a sample joins the pixels of (2, n) ``first`` and ``second``."""
        ends = self._sites_under(first, second)
        return np.mean([self.together(*pair) for pair in ends], axis=0, dtype=float)

    def lower(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Likewise, that ``first`` has the lower label, with equal labels as a half."""
        ends = self._sites_under(first, second)
        return np.mean([1 + self._lead(*pair) for pair in ends], axis=0, dtype=float) / 2

    def _lead(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """For (n,) sites, the chance that the first has the lower label, less the reverse.

        Format 1 kept no order with its table of pairs, so its ``probs`` stand in.
        """
        if self.stored_draws is not None:
            return self._leads[first, second]
        below = self.probs.cumsum(axis=0)
        return (
            below[:, first] * self.probs[:, second] - below[:, second] * self.probs[:, first]
        ).sum(axis=0)

    @cached_property
    def _leads(self) -> np.ndarray:
        assert self.stored_draws is not None
        lower = sum((labels[:, None] < labels).astype(np.int16) for labels in self.stored_draws)
        return (lower - np.transpose(lower)) / np.float32(len(self.stored_draws))

    def _sites_under(self, first: np.ndarray, second: np.ndarray) -> list[tuple[np.ndarray, ...]]:
        """The two pixels' sites, under each of some typical displacements."""
        if self.wander is not None:
            return list(self.wander.typical_pairs(first, second))
        shifts = (np.zeros((1, 2)) if self.stored_pairs is None else TABLE_OFFSETS)[:, :, None]
        return [(sites_at(self.sites, first, x), sites_at(self.sites, second, x)) for x in shifts]

    def lines(self) -> np.ndarray:
        """(h, w): at each border between sites, the chance that a sample parts them."""
        lines = np.zeros(self.sites.shape, np.float32)
        for here, there in ((np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:])):
            crack = self.sites[here] != self.sites[there]
            apart = 1 - self.together(self.sites[here][crack], self.sites[there][crack])
            lines[here][crack] = np.maximum(lines[here][crack], apart)
        return lines
