"""One batched EM step for all four models of the paper's Table 1.

B images share a batch. Each has F fits, such as K = 2…9, whose C = ΣK components lie along one
axis and so share the matrix products. Sites are pixels here, and regions in the guided model.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from segprob.mixture.layout import Layout
from segprob.mixture.prior import Neighbourhood, update_mixing
from segprob.mixture.student_t import (
    FIRST_DOF,
    TINY,
    Components,
    dof_target,
    factorise,
    lengthen_dof_step,
    log_normaliser,
    mahalanobis_forms,
    solve_dof,
    update_moments,
)
from segprob.numerics.quadratics import Quadratics, quadratics_of

# exp2 is several times faster than exp on some CPUs, so densities are held in base 2.
BITS = 1 / math.log(2)
# Floors on density ratios and on p keep every product clear of denormals, which are slow.
LEAST_EXPONENT = -60.0
LEAST_MIXING = 1e-12
# A chunk's working values: for a batch on a CPU, and for each image elsewhere.
CPU_CHUNK_VALUES, DEVICE_CHUNK_VALUES = 700_000, 1 << 23
# A chunk's moments are one float32 sum, which more sites than this would round too coarsely.
LEAST_CHUNK_SITES, MOST_CPU_CHUNK_SITES, MOST_DEVICE_CHUNK_SITES = 1024, 32_768, 1 << 18


def augmented(features: Tensor, components: int = 1) -> Quadratics:
    """x̃ = (1, x) for (B, D, N) features, so that means and constants are part of each form."""
    return quadratics_of(torch.cat([torch.ones_like(features[:, :1]), features], 1), components)


@dataclass(frozen=True)
class Problem:
    """What stays fixed while a batch is fitted.

    dimensions: each image's D. As (B, 1), it allows further features that are 0 with a floor of 1.
    weight: (B, 1, N), how much each site counts; None when all count alike.
    neighbourhood: the prior's G; None for one set of mixing weights an image.
    known: (B, K, N) one-hot where the user gave the segment, and 0 elsewhere.
    floor: the ridge on every Σ; a number, or (B, 1, D) for each image and feature.
    settles_dof: whether ν takes long steps, and must have converged before a fit has.
    frozen: whether the components are kept as they are.
    """

    quadratics: Quadratics
    dimensions: Tensor | int
    weight: Tensor | None = None
    neighbourhood: Neighbourhood | None = None
    known: Tensor | None = None
    floor: Tensor | float = 1e-4
    settles_dof: bool = False
    frozen: bool = False

    def select(self, images: Tensor) -> "Problem":
        return replace(
            self,
            quadratics=self.quadratics.select(images),
            dimensions=_rows(self.dimensions, images),
            weight=_rows(self.weight, images),
            neighbourhood=self.neighbourhood and self.neighbourhood.select(images),
            known=_rows(self.known, images),
            floor=_rows(self.floor, images),
        )

    def chunks(self, components: int) -> list[slice]:
        """Runs of sites whose working arrays fit a CPU's cache, or a GPU's memory."""
        table = self.quadratics.table
        budget = CPU_CHUNK_VALUES if table.is_cpu else DEVICE_CHUNK_VALUES
        step = max(LEAST_CHUNK_SITES, budget // self.quadratics.working_values(components))
        step = min(step, MOST_CPU_CHUNK_SITES if table.is_cpu else MOST_DEVICE_CHUNK_SITES)
        return [slice(start, start + step) for start in range(0, table.shape[2], step)]


def _rows(values: Any, images: Tensor) -> Any:
    return values[images] if isinstance(values, Tensor) else values


@dataclass(frozen=True)
class MixtureState:
    """mixing: p, (B, C, N), or (B, C, 1) without the prior.

    resp: τ, (B, C, N), from the step that led here, if it was kept.
    shares: (B, C), the mean of that τ over sites.
    log_likelihood: (B, F), the mean over sites before that step.
    """

    components: Components
    mixing: Tensor
    layout: Layout
    resp: Tensor | None = None
    shares: Tensor | None = None
    log_likelihood: Tensor | None = None

    @classmethod
    def single(cls, components: Components, mixing: Tensor) -> "MixtureState":
        """Of one fit an image."""
        return cls(components, mixing, Layout((mixing.shape[1],), mixing.device))

    def select_fits(self, fits: Sequence[int]) -> "MixtureState":
        def selected(values: Tensor) -> Tensor:
            return torch.cat([values[:, self.layout.components_of(fit)] for fit in fits], 1)

        layout = replace(self.layout, sizes=tuple(self.layout.sizes[fit] for fit in fits))
        return MixtureState(self.components.map(selected), selected(self.mixing), layout)

    def select_images(self, images: Tensor) -> "MixtureState":
        components = self.components.map(lambda values: values[images])
        return MixtureState(components, self.mixing[images], self.layout)


class Sums(NamedTuple):
    """What the M step needs of the sites, for (B, C) components. u is 1 + d²/ν.

    moments: Σ τ x̃x̃ᵀ/u in the layout of ``Quadratics.accumulate``; without u for Gaussians.
    mass: Σ τ. log_form: Σ τ log u, and 0 for Gaussians. evidence: (B, F), Σ log₂ p(x).
    """

    moments: Tensor
    mass: Tensor
    log_form: Tensor
    evidence: Tensor


@dataclass(frozen=True)
class Density:
    """log₂ f = offset + slope · g(x̃ᵀ A x̃), with offset and slope (B, C, 1).

    For Student-t, the form is 1 + d²/ν and g is log; for a Gaussian, d² and the identity.
    """

    forms: Tensor
    offset: Tensor
    slope: Tensor
    heavy_tailed: bool

    @classmethod
    def of(cls, components: Components, problem: Problem) -> "Density":
        forms, dof = mahalanobis_forms(components), components.dof
        offset, quadratics = log_normaliser(components, problem.dimensions), problem.quadratics
        if dof is None:
            slope = torch.full_like(offset, -BITS / 2)
        else:
            forms = forms / dof[..., None, None]
            forms[..., 0, 0].add_(1)
            slope = -BITS / 2 * (dof + problem.dimensions)
        offset, slope = (x.to(quadratics.table)[..., None] for x in (BITS * offset, slope))
        return cls(quadratics.prepare(forms), offset, slope, dof is not None)

    def at(self, points: Quadratics) -> tuple[Tensor, Tensor, Tensor | None]:
        """log₂ f, the form, and for Student-t the form's log, each (B, C, n), for a chunk."""
        form = points.evaluate(self.forms)
        if not self.heavy_tailed:
            return (form * self.slope).add_(self.offset), form, None
        log_form = form.clamp_min_(1).log()
        return (log_form * self.slope).add_(self.offset), form, log_form


