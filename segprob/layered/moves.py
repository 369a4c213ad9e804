"""Proposals around one partition: shift, split, merge and swap."""

from functools import cached_property

import numpy as np

from segprob.layered.posterior import Posterior, Scored, compact
from segprob.numerics.groups import sum_rows

SHARES = {"shift": 0.3, "merge": 0.25, "split": 0.3, "swap": 0.15}
SHIFTS = ("all", "half", "group")
# Layers that do not touch may merge if their mean affinity passes this.
MERGE_AFFINITY = 0.4
# Mergers are ranked by their gain in likelihood and by guesses, in nats, at the prior's: so much
# for each border that they remove and so much outright, both times their mean affinity.
NATS_PER_BORDER, NATS_FOR_AFFINITY = 0.5, 20
# The chances that a merge takes the best merger left, and that a swap stops at the next layer.
BEST_MERGER_CHANCE, SHORT_SWAP_CHANCE = 0.3, 0.5
# The chance that a split gives its piece to a neighbour, and not a layer of its own.
HANDOVER_CHANCE = 0.25
# Added to a depth, this slips a layer in between two others.
BETWEEN = 0.5


class Moves:
    """Each move returns new depths, which need not be whole or consecutive.

    pieces: (n, S) masks that splits may cut out. affinity: (S, S) same-segment probabilities.
    """

    def __init__(
        self,
        current: Scored,
        posterior: Posterior,
        pieces: np.ndarray,
        affinity: np.ndarray,
        random: np.random.Generator,
    ) -> None:
        self.current, self.labels, self.count = current, current.labels, len(current.layers)
        self.posterior, self.pieces, self.affinity = posterior, pieces, affinity
        self.random = random

    def propose(self) -> np.ndarray:
        name = list(SHARES)[self.random.choice(len(SHARES), p=list(SHARES.values()))]
        return compact(getattr(self, name)())

    @cached_property
    def _preferred(self) -> np.ndarray:
        return self.posterior.ratings(self.current).argmax(axis=1)

    def shift(self) -> np.ndarray:
        """Move the sites that prefer another layer: all, a random half, or one like group."""
        moving = self._preferred != self.labels
        manner = SHIFTS[self.random.integers(len(SHIFTS))]
        if manner == "half":
            moving &= self.random.random(len(moving)) < 0.5
        elif manner == "group" and moving.any():
            site = self.random.choice(np.flatnonzero(moving))
            moving &= self.labels == self.labels[site]
            moving &= self._preferred == self._preferred[site]
        return np.where(moving, self._preferred, self.labels)

    @cached_property
    def _mergers(self) -> np.ndarray:
        """(n, 2) layers that touch or are alike, the most promising first."""
        sizes, appearance = np.bincount(self.labels), self.posterior.appearance
        rows = sum_rows(self.affinity, self.labels, self.count)
        alike = sum_rows(rows.T, self.labels, self.count) / np.outer(sizes, sizes)
        touching = np.zeros_like(alike)
        np.add.at(touching, tuple(self.labels[appearance.pairs].T), 1)
        touching += touching.T
        joined = np.argwhere(np.triu((touching > 0) | (alike > MERGE_AFFINITY), 1))
        bonus = (NATS_PER_BORDER * touching * alike + NATS_FOR_AFFINITY * alike)[tuple(joined.T)]
        return joined[np.argsort(-appearance.merge_gains(self.labels, joined) - bonus)]

    def merge(self) -> np.ndarray:
        """Join two layers, at the depth of either."""
        if not len(self._mergers):
            return self.labels
        rank = (self.random.geometric(BEST_MERGER_CHANCE) - 1) % len(self._mergers)
        kept, lost = self.random.permutation(self._mergers[rank])
        return np.where(self.labels == lost, kept, self.labels)

    def split(self) -> np.ndarray:
        """Cut a piece from a layer, and put it just in front, just behind, or with a neighbour."""
        mask = self.pieces[self.random.integers(len(self.pieces))]
        layer = self.labels[self.random.choice(np.flatnonzero(mask))]
        piece = mask & (self.labels == layer)
        pairs = self.posterior.appearance.pairs
        neighbours = self.labels[pairs[:, ::-1][piece[pairs]]]
        neighbours = neighbours[neighbours != layer]
        if len(neighbours) and self.random.random() < HANDOVER_CHANCE:
            return np.where(piece, self.random.choice(neighbours), self.labels)
        return np.where(piece, layer + self.random.choice([-BETWEEN, BETWEEN]), self.labels)

    def swap(self) -> np.ndarray:
        """Move one layer past its neighbours in depth, by a geometric number of places."""
        layer = self.random.integers(self.count)
        distance = (self.random.geometric(SHORT_SWAP_CHANCE) + BETWEEN) * self.random.choice(
            [-1, 1]
        )
        return np.where(self.labels == layer, layer + distance, self.labels)
