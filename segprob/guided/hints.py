"""The posterior given scribbles or starting probabilities, which name the segments.

A named class may recur all over the image, so it is known by its look: the region mixture says how
well each region fits each class. The drawn partitions then say which regions decide together.
"""

import numpy as np
import torch
from torch import Tensor

from segprob.core.picture import Picture
from segprob.guided.mixture import RegionMixture
from segprob.guided.posterior import Drawn, RegionPosterior
from segprob.mixture.initialize import known_segments, scribbled_memberships
from segprob.numerics.groups import group_means, sum_rows
from segprob.numerics.partitions import DRAWS, label_shares

# A region's own evidence is blended with this share of its drawn segment's.
SEGMENT_SHARE = 0.5
# In a segment's evidence, a scribbled region weighs this many times its area.
SCRIBBLE_WEIGHT = 10
# The blend is raised to this power before a class is drawn.
SHARPNESS = 2.0
LEAST_MIXING = 0.02


def given_hints(posterior: RegionPosterior, picture: Picture, count: int, iterations: int) -> Drawn:
    """Draws and probabilities over ``count`` classes."""
    regions, weight = posterior.regions, picture.weight.cpu().numpy()
    mixture = RegionMixture.of(regions.graph, posterior.same, picture.pixels.device)

    def pooled(maps: Tensor) -> Tensor:
        means = group_means(regions.sites, weight, maps.flatten(1).T.cpu().numpy())
        return torch.from_numpy(means.T).to(mixture.area)

    known = None
    if picture.scribbles is not None:
        known = pooled(known_segments(picture.scribbles, count)).sign()
        members = scribbled_memberships(mixture.features.T, mixture.area, known, posterior.seed)
        likest_member = (torch.from_numpy(posterior.same).to(known) * members[:, None]).amax(2)
        mixing = LEAST_MIXING + likest_member
    if picture.prior is not None:
        members = mixing = pooled(picture.prior) + 1e-6
    frames = tuple(p.cpu().numpy() for p in mixture.run(members, mixing, iterations, known))
    evidence = frames[-1] / frames[-1].sum(axis=0)
    pinned = np.zeros(evidence.shape[1], bool) if known is None else known.any(0).cpu().numpy()
    draws = _classes(posterior, evidence, pinned)
    return Drawn(draws, label_shares(draws, count), frames)


def _classes(posterior: RegionPosterior, evidence: np.ndarray, pinned: np.ndarray) -> np.ndarray:
    """(n, S) classes from (K, S) evidence. The regions of a drawn segment share their noise."""
    random = np.random.default_rng(posterior.seed)
    likeliest, area = evidence.argmax(axis=0), posterior.regions.graph.area
    weighted = evidence.T * (area * np.where(pinned, SCRIBBLE_WEIGHT, 1))[:, None]
    # Each class keeps the region that is surest of it, so that every sample has them all.
    sureness = np.where(likeliest == np.arange(len(evidence))[:, None], evidence, 0)
    pinned = pinned.copy()
    pinned[sureness.argmax(axis=1)[sureness.any(axis=1)]] = True
    draws = np.empty((DRAWS, len(area)), np.uint8)
    for classes, partition in zip(draws, posterior.free_draws, strict=True):
        totals = sum_rows(weighted, partition, int(partition.max()) + 1)
        of_segment = totals / totals.sum(axis=1, keepdims=True)
        blend = (1 - SEGMENT_SHARE) * evidence.T + SEGMENT_SHARE * of_segment[partition]
        scores = SHARPNESS * np.log(blend + 1e-12) + random.gumbel(size=totals.shape)[partition]
        classes[:] = np.where(pinned, likeliest, scores.argmax(axis=1))
    return draws
