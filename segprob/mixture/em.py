"""One batched EM step for all four models of the paper's Table 1.

B images share a batch. Each has F fits, such as K = 2…9, whose C = ΣK components lie along one
axis and so share the matrix products. Sites are pixels here, and regions in the guided model.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from segprob.mixture.prior import Neighbourhood, local_moments, update_mixing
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
CPU_CHUNK_VALUES, DEVICE_CHUNK_VALUES = 700_000, 1 << 25
# A chunk's moments are one float32 sum, which more sites than this would round too coarsely.
LEAST_CHUNK_SITES, MOST_CPU_CHUNK_SITES, MOST_DEVICE_CHUNK_SITES = 1024, 32_768, 1 << 18


def augmented(features: Tensor) -> Quadratics:
    """x̃ = (1, x) for (B, D, N) features, so that means and constants are part of each form."""
    return quadratics_of(torch.cat([torch.ones_like(features[:, :1]), features], 1))


@dataclass(frozen=True)
class Problem:
    """What stays fixed while a batch is fitted.

    weight: (B, 1, N), how much each site counts; None when all count alike.
    neighbourhood: the prior's G; None for one set of mixing weights an image.
    known: (B, K, N) one-hot where the user gave the segment, and 0 elsewhere.
    floor: the ridge on every Σ; a number, or (B, 1, D) for each image and feature.
    settles_dof: whether ν takes long steps, and must have converged before a fit has.
    frozen: whether the components are kept as they are.
    """

    quadratics: Quadratics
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
            weight=None if self.weight is None else self.weight[images],
            neighbourhood=self.neighbourhood and self.neighbourhood.select(images),
            known=None if self.known is None else self.known[images],
            floor=self.floor[images] if isinstance(self.floor, Tensor) else self.floor,
        )

    def chunks(self, components: int) -> list[slice]:
        """Runs of sites whose working arrays fit a CPU's cache, or a GPU's memory."""
        table = self.quadratics.table
        budget = CPU_CHUNK_VALUES if table.is_cpu else DEVICE_CHUNK_VALUES
        step = max(LEAST_CHUNK_SITES, budget // (components * self.quadratics.width))
        step = min(step, MOST_CPU_CHUNK_SITES if table.is_cpu else MOST_DEVICE_CHUNK_SITES)
        return [slice(start, start + step) for start in range(0, table.shape[2], step)]


@dataclass(frozen=True)
class MixtureState:
    """mixing: p for each fit, (B, K, N), or (B, K, 1) without the prior.

    resp: τ for each fit, (B, K, N), from the step that led here.
    shares: (B, C), the mean of that τ over sites.
    log_likelihood: (B, F), the mean over sites before that step.
    """

    components: Components
    mixing: tuple[Tensor, ...]
    resp: tuple[Tensor, ...] = ()
    shares: Tensor | None = None
    log_likelihood: Tensor | None = None

    @property
    def sizes(self) -> list[int]:
        return [mixing.shape[1] for mixing in self.mixing]

    def components_of(self, fit: int) -> slice:
        """One fit's place along the axis of components."""
        return slice(sum(self.sizes[:fit]), sum(self.sizes[: fit + 1]))

    def select_fits(self, fits: Sequence[int]) -> "MixtureState":
        places = [self.components_of(fit) for fit in fits]
        components = self.components.map(lambda x: torch.cat([x[:, own] for own in places], 1))
        return MixtureState(components, tuple(self.mixing[fit] for fit in fits))

    def select_images(self, images: Tensor) -> "MixtureState":
        components = self.components.map(lambda values: values[images])
        return MixtureState(components, tuple(mixing[images] for mixing in self.mixing))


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
    def of(cls, components: Components, quadratics: Quadratics) -> "Density":
        forms, dof = mahalanobis_forms(components), components.dof
        offset = log_normaliser(components)
        slope = torch.full_like(offset, -0.5)
        if dof is not None:
            forms = forms / dof[..., None, None]
            forms[..., 0, 0] += 1
            slope = slope * (dof + components.mean.shape[-1])
        offset, slope = ((BITS * x).to(quadratics.table)[..., None] for x in (offset, slope))
        return cls(quadratics.prepare(forms), offset, slope, dof is not None)

    def at(self, quadratics: Quadratics, sites: slice) -> tuple[Tensor, Tensor, Tensor | None]:
        """log₂ f, the form, and for Student-t the form's log, each (B, C, n)."""
        form = quadratics.evaluate(self.forms, sites)
        if not self.heavy_tailed:
            return (form * self.slope).add_(self.offset), form, None
        log_form = form.clamp_min_(1).log()
        return (log_form * self.slope).add_(self.offset), form, log_form


