"""Choosing K without ground truth."""

import torch

from segprob.core.picture import Picture
from segprob.mixture.iterate import Fit
from segprob.mixture.settings import MixtureSettings

# Both in nats a pixel, chosen on BSDS train for aRI and covering.
SEGMENT_COST = 0.02
ENTROPY_COST = 1.1


def merit(model: MixtureSettings, picture: Picture, fit: Fit) -> float:
    """The mean log-likelihood, less a cost for each segment and for the entropy of their sizes.

    A photograph always fits better with more components, since none is truly Student-t, so a
    split must repay the cost of saying which pixels go where. Without the spatial prior the
    likelihood has paid one such entropy already. Raw data and flat artwork are taken to follow
    the model, and pay only for each segment.
    """
    labels = fit.probs.max(0).indices
    shares = torch.bincount(labels if picture.valid is None else labels[picture.valid.flatten()])
    entropy = float(torch.special.entr(shares / shares.sum()).sum())
    cost = ENTROPY_COST if model.spatial_prior else ENTROPY_COST - 1
    cost = 0.0 if model.raw or picture.flat else cost
    return fit.log_likelihood - cost * entropy - SEGMENT_COST * len(fit.probs)
