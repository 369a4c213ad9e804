"""The order in depth of a partition's segments.

P(order | partition) ∝ Π σ(ℓ_ab), over the touching pairs with a in front of b, where ℓ_ab is the
learned log-odds that a owns their border.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from segprob.layered.occlusion import CUES, Outlines
from segprob.numerics.classifier import Classifier
from segprob.numerics.compiled import compiled

SWEEPS = 8


class Ownership(Classifier):
    """Whether the first of two touching segments is in front of the second."""

    def __init__(self) -> None:
        super().__init__(CUES, (64, 32))

    def log_odds(self, outlines: Outlines, partitions: Sequence[np.ndarray]) -> list[np.ndarray]:
        """For each (S,) partition, the antisymmetric (K, K) ℓ, 0 where two do not touch."""
        distinct = {labels.tobytes(): labels for labels in partitions}
        touching = [outlines.touching(labels) for labels in distinct.values()]
        scores: Tensor = self(torch.from_numpy(np.concatenate([each.cues for each in touching])))
        matrices, each_own = {}, scores.split([len(each.cues) for each in touching])
        for (key, labels), each, own in zip(distinct.items(), touching, each_own, strict=True):
            matrix = np.zeros((int(labels.max()) + 1,) * 2)
            matrix[tuple(each.pairs.T)] = own.numpy()
            matrices[key] = (matrix - matrix.T) / 2
        return [matrices[labels.tobytes()] for labels in partitions]


def drawn_order(log_odds: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(K,) depths by Gibbs sampling, which draws each segment's place among the others in turn."""
    noise = random.gumbel(size=(SWEEPS, *log_odds.shape))
    return _reinserted(log_odds, np.argsort(-log_odds.sum(axis=1)), noise)


def likeliest_order(log_odds: np.ndarray) -> np.ndarray:
    """(K,) depths from which no single segment's move gains."""
    noise = np.zeros((SWEEPS, *log_odds.shape))
    return _reinserted(log_odds, np.argsort(-log_odds.sum(axis=1)), noise)


@compiled
def _reinserted(log_odds: np.ndarray, order: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """order: (K,) segments from the front. noise: (sweeps, K, K), added to each place's score."""
    for sweep in range(len(noise)):
        for segment in range(len(order)):
            others = order[order != segment]
            score, best, best_score = 0.0, 0, noise[sweep, segment, 0]
            for place in range(1, len(order)):
                score += log_odds[others[place - 1], segment]
                if score + noise[sweep, segment, place] > best_score:
                    best, best_score = place, score + noise[sweep, segment, place]
            order[:best], order[best], order[best + 1 :] = others[:best], segment, others[best:]
    return np.argsort(order)
