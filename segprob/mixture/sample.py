"""Images drawn from the mixture, with the maps and parameters that made them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from segprob.stimuli.layouts import smooth_noise, spread_out


@dataclass(frozen=True)
class Synthetic:
    """image: (H, W, D). labels: (H, W). probs: (K, H, W). mean, scale, dof: μ, Σ and ν."""

    image: np.ndarray
    labels: np.ndarray
    probs: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    dof: np.ndarray


def sample_image(
    size: tuple[int, int] = (256, 256),
    dof: Sequence[float] = (3.0, 5.0, 10.0),
    channels: int = 3,
    certainty: float = 12.0,
    spread: float = 0.05,
    seed: int = 0,
) -> Synthetic:
    """Draw smooth probability maps, a segment for each pixel, and a Student-t colour for it.

    dof: ν for each segment. certainty: 0 gives even maps, and large values nearly binary ones.
    spread: the components' typical deviation; their means lie in the unit cube.
    """
    random, count = np.random.default_rng(seed), len(dof)
    probs = softmax(certainty * smooth_noise((count, *size), min(size) / 7, random), axis=0)
    labels = (random.random(size) > probs.cumsum(axis=0)[:-1]).sum(axis=0)
    mean = spread_out(random.uniform(0.15, 0.85, (50, count, channels)))
    factor = spread * (
        np.eye(channels) + 0.25 * random.standard_normal((count, channels, channels))
    )
    nu = np.asarray(dof, float)
    normal = np.einsum("hwij,hwj->hwi", factor[labels], random.standard_normal((*size, channels)))
    image = mean[labels] + normal * np.sqrt(nu[labels] / random.chisquare(nu[labels]))[..., None]
    return Synthetic(image, labels, probs, mean, factor @ factor.swapaxes(1, 2), nu)
