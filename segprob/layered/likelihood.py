"""The evidence of an image's appearance for a partition of its sites."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from segprob.features.words import WORDS
from segprob.numerics.merging import connect, sums_over, sums_within


class Terms(NamedTuple):
    """The parts of a partition's log-likelihood, or the weights by which they add up.

    histograms: the poster's Dirichlet-multinomial evidence, for colour and texton words.
    embedding: a Gaussian evidence for the learned vectors.
    contour: the contour strength that its borders follow. brevity: minus their length.
    kinship: a second classifier's evidence, summed over the pairs of sites that it joins.
    wholeness: minus the number of its connected pieces, past one for each segment.
    """

    histograms: Any
    embedding: Any
    contour: Any
    brevity: Any
    kinship: Any
    wholeness: Any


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
    kinship: (S, S) float32 with a diagonal of 0, the evidence that two sites go together.
    """

    counts: np.ndarray
    pseudocounts: np.ndarray
    mass: np.ndarray
    vectors: np.ndarray
    pairs: np.ndarray
    strength: np.ndarray
    length: np.ndarray
    kinship: np.ndarray
    weights: Terms

    def segment_terms(self, members: np.ndarray) -> np.ndarray:
        """One segment's share of the Terms, for (S,) bool members. A border is shared by two."""
        totals = self.totals(members[None])
        first, second = members[self.pairs].T
        terms = Terms(
            histograms=self._histogram_evidence(totals)[0],
            embedding=self._embedding_evidence(totals)[0],
            contour=(first != second) @ self.strength / 2,
            brevity=(first != second) @ self.length / -2,
            kinship=sums_within(self.kinship, members[None])[0],
            wholeness=1 - self._pieces(members, first & second),
        )
        return np.array(terms)

    def wholeness(self, labels: np.ndarray) -> int:
        """That term alone, for (S,) labels from 0."""
        first, second = labels[self.pairs].T
        return labels.max() + 1 - self._pieces(np.ones(len(labels), bool), first == second)

    @cached_property
    def ties(self) -> np.ndarray:
        """(S, S): what the terms on pairs gain when two sites share a segment."""
        reward = self.weights.contour * self.strength - self.weights.brevity * self.length
        return np.float32(self.weights.kinship) * self.kinship - self.along_borders(reward)

    def along_borders(self, values: np.ndarray) -> np.ndarray:
        """(S, S) float32 from (E,) values, and 0 for sites that do not touch."""
        matrix, (first, second) = np.zeros_like(self.kinship), self.pairs.T
        matrix[first, second] = matrix[second, first] = values
        return matrix

    def totals(self, segments: np.ndarray) -> Totals:
        """For (K, S) bool members."""
        sums = sums_over(self._summands, segments)
        return Totals(sums[:, : 2 * WORDS], sums[:, 2 * WORDS], sums[:, 2 * WORDS + 1 :])

    def segment_scores(self, totals: Totals) -> np.ndarray:
        """(K,): the weighted terms that are not on pairs. An empty segment scores 0."""
        histograms = self.weights.histograms * self._histogram_evidence(totals)
        return histograms + self.weights.embedding * self._embedding_evidence(totals)

    def ratings(self, segments: np.ndarray) -> np.ndarray:
        """(S, K): each site's log-likelihood in each of (K, S) segments, with the others still."""
        totals = self.totals(segments)
        words = totals.counts.reshape(-1, 2, WORDS) + self.pseudocounts[:, None]
        log_words = np.log(words / words.sum(axis=2, keepdims=True)).reshape(len(words), -1)
        means = totals.vector / (totals.mass[:, None] + 1)
        closeness = self.mass[:, None] * (self.vectors @ means.T - (means**2).sum(axis=1) / 2)
        ratings = self.weights.histograms * (self.counts @ log_words.T)
        return ratings + self.weights.embedding * closeness + self.ties @ segments.T.astype("f4")

    def _pieces(self, members: np.ndarray, inner: np.ndarray) -> int:
        """Of (S,) bool members, whose (E,) ``inner`` borders join them."""
        return len(np.unique(connect(len(members), self.pairs[inner])[members]))

    @cached_property
    def _summands(self) -> np.ndarray:
        columns = np.c_[self.counts, self.mass, self.vectors * self.mass[:, None]]
        return np.ascontiguousarray(columns, np.float32)

    def _histogram_evidence(self, totals: Totals) -> np.ndarray:
        colour, texture = totals.counts[:, :WORDS].clip(0), totals.counts[:, WORDS:].clip(0)
        for_colour, for_texture = self.pseudocounts
        return dirichlet_multinomial(colour, for_colour) + dirichlet_multinomial(
            texture, for_texture
        )

    @staticmethod
    def _embedding_evidence(totals: Totals) -> np.ndarray:
        return (totals.vector**2).sum(axis=1) / (2 * (totals.mass + 1))
