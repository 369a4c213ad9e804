"""The evidence of an image's appearance for a partition of its sites."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from segprob.features.sites import sum_rows
from segprob.features.words import WORDS

TERMS = ("histograms", "embedding", "contour", "length")


def dirichlet_multinomial(counts: np.ndarray, pseudocount: float) -> np.ndarray:
    """log p of (..., W) counts, in a given order, under a symmetric Dirichlet prior ρ."""
    total = counts.shape[-1] * pseudocount
    words = (gammaln(counts + pseudocount) - gammaln(pseudocount)).sum(axis=-1)
    return words + gammaln(total) - gammaln(total + counts.sum(axis=-1))


@dataclass(frozen=True)
class Appearance:
    """The poster's colour and texton histograms, and three terms of our own.

    A partition's log-likelihood is ``weights`` times its TERMS: the Dirichlet-multinomial
    evidence; a Gaussian evidence for the learned vectors; the contour strength that its borders
    follow; and minus their length.

    counts: (S, 2·WORDS). pseudocounts: ρ for colour and for texture.
    mass: (S,) areas of mean 1. vectors: (S, V), centred.
    pairs: (E, 2) adjacent sites. borders: (E, 2), their summed strength and minus their length.
    """

    counts: np.ndarray
    pseudocounts: np.ndarray
    mass: np.ndarray
    vectors: np.ndarray
    pairs: np.ndarray
    borders: np.ndarray
    weights: np.ndarray

    def totals(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each segment's counts, mass and summed vector."""
        count = labels.max() + 1
        vectors = sum_rows(self.vectors * self.mass[:, None], labels, count)
        return sum_rows(self.counts, labels, count), np.bincount(labels, self.mass), vectors

    def segment_terms(
        self, counts: np.ndarray, mass: np.ndarray, vectors: np.ndarray
    ) -> np.ndarray:
        """(K, 2): the first two terms, for each segment."""
        halves = np.split(counts, [WORDS], axis=1)
        histograms = sum(map(dirichlet_multinomial, halves, self.pseudocounts))
        return np.c_[histograms, (vectors**2).sum(axis=1) / (2 * (mass + 1))]

    def terms(self, labels: np.ndarray) -> np.ndarray:
        """(4,) for (S,) labels."""
        cut = labels[self.pairs[:, 0]] != labels[self.pairs[:, 1]]
        return np.r_[self.segment_terms(*self.totals(labels)).sum(axis=0), cut @ self.borders]

    def ratings(self, labels: np.ndarray) -> np.ndarray:
        """(S, K): the log-likelihood of each site in each segment, with the others held still."""
        counts, mass, vectors = self.totals(labels)
        words = counts.reshape(len(counts), 2, WORDS) + self.pseudocounts[:, None]
        log_words = np.log(words / words.sum(axis=2, keepdims=True)).reshape(len(counts), -1)
        means = vectors / (mass[:, None] + 1)
        closeness = self.mass[:, None] * (self.vectors @ means.T - (means**2).sum(axis=1) / 2)
        ratings = self.weights[0] * self.counts @ log_words.T + self.weights[1] * closeness
        reward = (self.borders @ self.weights[2:]).repeat(2)
        np.subtract.at(ratings, (self.pairs.ravel(), labels[self.pairs[:, ::-1]].ravel()), reward)
        return ratings

    def merge_gains(self, labels: np.ndarray, joined: np.ndarray) -> np.ndarray:
        """(n,) changes in log-likelihood from merging each of (n, 2) pairs of segments."""
        totals = self.totals(labels)
        apart = self.segment_terms(*totals)[joined].sum(axis=1)
        together = self.segment_terms(*(total[joined].sum(axis=1) for total in totals))
        between = np.zeros((labels.max() + 1,) * 2)
        np.add.at(between, tuple(labels[self.pairs].T), self.borders @ self.weights[2:])
        return (together - apart) @ self.weights[:2] - (between + between.T)[tuple(joined.T)]
