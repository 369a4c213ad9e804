"""Random partitions of an image, and mosaics laid out by them."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage


def smooth_noise(shape: tuple[int, ...], width: float, random: np.random.Generator) -> np.ndarray:
    """Gaussian fields of unit variance, blurred by ``width`` pixels over the last two axes."""
    spectrum = np.fft.fft2(random.standard_normal(shape))
    widths = (0,) * (len(shape) - 2) + (width, width)
    fields = np.fft.ifft2(ndimage.fourier_gaussian(spectrum, widths)).real
    fields -= fields.mean(axis=(-2, -1), keepdims=True)
    return fields / fields.std(axis=(-2, -1), keepdims=True)


def spread_out(tries: np.ndarray) -> np.ndarray:
    """Of (tries, n, D) sets of points, the one whose closest two lie farthest apart."""
    gaps = np.linalg.norm(tries[:, :, None] - tries[:, None], axis=3)
    gaps[:, np.eye(tries.shape[1], dtype=bool)] = np.inf
    return tries[gaps.min(axis=(1, 2)).argmax()]


def curved_cells(size: tuple[int, int], count: int, random: np.random.Generator) -> np.ndarray:
    """(H, W) labels: Voronoi cells of well-spread centres, seen through a smooth warp."""
    centres = spread_out(random.random((20, count, 2)) * size)
    warp = smooth_noise((2, *size), min(size) * random.uniform(0.06, 0.15), random)
    points = np.indices(size) + warp * min(size) * random.uniform(0.01, 0.05)
    return ((points - centres[:, :, None, None]) ** 2).sum(axis=1).argmin(axis=0)


def softened(labels: np.ndarray, width: float, count: int | None = None) -> np.ndarray:
    """(K, H, W) probabilities from (H, W) labels, whose borders are blurred by ``width`` pixels."""
    certain = np.arange(count or labels.max() + 1)[:, None, None] == labels
    return ndimage.gaussian_filter(certain.astype(float), (0, width, width))


def texture_mosaic(
    textures: Sequence[np.ndarray], size: tuple[int, int], random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """An (H, W, C) image with each (h, w, C) texture in one curved cell, and its labels."""
    labels = curved_cells(size, len(textures), random)
    image = np.empty((*size, textures[0].shape[2]), textures[0].dtype)
    for label, texture in enumerate(textures):
        rows, columns = np.nonzero(labels == label)
        if len(rows):
            down, across = rows - rows.min(), columns - columns.min()
            tiled = np.pad(texture, ((0, down.max()), (0, across.max()), (0, 0)), "symmetric")
            image[rows, columns] = tiled[down, across]
    return image, labels
