"""Scores of depth-ordered partitions, with each layer's EP solution kept for reuse."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import log_ndtr
from torch import Tensor

from segprob.layered import ep
from segprob.layered.likelihood import Appearance
from segprob.layered.prior import LayerPrior

MOST_LAYERS_AT_ONCE = 256


@dataclass(frozen=True)
class Layer:
    """signs: (S,) y. The rest is its row of an ``ep.Sweep``."""

    signs: np.ndarray
    sites: Tensor
    margins: np.ndarray
    summary: np.ndarray


@dataclass(frozen=True)
class Scored:
    """labels: (S,) depths from 0 at the front. terms: the likelihood's, unweighted."""

    labels: np.ndarray
    layers: tuple[Layer, ...]
    log_prior: float
    terms: np.ndarray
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
            summary = np.stack([layer.summary for layer in layers])
            log_prior = float(
                np.nan_to_num(ep.layer_log_evidence(summary, self.prior).sum(), nan=-1e30)
            )
            terms = self.appearance.terms(labels)
            score = log_prior + float(terms @ self.appearance.weights)
            results.append(Scored(labels, layers, log_prior, terms, score))
        return results

    def _solve(self, rows: np.ndarray, near: Scored | None) -> None:
        signs = torch.from_numpy(rows).to(self.prior.loadings)
        sites = signs.new_zeros(len(rows), 2, rows.shape[1])
        if near is not None:
            earlier = torch.from_numpy(np.stack([layer.signs for layer in near.layers])).to(signs)
            closest = (signs.clamp_min(0) @ earlier.clamp_min(0).T).argmax(1)
            sites = torch.stack([layer.sites for layer in near.layers])[closest]
            sites = sites * (signs == earlier[closest])[:, None]
        solved = ep.solve(self._factors, signs, sites, self.tolerance)
        margins, summary = solved.margins.cpu().numpy(), solved.summary.double().cpu().numpy()
        for parts in zip(rows, solved.sites, margins, summary, strict=True):
            self._layers[parts[0].tobytes()] = Layer(*parts)

    def ratings(self, partition: Scored) -> np.ndarray:
        """(S, K): each site's log-probability of each layer given the others, up to a constant."""
        margins = np.stack([layer.margins for layer in partition.layers], axis=1)
        passed = log_ndtr(-margins)
        prior = log_ndtr(margins) + passed.cumsum(axis=1) - passed
        return prior + self.appearance.ratings(partition.labels)


def _signs(labels: np.ndarray) -> np.ndarray:
    depth = np.arange(labels.max() + 1)[:, None]
    return (labels == depth).astype(np.int8) - (labels > depth)
