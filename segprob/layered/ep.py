"""Expectation propagation for the evidence of single layers, many at once.

Every layer is solved under one reference threshold δ = m₀ + s₀ e, so its solution does not
depend on its depth. With θ = (v, e) ~ N(0, I), site n contributes the factor Φ(y_n (f_n + c_n)),
where f_n = b_n·θ, and y is +1 in the layer, −1 behind it, and 0 in front of it.

A site is always a superpixel. The Gaussian that EP puts in place of its factor is its message.
M layers of S sites are solved together.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from segprob.layered.prior import LayerPrior, threshold_log_density
from segprob.numerics.quadratics import Quadratics, quadratics_of

REFERENCE_MEAN, REFERENCE_DEVIATION = -0.5, 1.5
# Undamped parallel updates oscillate. A layer that fails with the first restarts with the second.
ATTEMPTS = ((0.6, 40), (0.3, 80))
# A layer has settled when log Z moves by less than this, and means by this many times more.
TOLERANCE, MISMATCH_PER_TOLERANCE = 0.02, 20
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(24)
EVERY_SITE = slice(None)
MOST_RANK = 256


@dataclass(frozen=True)
class Factors:
    """directions: (S, R+1), the b. offsets: (S,), the c."""

    directions: Tensor
    offsets: Tensor
    quadratics: Quadratics

    @classmethod
    def of(cls, prior: LayerPrior) -> "Factors":
        deviation = prior.noise.sqrt()
        slope = torch.full_like(deviation, REFERENCE_DEVIATION)
        directions = torch.column_stack([-prior.loadings, slope]) / deviation[:, None]
        quadratics = quadratics_of(directions.T[None].contiguous(), most_lifted=MOST_RANK + 1)
        return cls(directions, REFERENCE_MEAN / deviation, quadratics)


class Messages(NamedTuple):
    """Each site's exp(−precision f²/2 + shift f), as (M, S): EP's τ̃ and ν̃."""

    precision: Tensor
    shift: Tensor

    @classmethod
    def blank(cls, signs: Tensor) -> "Messages":
        return cls(torch.zeros_like(signs), torch.zeros_like(signs))


class Evidence(NamedTuple):
    """(M,) each: log Z under the reference threshold, and the posterior moments of its e."""

    log_reference: Any
    threshold_mean: Any
    threshold_deviation: Any


class Sweep(NamedTuple):
    """The layers after one update; ``evidence`` is from before it.

    margins: (M, S), t such that Φ(t) is the chance, given the others, that a site is in the layer.
    mismatch: (M,), the largest change that a site asks of its mean, in posterior deviations.
    """

    messages: Messages
    margins: Tensor
    evidence: Evidence
    mismatch: Tensor


class _Gaussian(NamedTuple):
    """q(θ) = N(0, I) × the messages, through the Cholesky factor L of its precision.

    mean, variance: (M, S) of each f_n. whitened: (M, R+1), Lᵀ times θ's mean. diagonal: L's.
    """

    mean: Tensor
    variance: Tensor
    whitened: Tensor
    diagonal: Tensor


def _approximate_posterior(factors: Factors, messages: Messages) -> _Gaussian:
    quadratics, directions = factors.quadratics, factors.directions
    identity = torch.eye(directions.shape[1], dtype=directions.dtype, device=directions.device)
    sums = quadratics.accumulate(messages.precision[None], EVERY_SITE)
    tril = torch.linalg.cholesky_ex(quadratics.unpack(sums)[0] + identity).L
    inverse = torch.linalg.solve_triangular(tril, identity.expand_as(tril), upper=False)
    whitened = (inverse * (messages.shift @ directions)[:, None]).sum(2)
    theta = (inverse * whitened[..., None]).sum(1)
    covariance = quadratics.prepare((inverse.mT @ inverse)[None])
    variance = quadratics.evaluate(covariance, EVERY_SITE)[0].clamp_min_(1e-9)
    return _Gaussian(theta @ directions.T, variance, whitened, tril.diagonal(dim1=1, dim2=2))


def sweep(factors: Factors, signs: Tensor, messages: Messages, damping: float) -> Sweep:
    """Update every site of (M, S) ``signs`` in parallel. Nothing waits on the device."""
    posterior, active = _approximate_posterior(factors, messages), signs.abs()
    mean, variance = posterior.mean, posterior.variance
    precision, shift = messages

    # The cavity: each f_n's Gaussian without its own message.
    remaining = (1 - precision * variance).clamp_min_(1e-6)
    cavity_variance, cavity_mean = variance / remaining, (mean - shift * variance) / remaining

    # The tilted distribution, cavity × factor: its log mass, and that log's two derivatives.
    narrowing = (1 + cavity_variance).rsqrt_()
    margins = (cavity_mean + factors.offsets) * narrowing
    log_tilt, hazard = log_cdf_and_hazard(signs * margins)
    slope = signs * hazard * narrowing
    curvature = (hazard * (hazard + signs * margins)).clamp_(0, 1) * narrowing**2 * active

    # The messages that would match its mean and variance, approached by a damped step.
    shrinkage = (1 - curvature * cavity_variance).clamp_min_(1e-6)
    updated = Messages(
        precision=torch.lerp(precision, curvature / shrinkage, damping),
        shift=torch.lerp(shift, (slope + cavity_mean * curvature) / shrinkage, damping),
    )
    tilted_mean = cavity_mean + cavity_variance * slope
    mismatch = ((tilted_mean - mean).abs_() * variance.rsqrt()).amax(1)

    # log Z: the Gaussian's own normaliser, and what each factor has beyond its message.
    gaussian = posterior.whitened.square().sum(1) / 2 - posterior.diagonal.log().sum(1)
    quadratic = precision * mean**2 - 2 * mean * shift + shift**2 * variance
    corrections = (log_tilt + (quadratic / remaining - remaining.log()) / 2) * active
    # e is θ's last coordinate, so L's last diagonal entry is its marginal's root precision.
    root_precision, whitened_threshold = posterior.diagonal[:, -1], posterior.whitened[:, -1]
    evidence = Evidence(
        log_reference=gaussian + corrections.sum(1),
        threshold_mean=whitened_threshold / root_precision,
        threshold_deviation=1 / root_precision,
    )
    return Sweep(updated, margins, evidence, mismatch)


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


def solve(factors: Factors, signs: Tensor, messages: Messages, tolerance: float) -> Sweep:
    """Sweep from ``messages`` until each layer settles; settled layers leave the batch."""
    result = Sweep(
        Messages.blank(signs),
        torch.zeros_like(signs),
        Evidence(*signs.new_zeros(len(Evidence._fields), len(signs))),
        signs.new_zeros(len(signs)),
    )
    rows = torch.arange(len(signs), device=signs.device)
    for damping, most_sweeps in ATTEMPTS:
        before = torch.full_like(rows, torch.inf, dtype=signs.dtype)
        for _ in range(most_sweeps):
            step = sweep(factors, signs[rows], messages, damping)
            for whole, part in zip(_tensors(result), _tensors(step), strict=True):
                whole[rows] = part
            steady = (step.evidence.log_reference - before).abs() < tolerance
            settled = steady & (step.mismatch < MISMATCH_PER_TOLERANCE * tolerance)
            if not len(moving := (~settled).nonzero()[:, 0]):
                return result
            rows, before = rows[moving], step.evidence.log_reference[moving]
            messages = Messages(*(values[moving] for values in step.messages))
        messages = Messages.blank(messages.precision)
    return result


def _tensors(layers: Sweep) -> tuple[Tensor, ...]:
    return *layers.messages, layers.margins, *layers.evidence, layers.mismatch


def layer_log_evidence(evidence: Evidence, prior: LayerPrior) -> np.ndarray:
    """(K,) log Z_k for K layers front to back, from their evidence as arrays.

    Gauss-Hermite quadrature over e's posterior swaps the reference threshold for depth k's.
    """
    points = evidence.threshold_mean[:, None] + evidence.threshold_deviation[:, None] * NODES
    depth, threshold = np.arange(1, len(points) + 1), REFERENCE_MEAN + REFERENCE_DEVIATION * points
    density = threshold_log_density(threshold, depth[:, None], prior.discount, prior.concentration)
    ratio = density + points**2 / 2 + np.log(REFERENCE_DEVIATION * NODE_WEIGHTS)
    return evidence.log_reference + np.logaddexp.reduce(ratio, axis=1)
