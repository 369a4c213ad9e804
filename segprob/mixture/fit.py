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
from segprob.mixture.choose import best_count, best_restarts
from segprob.mixture.em import LEAST_MIXING, MixtureState, components_from
from segprob.mixture.grid import Grid
from segprob.mixture.iterate import Fit, Trace, iterate
from segprob.mixture.prepare import Prepared, prepare
from segprob.mixture.prior import Convolution, gaussian_kernel
from segprob.mixture.results import describe
from segprob.mixture.settings import MixtureSettings
from segprob.mixture.student_t import Components
from segprob.numerics.resample import Size, resize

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
    results: dict[int, Segmentation] = {}
    for (_, stride), indices in batches.items():
        fitted = _fit_batch(model, [items[index] for index in indices], stride, seed)
        results |= dict(zip(indices, fitted, strict=True))
    return [results[index] for index in range(len(items))]


def _warmup_stride(model: MixtureSettings, item: Prepared) -> int:
    """How far apart the warm-up's pixels are; 1 means that there is none."""
    picture = item.picture
    if not model.warmup or picture.flat or picture.hinted or model.kernel is not None:
        return 1
    limits = (
        math.sqrt(picture.area / LEAST_WARMUP_SITES),
        model.sigma / LEAST_WARMUP_SIGMA,
        min(picture.size) / LEAST_WARMUP_SIDE,
    )
    return max(1, int(min(limits)))


def _fit_batch(
    model: MixtureSettings, items: list[Prepared], stride: int, seed: int
) -> list[Segmentation]:
    """Where the grid ``chooses``, only the best K goes on after the warm-up."""
    whole = Grid.of(model, items, items[0].counts)
    if stride == 1:
        return _results(whole, whole.converge(_start(whole, seed)))
    coarse = whole.coarsened(stride, seed)
    early = iterate(coarse.problem, _start(coarse, seed), model.warmup, 0, model.history)
    if not whole.chooses:
        return _results(whole, _refined(whole, early, coarse.size))
    best = [best_restarts(whole.counts, fits) for fits in early]
    chosen = [
        best_count(model, item.picture, valid, fits)
        for item, valid, fits in zip(items, coarse.valid, best, strict=True)
    ]
    results = {}
    for count in set(chosen):
        rows = [row for row, own in enumerate(chosen) if own == count]
        grid = Grid.of(model, [items[row] for row in rows], (count,))
        begun = [[fit for fit in early[row] if len(fit.probs) == count] for row in rows]
        answers = _results(grid, _refined(grid, begun, coarse.size))
        for row, answer in zip(rows, answers, strict=True):
            others = (fit for fit in best[row] if len(fit.probs) != count)
            described = (_described(coarse, row, fit, False) for fit in others)
            results[row] = replace(answer, alternatives=tuple(described))
    return [results[row] for row in range(len(items))]


def _results(grid: Grid, fitted: list[list[Fit]]) -> list[Segmentation]:
    """The best restart of each K, with the best K as the answer and the rest as alternatives."""
    results = []
    for row, fits in enumerate(fitted):
        best = best_restarts(grid.counts, fits)
        count = best_count(grid.model, grid.items[row].picture, grid.valid[row], best)
        each = [_described(grid, row, fit, len(fit.probs) == count) for fit in best]
        results.append(replace(each.pop(grid.counts.index(count)), alternatives=tuple(each)))
    return results


def _described(grid: Grid, row: int, fit: Fit, is_answer: bool) -> Segmentation:
    return describe(grid.model, grid.items[row], fit, grid.size, grid.valid[row], is_answer)


def _refined(grid: Grid, early: list[list[Fit]], early_size: Size) -> list[list[Fit]]:
    """The warm-up's fits go on at full size: with enlarged maps, or else with their shares."""
    model, device = grid.model, grid.features.device

    def enlarge(maps: Tensor) -> Tensor:
        return resize(maps.float().unflatten(1, early_size), grid.size).flatten(1)

    def mixing(fits: list[Fit]) -> Tensor:
        if model.spatial_prior:
            return enlarge(torch.cat([fit.probs for fit in fits]).to(device))
        return torch.cat([fit.trace.shares[-1, :, None] for fit in fits])

    joined = Components.join([[fit.components for fit in fits] for fits in early])
    components = joined.leading(grid.features.shape[1])
    begun = torch.stack(list(map(mixing, early))).to(grid.weight).clamp_min_(LEAST_MIXING)
    late = grid.converge(MixtureState(components.map(lambda x: x.to(device)), begun, grid.layout))
    if not model.history:
        return late
    return [
        [_after_warmup(before, fit, enlarge) for before, fit in zip(*fits, strict=True)]
        for fits in zip(early, late, strict=True)
    ]


def _after_warmup(before: Fit, fit: Fit, enlarge: Callable[[Tensor], Tensor]) -> Fit:
    history = (*(enlarge(maps).half() for maps in before.history), *fit.history)
    return replace(fit, history=history, trace=Trace.join([before.trace, fit.trace]))


def _start(grid: Grid, seed: int) -> MixtureState:
    items, layout, heavy_tailed = grid.items, grid.layout, grid.model.family == "student"
    priors = [item.picture.prior.flatten(1) for item in items if item.picture.prior is not None]
    even = [[1 / size] for size in layout.sizes for _ in range(size)]
    mixing = torch.stack(priors) if priors else torch.tensor([even] * len(items))
    mixing = mixing.to(grid.weight).clamp_min(LEAST_MIXING)
    if items[0].picture.start is not None:
        components = initialize.earlier_components(items, heavy_tailed)
        return MixtureState(components.map(lambda x: x.to(layout.device)), mixing, layout)
    memberships = torch.stack(priors) if priors else _clustered(grid, seed)
    return MixtureState(components_from(grid.problem, memberships, heavy_tailed), mixing, layout)


def _clustered(grid: Grid, seed: int) -> Tensor:
    """(B, C, N) memberships by k-means, or by the scribbles."""
    model, weight, local = grid.model, grid.weight.flatten(2), None
    if model.spatial_prior and model.local_start:
        kernel = gaussian_kernel(model.sigma / grid.stride, grid.size, weight)
        local = Convolution.over(grid.weight, kernel)
    points = initialize.clustering_space(
        grid.items, grid.features.flatten(2).float(), local, weight
    )
    if grid.problem.known is None:
        return initialize.kmeans_memberships(
            points, weight[:, 0], grid.counts, model.restarts, seed
        )
    each = zip(points, weight[:, 0], grid.problem.known, strict=True)
    return torch.stack([initialize.scribbled_memberships(*own, seed) for own in each])
