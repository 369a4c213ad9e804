"""Scores of depth-ordered partitions. What each layer cost to compute is kept for reuse."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from segprob.layered import ep
from segprob.layered.likelihood import Appearance, Terms
from segprob.layered.prior import LayerPrior


@dataclass(frozen=True)
class Scored:
    """labels: (S,) depths from 0 at the front. terms: the likelihood's, unweighted."""

    labels: np.ndarray
    layers: tuple[ep.Layer, ...]
    log_prior: float
    terms: Terms
    score: float

    @property
    def segments(self) -> np.ndarray:
        """(K, S) bool members."""
        return self.labels == np.arange(len(self.layers))[:, None]

    @property
    def settled(self) -> bool:
        """Whether EP converged for every layer."""
        return all(layer.settled for layer in self.layers)


def compact(labels: np.ndarray) -> np.ndarray:
    """Depths 0…K−1 in the order of any numbers, so that a half can slip a layer between two."""
    return np.unique(labels, return_inverse=True)[1]


class Posterior:
    """log p(z) + log p(x | z) for one image. A layer is known by its own and its active sites."""

    def __init__(self, prior: LayerPrior, appearance: Appearance, tolerance: float = ep.TOLERANCE):
        self.prior, self.appearance, self.tolerance = prior, appearance, tolerance
        self._factors = ep.Factors.of(prior)
        self._layers: dict[bytes, ep.Layer] = {}
        self._log_evidences: dict[tuple[bytes, int], float] = {}
        self._margins: dict[bytes, np.ndarray] = {}
        self._terms: dict[bytes, np.ndarray] = {}

    def score(self, labels: np.ndarray, near: Scored | None = None) -> Scored:
        """For (S,) depths. EP starts each unseen layer from the likest one of ``near``."""
        layers, log_prior, terms = [], 0.0, np.zeros(len(Terms._fields))
        for depth, signs in enumerate(_signs(labels), start=1):
            key, members = signs.tobytes(), signs > 0
            if key not in self._layers:
                start = _inherited(signs, near)
                self._layers[key] = ep.solve(self._factors, signs, start, self.tolerance)
            layers.append(layer := self._layers[key])
            if (key, depth) not in self._log_evidences:
                found = ep.layer_log_evidence(layer.evidence, depth, self.prior)
                self._log_evidences[key, depth] = found
            if (segment := members.tobytes()) not in self._terms:
                self._terms[segment] = self.appearance.segment_terms(members)
            log_prior += self._log_evidences[key, depth]
            terms += self._terms[segment]
        score = log_prior + float(terms @ self.appearance.weights)
        return Scored(labels, tuple(layers), log_prior, Terms(*terms), score)

    def ratings(self, partition: Scored) -> np.ndarray:
        """(S, K): each site's log-probability of each layer given the others, up to a constant."""
        margins = np.stack(list(map(self._margins_of, partition.layers)), axis=1)
        passed = log_ndtr(-margins)
        prior = log_ndtr(margins) + passed.cumsum(axis=1) - passed
        return prior + self.appearance.ratings(partition.segments)

    def _margins_of(self, layer: ep.Layer) -> np.ndarray:
        if (key := layer.signs.tobytes()) not in self._margins:
            self._margins[key] = ep.margins(self._factors, layer)
        return self._margins[key]


def _inherited(signs: np.ndarray, near: Scored | None) -> ep.Messages:
    """The messages of the old layer that shares most sites with a new one, where y agrees."""
    if near is None:
        return ep.Messages.blank(len(signs))
    depths = near.labels[signs > 0]
    closest = near.layers[np.bincount(depths, minlength=1).argmax()]
    return ep.Messages(*(values * (signs == closest.signs) for values in closest.messages))


def _signs(labels: np.ndarray) -> np.ndarray:
    """(K, S) y for each layer of (S,) depths."""
    depth = np.arange(labels.max() + 1)[:, None]
    return (labels == depth).astype(np.int8) - (labels > depth)