def posterior(log_density: Tensor, mixing: Tensor, layout: Layout) -> tuple[Tensor, Tensor]:
    """τ (Eq. 4), written over (B, C, n) log₂ densities, and each fit's log₂ evidence (B, F, n)."""
    blocks = [(log_density[:, own], fits) for own, fits in layout.runs]
    peaks = [fits.max(block) for block, fits in blocks]
    for (block, fits), peak in zip(blocks, peaks, strict=True):
        block.sub_(fits.spread(peak))
    log_density.clamp_min_(LEAST_EXPONENT).exp2_().mul_(mixing)
    totals = [fits.sum(block) for block, fits in blocks]
    for (block, fits), total in zip(blocks, totals, strict=True):
        block.div_(fits.spread(total))
    return log_density, torch.cat(totals, 1).log2_().add_(torch.cat(peaks, 1))


def em_step(problem: Problem, state: MixtureState, keep_resp: bool = False) -> MixtureState:
    """Update τ, then α and p. Shapes are fixed and nothing waits on the device.

    The new maps are written over those of ``state``, which saves allocating them afresh.
    """
    sums, resp = _expect(problem, state, keep_resp or problem.neighbourhood is not None)
    total = sums.mass[:, state.layout.components_of(0)].sum(1, keepdim=True)
    shares = sums.mass / total
    components = state.components if problem.frozen else _maximise(problem, state.components, sums)
    if problem.neighbourhood is None or resp is None:
        mixing = shares.to(state.mixing, copy=True)[..., None]
    else:
        mixing = state.mixing if state.mixing.shape == resp.shape else torch.empty_like(resp)
        update_mixing(mixing, resp, problem.neighbourhood, state.layout, problem.weight)
    mixing = _with_known(mixing.clamp_min_(LEAST_MIXING), problem.known)
    log_likelihood = sums.evidence / (BITS * total)
    return MixtureState(components, mixing, state.layout, resp, shares, log_likelihood)


