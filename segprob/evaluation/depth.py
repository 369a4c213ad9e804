"""Scoring a result's order in depth."""

import numpy as np
from scipy import ndimage

from segprob.core.segmentation import Segmentation
from segprob.numerics.resample import nearest_kept
from segprob.regions.borders import Cracks

OFFSET = 5
# Shapes touch if they share so many pixels of border, and are then compared at so many pixels.
LEAST_CONTACT, PROBES = 5, 100


def figure_and_ground(figure: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n, 2) pixels OFFSET inside an (H, W) figure's outline, and the nearest as far outside it."""
    inner, outer = (
        np.rint(ndimage.distance_transform_edt(side)) == OFFSET for side in (figure, ~figure)
    )
    return np.argwhere(inner), np.stack(nearest_kept(outer), axis=2)[inner]


def share_in_front(result: Segmentation, near: np.ndarray, far: np.ndarray) -> dict[str, float]:
    """How often ``near`` is put in front, with ties as a half, and the mean chance that it is."""
    first, second = (result.labels[tuple(pixels.T)] for pixels in (near, far))
    chance = result.in_front(near, far)
    return {
        "by in_front": float(np.sign(chance - 0.5).mean() + 1) / 2,
        "by labels": float(np.sign(second - first).mean() + 1) / 2,
        "mean chance": float(chance.mean()),
    }


def touching_in_order(result: Segmentation, depths: np.ndarray) -> list[float]:
    """1, 0 or a half for each touching pair of shapes in (H, W) ``depths``, less the ground."""
    cracks, random = Cracks.of(depths), np.random.default_rng(0)
    scores = []
    for (near, far), length in zip(cracks.pairs, np.bincount(cracks.border), strict=True):
        if far < depths.max() and length >= LEAST_CONTACT:
            ends = (random.choice(np.argwhere(depths == depth), PROBES) for depth in (near, far))
            scores.append(float(np.sign(result.in_front(*ends).mean() - 0.5) + 1) / 2)
    return scores
