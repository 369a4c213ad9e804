"""Expectation propagation for the evidence of single layers, many at once.

Every layer is solved under one reference threshold δ = m₀ + s₀ e, so its solution does not
depend on its depth. With θ = (v, e) ~ N(0, I), site n contributes Φ(y_n (b_n·θ + c_n)), where
y is +1 in the layer, −1 behind it, and 0 in front of it.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from segprob.layered.prior import LayerPrior, threshold_log_density
from segprob.quadratics import Quadratics, quadratics_of

REFERENCE_MEAN, REFERENCE_DEVIATION = -0.5, 1.5
# Undamped parallel updates oscillate. A row that fails with the first step restarts at the second.
DAMPING = (0.6, 0.3)
MOST_SWEEPS = 40
TOLERANCE = 0.02
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(24)
EVERY_SITE = slice(None)


@dataclass(frozen=True)
class Factors:
    """directions: (S, R+1), the b. offsets: (S,), the c."""

    directions: Tensor
    offsets: Tensor
    quadratics: Quadratics

    @classmethod
    def of(cls, prior: LayerPrior) -> "Factors":
        deviation = prior.noise.sqrt()[:, None]
        slope = torch.full_like(deviation, REFERENCE_DEVIATION)
        directions = torch.cat([-prior.loadings, slope], 1) / deviation
        quadratics = quadratics_of(directions.T[None].contiguous(), most_lifted=257)
        return cls(directions, REFERENCE_MEAN / deviation[:, 0], quadratics)


@dataclass(frozen=True)
class Sweep:
    """M layers after one update.

    sites: (M, 2, S), the precisions τ and shifts ν of the Gaussian sites.
    margins: (M, S), t such that Φ(t) is the chance, given the others, that a site is in the layer.
    summary: (M, 4), log Z_ref before the update, the posterior mean and deviation of e, and
        the largest mismatch of a mean in posterior deviations.
    """

    sites: Tensor
    margins: Tensor
    summary: Tensor


def sweep(factors: Factors, signs: Tensor, sites: Tensor, damping: float) -> Sweep:
    """Update every site of (M, S) ``signs`` in parallel. Nothing waits on the device."""
    quadratics, directions, active = factors.quadratics, factors.directions, signs.abs()
    precision, shift = sites.unbind(1)
    identity = torch.eye(directions.shape[1], dtype=signs.dtype, device=signs.device)
    total = quadratics.unpack(quadratics.accumulate(precision[None], EVERY_SITE))[0] + identity
    tril = torch.linalg.cholesky_ex(total).L
    inverse = torch.linalg.solve_triangular(tril, identity.expand_as(tril), upper=False)
    whitened = (inverse * (shift @ directions)[:, None]).sum(2)
    mean = (inverse * whitened[..., None]).sum(1) @ directions.T
    forms = quadratics.prepare((inverse.mT @ inverse)[None])
    variance = quadratics.evaluate(forms, EVERY_SITE)[0].clamp_min_(1e-9)

    remaining = (1 - precision * variance).clamp_min_(1e-6)
    cavity_variance, cavity_mean = variance / remaining, (mean - shift * variance) / remaining
    narrowing = (1 + cavity_variance).rsqrt_()
    margins = (cavity_mean + factors.offsets) * narrowing
    log_tilt, hazard = log_cdf_and_hazard(signs * margins)
    slope = signs * hazard * narrowing
    curvature = (hazard * (hazard + signs * margins)).clamp_(0, 1) * narrowing**2 * active
    target = torch.stack([curvature, slope + cavity_mean * curvature], 1)
    target = target / (1 - curvature * cavity_variance).clamp_min_(1e-6)[:, None]

    quadratic = precision * mean**2 - 2 * mean * shift + shift**2 * variance
    corrections = (log_tilt + (quadratic / remaining - remaining.log()) / 2) * active
    diagonal = tril.diagonal(dim1=1, dim2=2)
    evidence = whitened.square().sum(1) / 2 - diagonal.log().sum(1) + corrections.sum(1)
    mismatch = ((cavity_mean + cavity_variance * slope - mean).abs_() * variance.rsqrt()).amax(1)
    summary = [evidence, whitened[:, -1] / diagonal[:, -1], 1 / diagonal[:, -1], mismatch]
    return Sweep(torch.lerp(sites, target, damping), margins, torch.stack(summary, 1))


def log_cdf_and_hazard(x: Tensor) -> tuple[Tensor, Tensor]:
    """log Φ(x) and φ(x)/Φ(x), through the vectorised erfc and a series for the far left tail.

    Past x = 6 both are nil in effect, and smaller values would turn into slow denormals.
    """
    near, far = x.clamp(-10, 6), x.clamp_max(-10)
    cdf = torch.erfc(near * -math.sqrt(0.5)) / 2
    hazard = torch.exp(-(near**2) / 2) / (math.sqrt(2 * math.pi) * cdf)
    beyond = (2 / far**2 - 1) / far - far
    log_beyond = -(far**2) / 2 - (math.sqrt(2 * math.pi) * beyond).log()
    return torch.where(x < -10, log_beyond, cdf.log()), torch.where(x < -10, beyond, hazard)


def solve(factors: Factors, signs: Tensor, sites: Tensor, tolerance: float = TOLERANCE) -> Sweep:
    """Sweep from ``sites`` until each row settles; settled rows leave the batch."""
    result = Sweep(torch.zeros_like(sites), torch.zeros_like(signs), signs.new_zeros(len(signs), 4))
    rows = torch.arange(len(signs), device=signs.device)
    for damping in DAMPING:
        before = torch.full_like(rows, torch.inf, dtype=signs.dtype)
        for _ in range(round(MOST_SWEEPS * DAMPING[0] / damping)):
            step = sweep(factors, signs[rows], sites, damping)
            result.sites[rows], result.margins[rows] = step.sites, step.margins
            result.summary[rows] = step.summary
            evidence, mismatch = step.summary[:, 0], step.summary[:, 3]
            settled = ((evidence - before).abs() < tolerance) & (mismatch < 20 * tolerance)
            moving = (~settled).nonzero()[:, 0]
            if not len(moving):
                return result
            rows, sites, before = rows[moving], step.sites[moving], evidence[moving]
        sites = torch.zeros_like(sites)
    return result


def layer_log_evidence(summary: np.ndarray, prior: LayerPrior) -> np.ndarray:
    """(K,) log Z_k for layers front to back, from their (K, 4) summaries.

    Gauss-Hermite quadrature over e's posterior swaps the reference threshold for depth k's.
    """
    points = summary[:, 1:2] + summary[:, 2:3] * NODES
    depth, threshold = np.arange(1, len(summary) + 1), REFERENCE_MEAN + REFERENCE_DEVIATION * points
    density = threshold_log_density(threshold, depth[:, None], prior.discount, prior.concentration)
    ratio = density + points**2 / 2 + np.log(REFERENCE_DEVIATION * NODE_WEIGHTS)
    return summary[:, 0] + np.logaddexp.reduce(ratio, axis=1)
