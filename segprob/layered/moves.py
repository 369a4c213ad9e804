"""Proposals around one partition: the poster's shift, swap, merge and split.

A merge, a split, and a handover of a piece to another layer are all transfers of some sites.
EP is dear, so a few hundred transfers are ranked at once by their gain in likelihood plus a
guess at the prior's. That gain is exact in every term but wholeness.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from segprob.layered.likelihood import Totals
from segprob.layered.posterior import Posterior, Scored, compact
from segprob.numerics.merging import sums_within

# The guess: the prior loses so many nats for a layer, and so many times −log(1 − c) for each
# border between sites of correlation c. Both are regressions on searches of BSDS train.
NATS_PER_LAYER, NATS_PER_BORDER = 7.0, 0.5
# The scale of the Gumbel noise on the ranking, in nats.
RANKING_NOISE = 2.0
# The chance that a swap stops at the next layer.
SHORT_SWAP_CHANCE = 0.5
# Added to a depth, this slips a layer in between two others.
BETWEEN = 0.5


class Transfer(NamedTuple):
    """(S,) bool each. part: the sites that move. source, target: the layers' members before.

    An empty target is a new layer.
    """

    part: np.ndarray
    source: np.ndarray
    target: np.ndarray


class Moves:
    """pieces: (n, S) masks that transfers may cut out of a layer."""

    def __init__(
        self, posterior: Posterior, pieces: np.ndarray, random: np.random.Generator
    ) -> None:
        self.posterior, self.pieces, self.random = posterior, pieces, random
        appearance = posterior.appearance
        first, second = posterior.prior.loadings[appearance.pairs.T]
        cost = -NATS_PER_BORDER * np.log1p(-(first * second).sum(axis=1).clip(0))
        self._prior_ties = appearance.along_borders(cost)
        ends = np.r_[appearance.pairs, appearance.pairs[:, ::-1]].T
        self._touching = csr_array((np.ones(len(ends.T), np.float32), ends), self._prior_ties.shape)
        self._ties = appearance.ties + self._prior_ties

    def shift(self, current: Scored) -> np.ndarray:
        """Move the sites that prefer another layer: all of them, or a random half."""
        moving = self.random.random(len(current.labels)) < self.random.choice([0.5, 1])
        preferred = self.posterior.ratings(current).argmax(axis=1)
        return compact(np.where(moving, preferred, current.labels))

    def swap(self, current: Scored) -> np.ndarray:
        """Move one layer past its neighbours in depth, by a geometric number of places."""
        layer, side = self.random.integers(len(current.layers)), self.random.choice([-1, 1])
        depth = layer + side * (self.random.geometric(SHORT_SWAP_CHANCE) + BETWEEN)
        return compact(np.where(current.labels == layer, depth, current.labels))

    def apply(self, transfer: Transfer, labels: np.ndarray) -> np.ndarray:
        """A new layer goes just in front of its source, or just behind."""
        if transfer.target.any():
            depth = labels[transfer.target.argmax()]
        else:
            depth = labels[transfer.source.argmax()] + self.random.choice([-BETWEEN, BETWEEN])
        return compact(np.where(transfer.part, depth, labels))

    def transfers(self, current: Scored) -> list[Transfer]:
        """Each layer, and each piece's part of a layer, to the layer that suits it or a new one.

        The most promising come first.
        """
        segments = current.segments
        parts = self._parts(current)
        sources = current.labels[parts.argmax(axis=1)]
        weights = parts.astype(np.float32)
        ratings = self.posterior.appearance.ratings(segments)
        suits = weights @ (ratings + self._prior_ties @ segments.T.astype(np.float32))
        suits[np.arange(len(parts)), sources] = -np.inf
        targets = np.stack([suits.argmax(axis=1), np.full(len(parts), len(segments))])
        layers = np.r_[segments, np.zeros_like(segments[:1])]
        gains = self.guessed_gains(layers, parts, sources, targets)
        whole = (parts == segments[sources]).all(axis=1)
        useful = np.stack([targets[0] != sources, ~whole])
        order = np.argsort(-(gains + RANKING_NOISE * self.random.gumbel(size=gains.shape))[useful])
        return [
            Transfer(parts[n], layers[sources[n]], layers[targets[kind, n]])
            for kind, n in np.argwhere(useful)[order]
        ]

    def guessed_gains(
        self, layers: np.ndarray, parts: np.ndarray, sources: np.ndarray, targets: np.ndarray
    ) -> np.ndarray:
        """(m, n) for (n, S) parts, from (n,) sources to (m, n) targets among (K, S) layers."""
        appearance, weights = self.posterior.appearance, parts.astype(np.float32)
        totals, moved = appearance.totals(layers), appearance.totals(parts)
        scores, sizes = appearance.segment_scores(totals), layers.sum(axis=1)

        def change(own: np.ndarray, sign: int) -> np.ndarray:
            after = Totals(
                *(sums[own] + sign * part for sums, part in zip(totals, moved, strict=True))
            )
            opened = np.sign(sizes[own] + sign * parts.sum(axis=1)) - np.sign(sizes[own])
            return appearance.segment_scores(after) - scores[own] - NATS_PER_LAYER * opened

        rows = np.arange(len(parts))
        to_layers = weights @ (self._ties @ layers.T.astype(np.float32))
        # A part's ties to its source include those within it, which it takes along.
        leaving = (
            change(sources, -1) - to_layers[rows, sources] + 2 * sums_within(self._ties, parts)
        )
        # A part that touches no site of its target adds a piece to it.
        apart = (weights @ (self._touching @ layers.T.astype(np.float32)) == 0) & (sizes > 0)
        joining = to_layers - appearance.weights.wholeness * apart
        return np.stack([leaving + change(own, 1) + joining[rows, own] for own in targets])

    def _parts(self, current: Scored) -> np.ndarray:
        """(n, S) distinct masks: the layers, and each piece within the layer of a random site."""
        chosen = (self.pieces * self.random.random(self.pieces.shape, np.float32)).argmax(axis=1)
        segments = current.segments
        parts = np.r_[segments, self.pieces & segments[current.labels[chosen]]]
        return np.array(list({part.tobytes(): part for part in parts}.values()))
