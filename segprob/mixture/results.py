"""From a finished fit to a Segmentation."""

import numpy as np
import torch
from torch import Tensor

from segprob.core.segmentation import Segmentation
from segprob.mixture.iterate import Fit
from segprob.mixture.prepare import Prepared, fitted_as_flat
from segprob.mixture.settings import MixtureSettings
from segprob.numerics.resample import Size

# Maps are rounded to so many steps, since a file spends most of its bytes on further digits.
ANSWER_STEPS, ALTERNATIVE_STEPS = 2**16, 2**11


def describe(
    model: MixtureSettings, item: Prepared, fit: Fit, size: Size, valid: Tensor | None, answer: bool
) -> Segmentation:
    """For a fit on a grid of ``size``, whose (N,) ``valid`` sites count.

    Alternatives keep their maps in float16 and no τ, which makes them a quarter the size.
    """
    picture, count = item.picture, len(fit.probs)
    # Flat artwork leaves no doubt about any pixel, and p would round off its corners.
    probs = fit.resp if picture.flat else fit.probs
    probs = _rounded(probs, ANSWER_STEPS if answer else ALTERNATIVE_STEPS)
    kept = torch.arange(count) if picture.hinted else _winners(probs, valid)

    def maps(values: Tensor) -> np.ndarray:
        values = values if len(kept) == count else values[..., kept, :]
        return values.unflatten(-1, size).numpy()

    inverse, components = (
        item.projection.inverse,
        fit.components.leading(len(item.floor)).map(lambda x: x[0]),
    )
    factor = inverse @ components.scale_tril[kept]
    shares, dof = fit.trace.shares[:, kept], fit.trace.dof[:, kept]
    tensors = {
        "mean": item.projection.centre + components.mean[kept] @ inverse.T,
        "scale": factor @ factor.mT,
        "dof": dof[-1],
        "weights": shares[-1] / shares[-1].sum(),
        "centre": item.projection.centre,
        "projection": item.projection.matrix,
        "ranges": picture.ranges,
        "log_likelihood": fit.trace.log_likelihood + _log_jacobian(item),
        "weights_trace": shares,
        "dof_trace": dof,
    }
    parameters = {name: value.numpy() for name, value in tensors.items()}
    if answer and model.spatial_prior:
        parameters["posterior"] = maps(_rounded(fit.resp, ANSWER_STEPS))
    if answer and model.history:
        parameters["history"] = maps(torch.stack(fit.history))
    report = {
        "scale": count,
        "iterations": fit.iterations,
        "converged": fit.converged,
        "log_likelihood": float(parameters["log_likelihood"][-1]),
        "flat": fitted_as_flat(picture),
        "dtype": picture.dtype,
    }
    site_probs = maps(probs if answer else probs.half())
    return Segmentation(picture.size, site_probs, parameters=parameters, report=report)


def _rounded(probs: Tensor, steps: int) -> Tensor:
    """Nothing becomes 0, so a masked pixel's values still have a sum."""
    return (probs * steps).round_().div_(steps).clamp_min_(1e-7)


def _winners(probs: Tensor, valid: Tensor | None) -> Tensor:
    """The components that are the most probable somewhere; of exact copies, the first."""
    labels = probs.max(0).indices
    labels = labels if valid is None else labels[valid]
    return labels.bincount().nonzero()[:, 0]


def _log_jacobian(item: Prepared) -> float:
    """What turns a density of standardised features into one in the features' own units."""
    return float(item.projection.matrix.norm(dim=1).log().sum())
