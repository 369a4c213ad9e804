"""Small steps between a result's maps and what users ask of them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from segprob.errors import InputError
from segprob.numerics.resample import Size

MASKED = -1
# Between independent pixels, a boundary parts those this far to either side of it.
BOUNDARY_REACH = 2


def pixel_pairs(a: Any, b: Any, size: Size) -> tuple[np.ndarray, np.ndarray]:
    """Two (n, 2) arrays of pixels. A single pixel on either side is paired with all the other's."""
    first, second = _pixels(a, size), _pixels(b, size)
    if len(first) != len(second) and 1 not in (len(first), len(second)):
        raise InputError(f"a has {len(first)} pixels and b {len(second)}; pass pairs")
    first, second = np.broadcast_arrays(first, second)
    return first, second


def _pixels(points: Any, size: Size) -> np.ndarray:
    points = np.asarray(points.cpu() if isinstance(points, torch.Tensor) else points)
    points = points.reshape(-1, 2) if points.size in (0, 2) else points
    if points.ndim != 2 or points.shape[1] != 2 or (points != np.round(points)).any():
        raise InputError(f"pixels are (n, 2) whole rows and columns; got {points.shape}")
    outside = ((points < 0) | (points >= size)).any(axis=1)
    if outside.any():
        raise InputError(
            f"pixel {points[outside][0].tolist()} is outside the {size[0]}×{size[1]} "
            "image; give rows, then columns, from 0"
        )
    return points.astype(np.int64)


def entropy_of(planes: Iterable[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    total = torch.zeros(shape, dtype=torch.float32, device="cpu")
    for plane in map(torch.from_numpy, planes):
        total.addcmul_(plane, plane.clamp(1e-30, 1).log_(), value=-1)
    return total.numpy()


def chance_apart(probs: np.ndarray) -> np.ndarray:
    """(h, w): the greater chance, down or across, that independent pixels to either side differ."""
    reach = BOUNDARY_REACH
    padded = np.pad(probs, ((0, 0), (reach, reach), (reach, reach)), "edge")
    before, middle, after = slice(None, -2 * reach), slice(reach, -reach), slice(2 * reach, None)
    down = np.einsum("khw,khw->hw", padded[:, before, middle], padded[:, after, middle])
    across = np.einsum("khw,khw->hw", padded[:, middle, before], padded[:, middle, after])
    return (1 - np.minimum(down, across)).clip(0, 1)


def connected_regions(labels: np.ndarray) -> np.ndarray:
    """Number the 4-connected regions of (H, W) labels from 0; MASKED stays MASKED."""
    from skimage.measure import label

    return np.subtract(label(labels, background=MASKED, connectivity=1), 1, dtype=np.int32)
