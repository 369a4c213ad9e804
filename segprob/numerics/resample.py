"""Moving maps between the input's size and the size at which a model works."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

Size = tuple[int, int]


def working_size(size: Size, most: int, least: int = 1) -> Size:
    """The size of the same aspect whose pixel count lies between ``least`` and ``most``."""
    pixels = size[0] * size[1]
    scale = math.sqrt(min(max(pixels, least), most) / pixels)
    height, width = (min(most, max(1, round(side * scale))) for side in size)
    return height, width


def resize(maps: Tensor, size: Size) -> Tensor:
    """Resample (C, H, W) linearly, averaging where it shrinks."""
    if maps.shape[-2:] == size:
        return maps
    shrinks = size[0] < maps.shape[-2] or size[1] < maps.shape[-1]
    return functional.interpolate(maps[None], size, mode="bilinear", antialias=shrinks)[0]


def nearest_indices(source: int, target: int) -> np.ndarray:
    """For each of ``target`` cells along an axis, the source cell under its centre."""
    return (2 * np.arange(target) + 1) * source // (2 * target)


def subsample(maps: Tensor, size: Size) -> Tensor:
    """Resample (..., H, W) by nearest neighbour, which keeps labels and value distributions."""
    if maps.shape[-2:] == size:
        return maps
    rows, columns = (
        torch.as_tensor(nearest_indices(source, target), device=maps.device)
        for source, target in zip(maps.shape[-2:], size, strict=True)
    )
    return maps[..., rows[:, None], columns]


def pick(maps: np.ndarray, size: Size) -> np.ndarray:
    """``subsample`` for (..., H, W) arrays."""
    if maps.shape[-2:] == size:
        return maps
    rows, columns = map(nearest_indices, maps.shape[-2:], size)
    if size[0] > maps.shape[-2]:  # Whole rows are quick to copy, so they are repeated last.
        return maps.take(columns, axis=-1).take(rows, axis=-2)
    return maps.take(rows, axis=-2).take(columns, axis=-1)


def block_starts(cells: int, pixels: int) -> np.ndarray:
    """The first of the ``pixels`` along an axis that lies in each of fewer ``cells``."""
    return np.searchsorted(nearest_indices(cells, pixels), np.arange(cells))


def block_max(values: np.ndarray, size: Size) -> np.ndarray:
    """Shrink an (H, W) map to the greatest value in each cell, so that no thin stroke is lost."""
    for axis, cells in enumerate(size):
        values = np.maximum.reduceat(values, block_starts(cells, values.shape[axis]), axis)
    return values


def nearest_kept(kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel, the row and the column of the nearest true pixel of an (H, W) map."""
    from scipy.ndimage import distance_transform_edt

    rows, columns = distance_transform_edt(~kept, return_distances=False, return_indices=True)
    return rows, columns


def bounding_box(valid: np.ndarray | None, size: Size) -> tuple[slice, slice]:
    """The rows and columns that hold all of an (H, W) mask; without one, the whole image."""
    if valid is None or not valid.any():
        return slice(0, size[0]), slice(0, size[1])
    rows, columns = np.flatnonzero(valid.any(axis=1)), np.flatnonzero(valid.any(axis=0))
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)