def posterior(log_density: Tensor, mixing: list[Tensor]) -> tuple[Tensor, Tensor]:
    """τ (Eq. 4), written over (B, C, n) log₂ densities, and each fit's log₂ evidence (B, F, n)."""
    sizes = [p.shape[1] for p in mixing]
    blocks = [log_density.narrow(1, sum(sizes[:fit]), size) for fit, size in enumerate(sizes)]
    peaks = [block.amax(1, keepdim=True) for block in blocks]
    for block, peak in zip(blocks, peaks, strict=True):
        block.sub_(peak)
    log_density.clamp_min_(LEAST_EXPONENT).exp2_()
    totals = [block.mul_(p).sum(1, keepdim=True) for block, p in zip(blocks, mixing, strict=True)]
    for block, total in zip(blocks, totals, strict=True):
        block.div_(total)
    return log_density, torch.cat(totals, 1).log2_().add_(torch.cat(peaks, 1))


def em_step(problem: Problem, state: MixtureState, keep_resp: bool = False) -> MixtureState:
    """Update τ, then α and p. Shapes are fixed and nothing waits on the device."""
    sums, resp = _expect(problem, state, keep_resp or problem.neighbourhood is not None)
    total = sums.mass[:, state.components_of(0)].sum(1, keepdim=True)
    shares = sums.mass / total
    components = state.components if problem.frozen else _maximise(problem, state.components, sums)
    if problem.neighbourhood is None:
        mixing = list(shares.to(state.mixing[0])[..., None].split(state.sizes, 1))
    else:
        present = None if problem.weight is None else problem.weight.sign()
        mixing = [update_mixing(r, *local_moments(r, problem.neighbourhood, present)) for r in resp]
    mixing = [_with_known(p.clamp_min_(LEAST_MIXING), problem.known) for p in mixing]
    return MixtureState(components, tuple(mixing), resp, shares, sums.evidence / (BITS * total))


def _expect(
    problem: Problem, state: MixtureState, keep_resp: bool
) -> tuple[Sums, tuple[Tensor, ...]]:
    """The E step, a chunk of sites at a time: the sums in float64, and each fit's τ if asked."""
    quadratics, table, sizes = problem.quadratics, problem.quadratics.table, state.sizes
    density = Density.of(state.components, quadratics)
    mixing = [_with_known(p, problem.known) for p in state.mixing]
    kept = tuple(mixing[0].new_empty(len(table), k, table.shape[2]) for k in sizes if keep_resp)
    chunks = []
    for sites in problem.chunks(sum(sizes)):
        log_density, form, log_form = density.at(quadratics, sites)
        local_mixing = [p[..., sites] if p.shape[2] > 1 else p for p in mixing]
        resp, evidence = posterior(log_density, local_mixing)
        for whole, part in zip(kept, resp.split(sizes, 1), strict=False):
            whole[..., sites] = part
        if problem.weight is not None:
            resp.mul_(problem.weight[..., sites])
            evidence.mul_(problem.weight[..., sites])
        count = resp.sum(2)
        if log_form is None:
            log_form_sum, weights = torch.zeros_like(count), resp
        else:
            log_form_sum, weights = log_form.mul_(resp).sum(2), resp.div_(form)
        moments = quadratics.accumulate(weights, sites)
        chunks.append(Sums(moments, count, log_form_sum, evidence.sum(2)))
    return Sums(*(torch.stack(parts).double().sum(0) for parts in zip(*chunks, strict=True))), kept


def _with_known(mixing: Tensor, known: Tensor | None) -> Tensor:
    return mixing if known is None else torch.where(known.any(1, keepdim=True), known, mixing)


def _maximise(problem: Problem, before: Components, sums: Sums) -> Components:
    """The M step for α. The paper's ω is (ν+D)/ν over u, and the sums lack that factor."""
    moments, dof = problem.quadratics.unpack(sums.moments), before.dof
    if dof is not None:
        dimensions = before.mean.shape[-1]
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
    sums = [quadratics.accumulate(resp[..., s], s) for s in problem.chunks(resp.shape[1])]
    moments = quadratics.unpack(torch.stack(sums).double().sum(0))
    count = moments[..., 0, 0]
    dof = torch.full_like(count, FIRST_DOF) if heavy_tailed else None
    return _components(problem, moments, count, dof)
