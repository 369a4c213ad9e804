"""Fitting the mixture to pictures: batching, the start, a coarse warm-up, then EM."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from segprob.core.picture import Picture
from segprob.core.segmentation import Segmentation
from segprob.mixture import initialize
from segprob.mixture.em import (
    LEAST_MIXING,
    MixtureState,
    Problem,
    augmented,
    components_from,
)
from segprob.mixture.iterate import Fit, Trace, iterate
from segprob.mixture.prepare import Prepared, kernel_factors, prepare
from segprob.mixture.prior import Convolution
from segprob.mixture.results import to_segmentation
from segprob.mixture.settings import MixtureSettings
from segprob.mixture.student_t import Components
from segprob.numerics.resample import resize

LEAST_WARMUP_SITES = 12_000
LEAST_WARMUP_SIGMA = 1.25
LEAST_WARMUP_SIDE = 8


def fit_pictures(
    model: MixtureSettings, pictures: Sequence[Picture], seed: int
) -> list[Segmentation]:
    """Results in input order; pictures of one size and feature count share a batch."""
    items = [prepare(model, picture) for picture in pictures]
    batches = defaultdict(list)
    for index, item in enumerate(items):
        batches[item.batch_key, _warmup_stride(model, item)].append(index)
    results = {}
    for (_, stride), indices in batches.items():
        fitted = _fit_batch(model, [items[index] for index in indices], stride, seed)
        for index, fits in zip(indices, fitted, strict=True):
            results[index] = to_segmentation(model, items[index], fits)
    return [results[index] for index in range(len(items))]


def _warmup_stride(model: MixtureSettings, item: Prepared) -> int:
    """How far apart the warm-up's pixels are; 1 means that there is none."""
    picture = item.picture
    if not model.warmup or picture.flat or picture.hinted or model.kernel is not None:
        return 1
    limits = (
        math.sqrt(float(picture.weight.sum()) / LEAST_WARMUP_SITES),
        model.sigma / LEAST_WARMUP_SIGMA,
        min(picture.size) / LEAST_WARMUP_SIDE,
    )
    return max(1, int(min(limits)))


def _fit_batch(
    model: MixtureSettings, items: list[Prepared], stride: int, seed: int
) -> list[list[Fit]]:
    features = torch.stack([item.features for item in items])
    weight = torch.stack([item.picture.weight for item in items])[:, None]
    problem = _problem(model, items, features, weight, 1)

    def run(state: MixtureState) -> list[list[Fit]]:
        return iterate(problem, state, model.max_iterations, model.tolerance, model.history)

    if stride == 1:
        return run(_start(model, items, problem, features, weight, 1, seed))
    size = items[0].picture.size
    sites = initialize.stratified_sites(size, stride, seed).to(features.device)
    features, weight = features.flatten(2)[:, :, sites], weight.flatten(2)[:, :, sites]
    coarse = _problem(model, items, features, weight, stride)
    state = _start(model, items, coarse, features, weight, stride, seed)
    early = iterate(coarse, state, model.warmup, 0, model.history)

    def enlarge(maps: Tensor) -> Tensor:
        return resize(maps.float().unflatten(1, sites.shape), size).flatten(1)

    late = run(_continued(early, enlarge if model.spatial_prior else None))
    if not model.history:
        return late
    return [
        [_after_warmup(before, fit, enlarge) for before, fit in zip(*fits, strict=True)]
        for fits in zip(early, late, strict=True)
    ]


def _continued(early: list[list[Fit]], enlarge: Callable[[Tensor], Tensor] | None) -> MixtureState:
    """The state in which the warm-up's fits go on: with enlarged maps, or else with shares."""

    def mixing(fit: Fit) -> Tensor:
        values = enlarge(fit.probs) if enlarge else fit.trace.shares[-1, :, None].to(fit.probs)
        return values.clamp_min(LEAST_MIXING)

    components = Components.join([[fit.components for fit in fits] for fits in early])
    by_fit = zip(*early, strict=True)
    return MixtureState(components, tuple(torch.stack(list(map(mixing, fits))) for fits in by_fit))


def _after_warmup(before: Fit, fit: Fit, enlarge: Callable[[Tensor], Tensor]) -> Fit:
    history = (*(enlarge(maps).half() for maps in before.history), *fit.history)
    return replace(fit, history=history, trace=Trace.join([before.trace, fit.trace]))


def _problem(
    model: MixtureSettings, items: list[Prepared], features: Tensor, weight: Tensor, stride: int
) -> Problem:
    neighbourhood = known = None
    if model.spatial_prior:
        neighbourhood = Convolution.over(weight, kernel_factors(model, weight, stride))
    scribbles = [item.picture.scribbles for item in items if item.picture.scribbles is not None]
    if scribbles:
        known = torch.stack([initialize.known_segments(x, items[0].counts[0]) for x in scribbles])
    return Problem(
        augmented(features.flatten(2)),
        weight=None if items[0].picture.valid is None else weight.flatten(2),
        neighbourhood=neighbourhood,
        known=known,
        floor=torch.stack([item.floor for item in items])[:, None],
        settles_dof=model.raw,
        frozen=not model.refit,
    )


def _start(
    model: MixtureSettings,
    items: list[Prepared],
    problem: Problem,
    features: Tensor,
    weight: Tensor,
    stride: int,
    seed: int,
) -> MixtureState:
    heavy_tailed, counts = model.family == "student", items[0].counts
    priors = [item.picture.prior.flatten(1) for item in items if item.picture.prior is not None]
    hinted = items[0].picture.hinted
    sizes = [count for count in counts for _ in range(1 if hinted else model.restarts)]
    mixing = tuple(weight.new_full((len(items), size, 1), 1 / size) for size in sizes)
    if priors:
        mixing = (torch.stack(priors).clamp_min(LEAST_MIXING),)
    if items[0].picture.start is not None:
        return MixtureState(initialize.earlier_components(items, heavy_tailed), mixing)
    memberships = priors
    for index, item in enumerate(() if priors else items):
        sigma = model.sigma / stride if model.spatial_prior and model.local_start else None
        points = initialize.clustering_space(item, features[index].float(), weight[index, 0], sigma)
        counted = weight[index].flatten()
        memberships.append(
            initialize.kmeans_memberships(points, counted, counts, model.restarts, seed)
            if problem.known is None
            else initialize.scribbled_memberships(points, counted, problem.known[index], seed)
        )
    return MixtureState(components_from(problem, torch.stack(memberships), heavy_tailed), mixing)
