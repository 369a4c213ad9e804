"""The evidence of an image's appearance for a partition of its sites."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from segprob.features.words import WORDS
from segprob.numerics.groups import sum_rows


class Terms(NamedTuple):
    """The parts of a partition's log-likelihood, or the weights by which they add up.

    histograms: the poster's Dirichlet-multinomial evidence, for colour and texton words.
    embedding: a Gaussian evidence for the learned vectors.
    contour: the contour strength that its borders follow. brevity: minus their length.
    """

    histograms: Any
    embedding: Any
    contour: Any
    brevity: Any


class Totals(NamedTuple):
    """Sums over each of K segments. counts: (K, 2·WORDS). mass: (K,). vector: (K, V)."""

    counts: np.ndarray
    mass: np.ndarray
    vector: np.ndarray


def dirichlet_multinomial(counts: np.ndarray, pseudocount: float) -> np.ndarray:
    """log p of (..., W) counts, in a given order, under a symmetric Dirichlet prior ρ."""
    total = counts.shape[-1] * pseudocount
    words = (gammaln(counts + pseudocount) - gammaln(pseudocount)).sum(axis=-1)
    return words + gammaln(total) - gammaln(total + counts.sum(axis=-1))


@dataclass(frozen=True)
class Appearance:
    """A partition's log-likelihood is ``weights`` times its Terms.

    counts: (S, 2·WORDS). pseudocounts: ρ for colour and for texture.
    mass: (S,) areas of mean 1. vectors: (S, V), centred.
    pairs: (E, 2) adjacent sites. strength, length: (E,) summed along their border.
    """

    counts: np.ndarray
    pseudocounts: np.ndarray
    mass: np.ndarray
    vectors: np.ndarray
    pairs: np.ndarray
    strength: np.ndarray
    length: np.ndarray
    weights: Terms

    def terms(self, labels: np.ndarray) -> Terms:
        """For (S,) labels."""
        first, second = labels[self.pairs].T
        totals, cut = self._totals(labels), first != second
        return Terms(
            histograms=self._histogram_evidence(totals).sum(),
            embedding=self._embedding_evidence(totals).sum(),
            contour=cut @ self.strength,
            brevity=-(cut @ self.length),
        )

    def ratings(self, labels: np.ndarray) -> np.ndarray:
        """(S, K): the log-likelihood of each site in each segment, with the others held still."""
        totals = self._totals(labels)
        words = totals.counts.reshape(-1, 2, WORDS) + self.pseudocounts[:, None]
        log_words = np.log(words / words.sum(axis=2, keepdims=True)).reshape(len(words), -1)
        means = totals.vector / (totals.mass[:, None] + 1)
        closeness = self.mass[:, None] * (self.vectors @ means.T - (means**2).sum(axis=1) / 2)
        ratings = self.weights.histograms * self.counts @ log_words.T
        ratings += self.weights.embedding * closeness
        # A site that joins a neighbour's segment forgoes the reward for the border between them.
        sites, neighbours = self.pairs.ravel(), self.pairs[:, ::-1].ravel()
        np.subtract.at(ratings, (sites, labels[neighbours]), self._border_reward.repeat(2))
        return ratings

    def merge_gains(self, labels: np.ndarray, joined: np.ndarray) -> np.ndarray:
        """(n,) changes in log-likelihood from merging each of (n, 2) pairs of segments."""
        totals = self._totals(labels)
        apart = self._segment_score(totals)[joined].sum(axis=1)
        together = self._segment_score(Totals(*(sums[joined].sum(axis=1) for sums in totals)))
        between = np.zeros((labels.max() + 1,) * 2)
        np.add.at(between, tuple(labels[self.pairs].T), self._border_reward)
        return together - apart - (between + between.T)[tuple(joined.T)]

    @property
    def _border_reward(self) -> np.ndarray:
        return self.weights.contour * self.strength - self.weights.brevity * self.length

    def _totals(self, labels: np.ndarray) -> Totals:
        count = labels.max() + 1
        return Totals(
            counts=sum_rows(self.counts, labels, count),
            mass=np.bincount(labels, self.mass),
            vector=sum_rows(self.vectors * self.mass[:, None], labels, count),
        )

    def _segment_score(self, totals: Totals) -> np.ndarray:
        histograms = self.weights.histograms * self._histogram_evidence(totals)
        return histograms + self.weights.embedding * self._embedding_evidence(totals)

    def _histogram_evidence(self, totals: Totals) -> np.ndarray:
        colour, texture = np.split(totals.counts, [WORDS], axis=1)
        for_colour, for_texture = self.pseudocounts
        return dirichlet_multinomial(colour, for_colour) + dirichlet_multinomial(
            texture, for_texture
        )

    @staticmethod
    def _embedding_evidence(totals: Totals) -> np.ndarray:
        return (totals.vector**2).sum(axis=1) / (2 * (totals.mass + 1))
