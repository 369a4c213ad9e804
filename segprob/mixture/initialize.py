"""Where a fit begins: from k-means, from the user's hints, or from an earlier result."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from segprob.io.hints import UNMARKED
from segprob.mixture.prepare import Prepared
from segprob.mixture.prior import Convolution
from segprob.mixture.student_t import FIRST_DOF, Components
from segprob.numerics.kmeans import CANDIDATES, nearest_centre, refine_centres, seed_centres

KMEANS_SAMPLE = 2000
KMEANS_POINTS_PER_CENTRE = 20
KMEANS_STEPS = 8
MOST_DEVIATIONS = 6.0
DEVIATION_WEIGHT = 4.0


def generator_for(*keys: int) -> torch.Generator:
    """A CPU generator of its own for each fit, so neither batch nor device changes the draws."""
    return torch.Generator().manual_seed(int(np.random.SeedSequence(keys).generate_state(1)[0]))


def stratified_sites(size: tuple[int, ...], stride: int, seed: int) -> Tensor:
    """(h, w) flat indices of one random pixel in each cell; a regular grid would alias gratings."""
    shape = [-(-side // stride) for side in size]
    rows, columns = torch.randint(stride, (2, *shape), generator=generator_for(seed))
    rows = (rows + stride * torch.arange(shape[0])[:, None]).clamp_max(size[0] - 1)
    return rows * size[1] + (columns + stride * torch.arange(shape[1])).clamp_max(size[1] - 1)


def clustering_space(
    items: Sequence[Prepared], features: Tensor, local: Convolution | None, weight: Tensor
) -> Tensor:
    """(B, N, D') points for k-means from (B, D, N) features, in the features' own metric.

    With the spatial prior, segments are patches and may differ in spread alone, so the points
    are ``local`` means and deviations. weight: (B, 1, N).
    """
    scale = pad_sequence([item.projection.deviations for item in items], batch_first=True)
    scale = (scale / scale.amax(1, keepdim=True)).to(features)[..., None]
    if items[0].picture.flat:
        return (scale * features).mT
    points = features.clamp(-MOST_DEVIATIONS, MOST_DEVIATIONS)
    if local is None:
        return (scale * points).mT
    mean = local.average(points * weight)
    deviation = local.average((points - mean).abs() * weight)
    return torch.cat([scale * mean, DEVIATION_WEIGHT * scale * deviation], 1).mT


def kmeans_memberships(
    points: Tensor, weight: Tensor, counts: Sequence[int], restarts: int, seed: int
) -> Tensor:
    """One-hot (B, C, N) for every K and restart, from (B, N, D) points with (B, N) weights."""
    most, fits = max(counts), list(product(counts, range(restarts)))
    size = min(points.shape[1], max(KMEANS_SAMPLE, KMEANS_POINTS_PER_CENTRE * most))
    chosen = torch.stack([_sample_of(own, size, seed) for own in weight.cpu()])
    sample = points.take_along_dim(chosen.to(points.device)[..., None], 1)[:, None]
    draws = [torch.rand(most, CANDIDATES, generator=generator_for(seed, *fit)) for fit in fits]
    used = torch.stack([torch.arange(most) < count for count, _ in fits])
    owners, numbers = used.nonzero().T.to(points.device)
    used = used.to(points.device)
    centres = seed_centres(sample, torch.stack(draws).to(points))
    centres = refine_centres(sample, centres, KMEANS_STEPS, used)
    nearest = nearest_centre(points[:, None], centres, used)
    return (nearest[:, owners] == numbers[:, None]).to(points.dtype)


def _sample_of(weight: Tensor, size: int, seed: int) -> Tensor:
    """(size,) sites in random order, of those with (N,) weight; none comes twice until all have."""
    candidates = weight.nonzero()[:, 0]
    order = torch.randperm(len(candidates), generator=generator_for(seed))
    return candidates[order[torch.arange(size) % len(order)]]


def known_segments(scribbles: Tensor, count: int) -> Tensor:
    """(K, N) one-hot at the scribbles, and 0 elsewhere."""
    return functional.one_hot(scribbles.flatten().long() - UNMARKED, count + 1).T[1:].float()


def scribbled_memberships(points: Tensor, weight: Tensor, known: Tensor, seed: int) -> Tensor:
    """(K, N): the scribbles, and for each segment without any, the worst-explained cluster."""
    memberships = known.clone()
    marked = known.sum(1) > 0
    if marked.all():
        return memberships
    clusters = kmeans_memberships(points[None], weight[None], [len(known)], 1, seed)[0] * weight
    means, taken = (
        x @ points / x.sum(1, keepdim=True).clamp_min(1) for x in (clusters, known[marked])
    )
    distance = torch.cdist(means, taken).amin(1)
    memberships[~marked] = clusters[distance.argsort(descending=True)[: int((~marked).sum())]]
    return memberships


def earlier_components(items: Sequence[Prepared], heavy_tailed: bool) -> Components:
    """The components of each picture's ``start``, back in standardised units."""
    parts = []
    for item in items:
        assert item.picture.start is not None
        centre, matrix = item.projection.centre, item.projection.matrix
        mean, scale, dof = (
            torch.from_numpy(item.picture.start.parameters[name]).to(matrix)
            for name in ("mean", "scale", "dof")
        )
        tril = torch.linalg.cholesky(matrix @ scale @ matrix.T)
        parts.append(((mean - centre) @ matrix.T, tril, dof.nan_to_num(posinf=FIRST_DOF)))
    mean, tril, dof = map(torch.stack, zip(*parts, strict=True))
    return Components(mean, tril, dof if heavy_tailed else None)
