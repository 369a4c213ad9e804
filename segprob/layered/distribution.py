"""Equally likely partitions around the modes that the search found.

The posterior's own odds are far too sure, since neighbouring sites are not independent evidence.
So what it says of each pair of sites is calibrated against people, and partitions are drawn that
join pairs that often.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.spatial.distance import squareform
from scipy.special import logit, softmax

from segprob.layered.posterior import Posterior, Scored
from segprob.layered.scene import Scene
from segprob.numerics.classifier import Classifier
from segprob.numerics.groups import ranks, renumber, square
from segprob.numerics.partitions import herded_towards, pivot_partitions

CANDIDATES = 384
RATING_TEMPERATURE = 3.0


def agreement_table(
    scene: Scene, posterior: Posterior, affinity: np.ndarray, modes: Sequence[Scored]
) -> np.ndarray:
    """(pairs, AGREEMENT_INPUTS) in the order of ``triu_indices``.

    together: the chance of one layer, under the best mode's tempered conditionals.
    votes: the share of the modes that join the pair. before: its probability before the search.
    """
    conditionals = softmax(posterior.ratings(modes[0]) / RATING_TEMPERATURE, axis=1)
    soft = torch.from_numpy(conditionals.clip(1e-12)).float()
    hard = torch.from_numpy(np.concatenate([mode.segments for mode in modes])).float()
    matrices = (soft @ soft.T).numpy(), (hard.T @ hard).numpy(), scene.best_pairs(affinity)
    together, votes, before = (squareform(matrix, checks=False) for matrix in matrices)
    near, log_odds = np.log(scene.distance + 0.01), logit(before.clip(1e-3, 1 - 1e-3))
    columns = [together, votes / len(modes), log_odds, near, together * near]
    return np.stack(columns, dtype=np.float32).T


def draw_partitions(
    scene: Scene, agreement: Classifier, table: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """(DRAWS, S) labels in no order of depth."""
    pairs = square(agreement(torch.from_numpy(table)).sigmoid().numpy())
    candidates = pivot_partitions(pairs, scene.graph.area, CANDIDATES, random)
    return herded_towards(candidates, pairs, scene.sites, random)


def ordered_like(
    draws: np.ndarray, modes: Sequence[np.ndarray], area: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """(N, S) depths: each draw's segments in the order of their mean depth in a random mode."""
    ordered = np.empty_like(draws)
    for row, draw in zip(ordered, map(renumber, draws), strict=True):
        depths = modes[int(random.integers(len(modes)))]
        row[:] = ranks(np.bincount(draw, area * depths) / np.bincount(draw, area))[draw]
    return ordered