def _expect(problem: Problem, state: MixtureState, keep_resp: bool) -> tuple[Sums, Tensor | None]:
    """The E step, a chunk of sites at a time: the sums in float64, and τ if asked."""
    density = Density.of(state.components, problem)
    mixing = _with_known(state.mixing, problem.known)
    mixing = mixing.expand(-1, -1, problem.quadratics.table.shape[2])
    kept = None
    if keep_resp:
        kept = mixing.new_empty(mixing.shape) if state.resp is None else state.resp

    def sums_over(sites: slice) -> Sums:
        points = problem.quadratics.chunk(sites)
        log_density, form, log_form = density.at(points)
        resp, evidence = posterior(log_density, mixing[..., sites], state.layout)
        if kept is not None:
            kept[..., sites] = resp
        if problem.weight is not None:
            resp.mul_(problem.weight[..., sites])
            evidence.mul_(problem.weight[..., sites])
        count = resp.sum(2)
        if log_form is None:
            log_form_sum, weights = torch.zeros_like(count), resp
        else:
            log_form_sum, weights = log_form.mul_(resp).sum(2), resp.div_(form)
        return Sums(points.accumulate(weights), count, log_form_sum, evidence.sum(2))

    return Sums(*_added(map(sums_over, problem.chunks(mixing.shape[1])))), kept


def _added(chunks: Iterator[Sequence[Tensor]]) -> list[Tensor]:
    """Each of the chunks' sums, added up in float64."""
    totals = [part.double() for part in next(chunks)]
    for chunk in chunks:
        for total, part in zip(totals, chunk, strict=True):
            total.add_(part)
    return totals


def _with_known(mixing: Tensor, known: Tensor | None) -> Tensor:
    return mixing if known is None else torch.where(known.any(1, keepdim=True), known, mixing)


def _maximise(problem: Problem, before: Components, sums: Sums) -> Components:
    """The M step for α. The paper's ω is (ν+D)/ν over u, and the sums lack that factor."""
    moments, dof = problem.quadratics.unpack(sums.moments), before.dof
    if dof is not None:
        dimensions = problem.dimensions
        factor, count = (dof + dimensions) / dof, sums.mass.clamp_min(TINY)
        moments = moments * factor[..., None, None]
        mean_log_weight = factor.log() - sums.log_form / count
        target = dof_target(dof, dimensions, mean_log_weight, moments[..., 0, 0] / count)
        dof = solve_dof(
            lengthen_dof_step(target, dof, dimensions) if problem.settles_dof else target
        )
    return _components(problem, moments, sums.mass, dof)


def _components(problem: Problem, moments: Tensor, count: Tensor, dof: Tensor | None) -> Components:
    eps = torch.finfo(problem.quadratics.table.dtype).eps
    mean, scale = update_moments(moments, count, problem.floor, eps)
    return Components(mean, factorise(scale, problem.floor), dof)


def components_from(problem: Problem, resp: Tensor, heavy_tailed: bool) -> Components:
    """Starting components: the Gaussian moments of (B, C, N) memberships."""
    quadratics = problem.quadratics
    resp = resp.to(quadratics.table) + LEAST_MIXING
    resp = resp if problem.weight is None else resp * problem.weight
    chunks = problem.chunks(resp.shape[1])
    (sums,) = _added([quadratics.chunk(sites).accumulate(resp[..., sites])] for sites in chunks)
    moments = quadratics.unpack(sums)
    count = moments[..., 0, 0]
    dof = torch.full_like(count, FIRST_DOF) if heavy_tailed else None
    return _components(problem, moments, count, dof)
