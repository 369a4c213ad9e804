"""Scores of depth-ordered partitions, with each layer's EP solution kept for reuse."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import log_ndtr

from segprob.layered import ep
from segprob.layered.likelihood import Appearance, Terms
from segprob.layered.prior import LayerPrior

MOST_LAYERS_AT_ONCE = 256


@dataclass(frozen=True)
class Layer:
    """signs: (S,) y. The rest is its row of an ``ep.Sweep``, the messages on the device."""

    signs: np.ndarray
    messages: ep.Messages
    margins: np.ndarray
    evidence: ep.Evidence


@dataclass(frozen=True)
class Scored:
    """labels: (S,) depths from 0 at the front. terms: the likelihood's, unweighted."""

    labels: np.ndarray
    layers: tuple[Layer, ...]
    log_prior: float
    terms: Terms
    score: float


def compact(labels: np.ndarray) -> np.ndarray:
    """Depths 0…K−1 in the order of any numbers, so that a half can slip a layer between two."""
    return np.unique(labels, return_inverse=True)[1]


class Posterior:
    """log p(z) + log p(x | z) for one image. A layer is known by its own and its active sites."""

    def __init__(self, prior: LayerPrior, appearance: Appearance, tolerance: float = ep.TOLERANCE):
        self.prior, self.appearance, self.tolerance = prior, appearance, tolerance
        self._factors = ep.Factors.of(prior)
        self._layers: dict[bytes, Layer] = {}

    def score(self, partitions: Sequence[np.ndarray], near: Scored | None = None) -> list[Scored]:
        """Solve all their unseen layers in one batch, starting from the layers of ``near``."""
        signs = [_signs(labels) for labels in partitions]
        unseen = {row.tobytes(): row for rows in signs for row in rows}
        pending = [row for key, row in unseen.items() if key not in self._layers]
        for start in range(0, len(pending), MOST_LAYERS_AT_ONCE):
            self._solve(np.stack(pending[start : start + MOST_LAYERS_AT_ONCE]), near)
        results = []
        for labels, rows in zip(partitions, signs, strict=True):
            layers = tuple(self._layers[row.tobytes()] for row in rows)
            evidence = ep.Evidence(*np.transpose([layer.evidence for layer in layers]))
            log_prior = ep.layer_log_evidence(evidence, self.prior).sum()
            log_prior = float(np.nan_to_num(log_prior, nan=-1e30))
            terms = self.appearance.terms(labels)
            score = log_prior + float(np.dot(terms, self.appearance.weights))
            results.append(Scored(labels, layers, log_prior, terms, score))
        return results

    def _solve(self, rows: np.ndarray, near: Scored | None) -> None:
        signs = torch.from_numpy(rows).to(self.prior.loadings)
        messages = ep.Messages.blank(signs) if near is None else _inherited(signs, near.layers)
        solved = ep.solve(self._factors, signs, messages, self.tolerance)
        margins = solved.margins.cpu().numpy()
        evidence = torch.stack(list(solved.evidence), 1).double().cpu().numpy()
        for index, row in enumerate(rows):
            own = ep.Messages(*(values[index] for values in solved.messages))
            self._layers[row.tobytes()] = Layer(
                row, own, margins[index], ep.Evidence(*evidence[index])
            )

    def ratings(self, partition: Scored) -> np.ndarray:
        """(S, K): each site's log-probability of each layer given the others, up to a constant."""
        margins = np.stack([layer.margins for layer in partition.layers], axis=1)
        passed = log_ndtr(-margins)
        prior = log_ndtr(margins) + passed.cumsum(axis=1) - passed
        return prior + self.appearance.ratings(partition.labels)


def _inherited(signs: torch.Tensor, layers: Sequence[Layer]) -> ep.Messages:
    """For each of (M, S) new layers, the messages of the most similar old one, where y agrees."""
    earlier = torch.from_numpy(np.stack([layer.signs for layer in layers])).to(signs)
    closest = (signs.clamp_min(0) @ earlier.clamp_min(0).T).argmax(1)
    agrees = signs == earlier[closest]
    by_field = zip(*(layer.messages for layer in layers), strict=True)
    return ep.Messages(*(torch.stack(values)[closest] * agrees for values in by_field))


def _signs(labels: np.ndarray) -> np.ndarray:
    """(K, S) y for each layer of (S,) depths."""
    depth = np.arange(labels.max() + 1)[:, None]
    return (labels == depth).astype(np.int8) - (labels > depth)
