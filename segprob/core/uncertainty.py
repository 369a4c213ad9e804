"""The chance that two samples disagree on whether a pixel goes with a partner.

With s the chance that a sample joins the two, that is the mean of 2 s (1 − s) over partners at
log-uniform distances.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from segprob.core.distribution import Distribution

# The partners are about this many evenly spread points.
PARTNERS = 600
SITES_AT_ONCE = 1024
# The reach of a pixel's surroundings, as a share of the image's side.
SURROUNDINGS = 0.025


def uncertainty_of(distribution: Distribution) -> np.ndarray:
    """(h, w)."""
    from scipy import ndimage

    runs = _partners(distribution)
    if distribution.wander is None:
        doubt = [(2 * joined * (1 - joined) * weight).sum(1) for joined, weight in runs]
        return torch.cat(doubt).numpy()[distribution.sites]
    joined, weight = map(torch.cat, zip(*runs, strict=True))
    # One sample finds the pixel in the row's site, and the other in the column's.
    only_first, only_second = (joined * weight) @ (1 - joined).T, ((1 - joined) * weight) @ joined.T
    disagree, found = (only_first + only_second).numpy(), distribution.wander.typical_maps()
    couples = ((one, found[n - step]) for n, one in enumerate(found) for step in (1, 3))
    own = np.mean([disagree.take(one * len(disagree) + other) for one, other in couples], axis=0)
    # The weights are those of a site's centre, which miss the doubtful partners that lie right
    # beside a pixel. The doubt around it stands in for them.
    around = ndimage.gaussian_filter(own, SURROUNDINGS * np.sqrt(own.size))
    return ((own + around) / 2).clip(0, 0.5)


def _partners(distribution: Distribution) -> Iterator[tuple[Tensor, Tensor]]:
    """For runs of sites, (n, partners): the chance of joining each partner, and its weight."""
    places, members = np.argwhere(distribution.valid), distribution.sites[distribution.valid]
    step = max(1, round((len(places) / PARTNERS) ** 0.5))
    chosen = np.flatnonzero((places % step == step // 2).all(axis=1))
    if len(chosen) < PARTNERS / 4:  # A thin image or mask slips between the grid's points.
        chosen = np.arange(0, len(places), step**2)
    points, partners = torch.from_numpy(places[chosen]).float(), members[chosen]
    area, probs = distribution.area, torch.from_numpy(distribution.probs)
    sums = np.column_stack([np.bincount(members, along, len(area)) for along in places.T])
    centres = torch.from_numpy(sums / area.clip(1)[:, None]).float()
    for start in range(0, len(centres), SITES_AT_ONCE):
        run = slice(start, start + SITES_AT_ONCE)
        if distribution.pairs is None:
            joined = (probs[:, run].T @ probs[:, partners]).clamp_(0, 1)
        else:
            joined = torch.from_numpy(distribution.pairs[run][:, partners]).float()
        weight = torch.cdist(centres[run], points).square_().add_((step / 2) ** 2).reciprocal_()
        yield joined, weight.div_(weight.sum(1, keepdim=True))
