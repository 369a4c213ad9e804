"""Choosing K without ground truth."""

from collections.abc import Sequence

import torch
from torch import Tensor

from segprob.core.picture import Picture
from segprob.mixture.iterate import Fit, Trace
from segprob.mixture.settings import MixtureSettings

# Both in nats a pixel, chosen on BSDS train for aRI and covering.
SEGMENT_COST = 0.02
ENTROPY_COST = 1.1
# After as many iterations as a warm-up has, a fit stops if its merit is this far behind the best.
HOPELESS_GAP = 0.05


def best_restarts(counts: Sequence[int], fits: Sequence[Fit]) -> list[Fit]:
    """For each K, its fit of the greatest likelihood."""
    return [
        max((fit for fit in fits if len(fit.probs) == count), key=lambda fit: fit.log_likelihood)
        for count in counts
    ]


def best_count(
    model: MixtureSettings, picture: Picture, valid: Tensor | None, fits: Sequence[Fit]
) -> int:
    """The K of the fit with the greatest merit. valid: which of their sites count."""
    if len(fits) == 1:
        return len(fits[0].probs)

    def merit_of(fit: Fit) -> float:
        labels = fit.probs.max(0).indices
        sizes = torch.bincount(labels if valid is None else labels[valid], None, len(fit.probs))
        return merit(model, picture, fit.log_likelihood, sizes / sizes.sum())

    return len(max(fits, key=merit_of).probs)


def contenders(model: MixtureSettings, picture: Picture, traces: Sequence[Trace]) -> list[bool]:
    """Which of one image's fits may yet be chosen. Mean τ stands in for the segments' sizes."""
    if not (model.warmup and model.tolerance) or max(len(x.shares) for x in traces) < model.warmup:
        return [True] * len(traces)
    merits = [merit(model, picture, float(x.log_likelihood[-1]), x.shares[-1]) for x in traces]
    return [own > max(merits) - HOPELESS_GAP for own in merits]


def merit(model: MixtureSettings, picture: Picture, log_likelihood: float, shares: Tensor) -> float:
    """The mean log-likelihood, less a cost for each segment and for the entropy of (K,) shares.

    A photograph always fits better with more components, since none is truly Student-t, so a
    split must repay the cost of saying which pixels go where. Without the spatial prior the
    likelihood has paid one such entropy already. Raw data and flat artwork are taken to follow
    the model, and pay only for each segment.
    """
    entropy = float(torch.special.entr(shares).sum())
    cost = ENTROPY_COST if model.spatial_prior else ENTROPY_COST - 1
    cost = 0.0 if model.raw or picture.flat else cost
    return log_likelihood - cost * entropy - SEGMENT_COST * len(shares)
