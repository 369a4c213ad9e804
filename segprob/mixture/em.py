"""One batched EM step for all four models of the paper's Table 1.

B images share a batch. Each has F fits, such as K = 2…9, whose C = ΣK components lie along one
axis and so share the matrix products. Sites are pixels here, and regions in the guided model.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from segprob.mixture.prior import Neighbourhood, local_moments, update_mixing
from segprob.mixture.student_t import (
    FIRST_DOF,
    TINY,
    Components,
    dof_target,
    factorise,
    log_normaliser,
    mahalanobis_forms,
    solve_dof,
    update_moments,
)
from segprob.quadratics import Quadratics, quadratics_of

# exp2 is several times faster than exp on some CPUs, so densities are held in base 2.
BITS = 1 / math.log(2)
# Floors on density ratios and on p keep every product clear of denormals, which are slow.
LEAST_EXPONENT = -60.0
LEAST_MIXING = 1e-12
CPU_CHUNK_VALUES = 700_000
DEVICE_CHUNK_VALUES = 1 << 29


def augmented(features: Tensor) -> Quadratics:
    """x̃ = (1, x) for (B, D, N) features, so that means and constants are part of each form."""
    return quadratics_of(torch.cat([torch.ones_like(features[:, :1]), features], 1))


@dataclass(frozen=True)
class Problem:
    """What stays fixed while a batch is fitted.

    weight: (B, 1, N), how much each site counts; None when all count alike.
    neighbourhood: the prior's G; None for one set of mixing weights an image.
    known: (B, K, N) one-hot where the user gave the segment, and 0 elsewhere.
    floor: the ridge on every Σ.
    frozen: whether the components are kept as they are.
    """

    quadratics: Quadratics
    weight: Tensor | None = None
    neighbourhood: Neighbourhood | None = None
    known: Tensor | None = None
    floor: float = 1e-4
    frozen: bool = False

    def select(self, images: Tensor) -> "Problem":
        return replace(
            self,
            quadratics=self.quadratics.select(images),
            weight=None if self.weight is None else self.weight[images],
            neighbourhood=self.neighbourhood and self.neighbourhood.select(images),
            known=None if self.known is None else self.known[images],
        )

    def chunks(self, components: int) -> list[slice]:
        """Runs of sites whose working arrays fit a CPU's cache, or a GPU's memory."""
        table = self.quadratics.table
        budget = CPU_CHUNK_VALUES if table.is_cpu else DEVICE_CHUNK_VALUES // len(table)
        step = max(1024, budget // (components * self.quadratics.width))
        step = min(step, 32_768) if table.is_cpu else step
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

    def at(self, quadratics: Quadratics, sites: slice) -> tuple[Tensor, Tensor, Tensor]:
        """log₂ f, the form and g of it, each (B, C, n)."""
        form = quadratics.evaluate(self.forms, sites)
        energy = form.clamp_min_(1).log() if self.heavy_tailed else form
        return (energy * self.slope).add_(self.offset), form, energy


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
    quadratics, weight, sizes = problem.quadratics, problem.weight, state.sizes
    density = Density.of(state.components, quadratics)
    keep_resp = keep_resp or problem.neighbourhood is not None
    table, mixing = quadratics.table, [_with_known(p, problem.known) for p in state.mixing]
    kept = [table.new_empty(len(table), k, table.shape[2]) for k in sizes] if keep_resp else []
    sums = []
    for sites in problem.chunks(sum(sizes)):
        log_density, form, energy = density.at(quadratics, sites)
        resp, evidence = posterior(
            log_density, [p[..., sites] if p.shape[2] > 1 else p for p in mixing]
        )
        for whole, part in zip(kept, resp.split(sizes, 1), strict=False):
            whole[..., sites] = part
        if weight is not None:
            resp, evidence = resp.mul_(weight[..., sites]), evidence.mul_(weight[..., sites])
        count = resp.sum(2)
        log_form = energy.mul_(resp).sum(2) if density.heavy_tailed else count
        moments = quadratics.accumulate(resp.div_(form) if density.heavy_tailed else resp, sites)
        sums.append((moments, count, log_form, evidence.sum(2)))
    moments, count, log_form, evidence = (
        torch.stack(x).double().sum(0) for x in zip(*sums, strict=True)
    )
    total = count[:, : sizes[0]].sum(1, keepdim=True)
    components = state.components
    if not problem.frozen:
        components = _maximise(problem, components.dof, quadratics.unpack(moments), count, log_form)
    if problem.neighbourhood is None:
        mixing = list((count / total).to(table)[..., None].split(sizes, 1))
    else:
        present = None if weight is None else weight.sign()
        mixing = [update_mixing(r, *local_moments(r, problem.neighbourhood, present)) for r in kept]
    mixing = [_with_known(p.clamp_min_(LEAST_MIXING), problem.known) for p in mixing]
    return MixtureState(
        components, tuple(mixing), tuple(kept), count / total, evidence / (BITS * total)
    )


def _with_known(mixing: Tensor, known: Tensor | None) -> Tensor:
    return mixing if known is None else torch.where(known.any(1, keepdim=True), known, mixing)


def _maximise(
    problem: Problem, dof: Tensor | None, moments: Tensor, count: Tensor, log_form: Tensor | None
) -> Components:
    """α from the sums over sites. ω is (ν+D)/ν over the form, and the sums lack that factor."""
    if dof is not None and log_form is not None:
        dimensions = moments.shape[-1] - 1
        factor, mass = (dof + dimensions) / dof, count.clamp_min(TINY)
        moments = moments * factor[..., None, None]
        mean_log_weight, mean_weight = factor.log() - log_form / mass, moments[..., 0, 0] / mass
        dof = solve_dof(dof_target(dof, dimensions, mean_log_weight, mean_weight))
    eps = torch.finfo(problem.quadratics.table.dtype).eps
    mean, scale = update_moments(moments, count, problem.floor, eps)
    return Components(mean, factorise(scale, problem.floor), dof)


def components_from(problem: Problem, resp: Tensor, heavy_tailed: bool) -> Components:
    """Starting components: the Gaussian moments of (B, C, N) memberships."""
    quadratics = problem.quadratics
    resp = resp + LEAST_MIXING
    resp = resp if problem.weight is None else resp * problem.weight
    sums = [quadratics.accumulate(resp[..., s], s) for s in problem.chunks(resp.shape[1])]
    moments = quadratics.unpack(torch.stack(sums).double().sum(0))
    count = moments[..., 0, 0]
    dof = torch.full_like(count, FIRST_DOF) if heavy_tailed else None
    return _maximise(problem, dof, moments, count, None)
