"""Spreading known classes through the regions, as far as the posterior's borders let them go."""

import numpy as np
import torch

from segprob.guided.posterior import RegionPosterior

# A border conducts in proportion to its length, and e^−RESISTANCE as well if it is certain.
RESISTANCE = 8.0
# Distant regions conduct by this power of their pair probability, and with this weight.
FAR_POWER, FAR_WEIGHT = 4, 0.1
# The pull, for each unit of area, of a region's own evidence and of its pixels of known class.
EVIDENCE_PULL, KNOWN_PULL = 0.1, 100.0
LEAST_CHANCE = 1e-4


def spread(posterior: RegionPosterior, evidence: np.ndarray, known: np.ndarray) -> np.ndarray:
    """(K, S): the chance that a random walk from each region ends in each class.

    evidence: (K, S) probabilities. known: (K, S) shares of the image's area.
    """
    graph, area = posterior.regions.graph, posterior.regions.graph.area.astype(float)
    strength = (posterior.drawn_borders + graph.borders.near / graph.borders.length) / 2
    near = np.zeros(posterior.same.shape)
    near[tuple(graph.pairs.T)] = graph.borders.length * np.exp(-RESISTANCE * strength)
    alike = posterior.same**FAR_POWER
    share = area / np.sqrt(alike @ area)
    conductance = near + near.T + FAR_WEIGHT * alike * np.outer(share, share)
    pull = EVIDENCE_PULL * area * evidence + KNOWN_PULL * known
    laplacian = np.diag(conductance.sum(axis=1) + pull.sum(axis=0)) - conductance
    chances = torch.linalg.solve(torch.from_numpy(laplacian), torch.from_numpy(pull.T))
    return chances.T.clamp(LEAST_CHANCE, 1).float().numpy()
