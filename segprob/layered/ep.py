"""Expectation propagation for the evidence of one layer.

Every layer is solved under one reference threshold δ = m₀ + s₀ e, so its solution does not
depend on its depth. With θ = (v, e) ~ N(0, I), site n contributes the factor Φ(y_n (f_n + c_n)),
where f_n = b_n·θ, and y is +1 in the layer, −1 behind it, and 0 in front of it.

A site is always a superpixel. The Gaussian that EP puts in place of its factor is its message.
A search asks for a few small layers at a time, so they are solved on the host.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from segprob.layered.prior import LayerPrior, threshold_log_density
from segprob.numerics.compiled import compiled

REFERENCE_MEAN, REFERENCE_DEVIATION = -0.5, 1.5
# Undamped parallel updates oscillate. A layer that fails with the first restarts with the second.
ATTEMPTS = ((0.6, 40), (0.3, 80))
# A layer has settled when log Z moves by less than this, and means by this many times more.
TOLERANCE, MISMATCH_PER_TOLERANCE = 0.02, 20
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(24)
# Smaller messages are dropped, before their products turn into slow denormals.
LEAST_MESSAGE = 1e-12
ROOT_TWO_PI = math.sqrt(2 * math.pi)
vectorised = partial(compiled, fastmath={"reassoc", "contract"}, error_model="numpy")


class Factors(NamedTuple):
    """directions: (S, R+1) float32, the b. offsets: (S,), the c."""

    directions: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, prior: LayerPrior) -> "Factors":
        deviation = np.sqrt(prior.noise, dtype=float)
        directions = np.c_[-prior.loadings, np.full(len(deviation), REFERENCE_DEVIATION)]
        return cls((directions / deviation[:, None]).astype("f4"), REFERENCE_MEAN / deviation)


class Messages(NamedTuple):
    """Each site's exp(−precision f²/2 + shift f), as (S,) float32: EP's τ̃ and ν̃."""

    precision: np.ndarray
    shift: np.ndarray

    @classmethod
    def blank(cls, count: int) -> "Messages":
        return cls(np.zeros(count, np.float32), np.zeros(count, np.float32))


class Evidence(NamedTuple):
    """log Z under the reference threshold, and the posterior moments of its e."""

    log_reference: Any
    threshold_mean: Any
    threshold_deviation: Any


class Layer(NamedTuple):
    """signs: (S,) int8, the y. settled: whether EP converged."""

    signs: np.ndarray
    messages: Messages
    evidence: Evidence
    settled: bool


class _Gaussian(NamedTuple):
    """q(θ) = N(0, I) × the messages, through the Cholesky factor L of its precision.

    mean, variance: (S,) of each f_n. whitened: (R+1,), Lᵀ times θ's mean. diagonal: L's.
    """

    mean: np.ndarray
    variance: np.ndarray
    whitened: np.ndarray
    diagonal: np.ndarray


def solve(factors: Factors, signs: np.ndarray, start: Messages, tolerance: float) -> Layer:
    """Sweep from ``start`` until the layer settles, or every attempt has failed."""
    active = np.flatnonzero(signs)
    own = Factors(factors.directions[active], factors.offsets[active])
    messages = Messages(start.precision[active], start.shift[active])
    for attempt, (damping, sweeps) in enumerate(ATTEMPTS):
        messages = Messages.blank(len(active)) if attempt else messages
        evidence, settled = _settle(own, signs[active], messages, damping, sweeps, tolerance)
        if settled:
            break
    if not math.isfinite(sum(evidence)):
        raise FloatingPointError("EP gave a layer's evidence as NaN or infinite")
    whole = Messages.blank(len(signs))
    whole.precision[active], whole.shift[active] = messages
    return Layer(signs, whole, evidence, settled)


def margins(factors: Factors, layer: Layer) -> np.ndarray:
    """(S,) t, such that Φ(t) is the chance, given the other sites, that the layer covers each."""
    posterior = _approximate_posterior(factors.directions, layer.messages)
    precision, shift = layer.messages
    remaining = (1 - precision * posterior.variance).clip(1e-6)
    cavity_mean = (posterior.mean - shift * posterior.variance) / remaining
    return (cavity_mean + factors.offsets) / np.sqrt(1 + posterior.variance / remaining)


def layer_log_evidence(evidence: Evidence, depth: int, prior: LayerPrior) -> float:
    """log Z_k at a depth k from 1.

    Gauss-Hermite quadrature over e's posterior swaps the reference threshold for that depth's.
    """
    points = evidence.threshold_mean + evidence.threshold_deviation * NODES
    threshold = REFERENCE_MEAN + REFERENCE_DEVIATION * points
    density = threshold_log_density(threshold, depth, prior.discount, prior.concentration)
    ratio = density + points**2 / 2 + np.log(REFERENCE_DEVIATION * NODE_WEIGHTS)
    return evidence.log_reference + float(np.logaddexp.reduce(ratio))


@vectorised
def _settle(
    factors: Factors,
    signs: np.ndarray,
    messages: Messages,
    damping: float,
    sweeps: int,
    tolerance: float,
) -> tuple[Evidence, bool]:
    before = np.inf
    for _ in range(sweeps):
        evidence, mismatch = _sweep(factors, signs, messages, damping)
        steady = abs(evidence.log_reference - before) < tolerance
        if steady and mismatch < MISMATCH_PER_TOLERANCE * tolerance:
            return evidence, True
        before = evidence.log_reference
    return evidence, False


@vectorised
def _sweep(
    factors: Factors, signs: np.ndarray, messages: Messages, damping: float
) -> tuple[Evidence, float]:
    """Update every message in place, all from the same q(θ).

    The evidence is from before the update. The mismatch is the largest change that a site asks
    of its mean, in posterior deviations.
    """
    posterior = _approximate_posterior(factors.directions, messages)
    log_evidence = (posterior.whitened**2).sum() / 2 - np.log(posterior.diagonal).sum()
    mismatch = 0.0
    for site, sign in enumerate(signs):
        mean, variance = float(posterior.mean[site]), float(posterior.variance[site])
        precision, shift = float(messages.precision[site]), float(messages.shift[site])

        # The cavity: f_n's Gaussian without its own message.
        remaining = max(1 - precision * variance, 1e-6)
        cavity_variance, cavity_mean = variance / remaining, (mean - shift * variance) / remaining

        # The tilted distribution, cavity × factor: its log mass, and that log's two derivatives.
        narrowing = 1 / math.sqrt(1 + cavity_variance)
        margin = sign * (cavity_mean + factors.offsets[site]) * narrowing
        log_tilt, hazard = log_cdf_and_hazard(margin)
        slope = sign * hazard * narrowing
        curvature = min(max(hazard * (hazard + margin), 0), 1) * narrowing**2
        mismatch = max(mismatch, (cavity_mean + cavity_variance * slope - mean) ** 2 / variance)

        # What the factor adds to log Z beyond its message.
        quadratic = precision * mean**2 - 2 * mean * shift + shift**2 * variance
        log_evidence += log_tilt + (quadratic / remaining - math.log(remaining)) / 2

        # The message that would match the tilted moments, approached by a damped step.
        shrinkage = max(1 - curvature * cavity_variance, 1e-6)
        precision += damping * (curvature / shrinkage - precision)
        shift += damping * ((slope + cavity_mean * curvature) / shrinkage - shift)
        kept = precision > LEAST_MESSAGE
        messages.precision[site], messages.shift[site] = kept * precision, kept * shift

    # e is θ's last coordinate, so L's last diagonal entry is its marginal's root precision.
    deviation = 1 / posterior.diagonal[-1]
    evidence = Evidence(log_evidence, posterior.whitened[-1] * deviation, deviation)
    return evidence, math.sqrt(mismatch)


@vectorised
def _approximate_posterior(directions: np.ndarray, messages: Messages) -> _Gaussian:
    count, side = directions.shape
    weighted = np.empty_like(directions)
    for site in range(count):
        for axis in range(side):
            weighted[site, axis] = messages.precision[site] * directions[site, axis]
    tril = np.linalg.cholesky(weighted.T @ directions + np.eye(side))
    projected = _inverse_of_lower(tril).astype(np.float32) @ directions.T
    whitened, variance = projected @ messages.shift, np.zeros(count, np.float32)
    for axis in range(side):
        for site in range(count):
            variance[site] += projected[axis, site] * projected[axis, site]
    return _Gaussian(whitened @ projected, variance, whitened.astype(np.float64), np.diag(tril))


@vectorised
def _inverse_of_lower(tril: np.ndarray) -> np.ndarray:
    """By forward substitution, since numba has no triangular solver."""
    inverse = np.eye(len(tril))
    for row in range(len(tril)):
        for earlier in range(row):
            for column in range(earlier + 1):
                inverse[row, column] -= tril[row, earlier] * inverse[earlier, column]
        inverse[row] /= tril[row, row]
    return inverse


@vectorised
def log_cdf_and_hazard(x: float) -> tuple[float, float]:
    """log Φ(x) and φ(x)/Φ(x). Both are nil in effect past 6, and a series serves the left tail."""
    if x > 6:
        return 0.0, 0.0
    if x < -30:
        hazard = (2 / x**2 - 1) / x - x
        return -(x**2) / 2 - math.log(ROOT_TWO_PI * hazard), hazard
    cdf = math.erfc(-x * math.sqrt(0.5)) / 2
    return math.log(cdf), math.exp(-(x**2) / 2) / (ROOT_TWO_PI * cdf)
