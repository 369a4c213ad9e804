"""Superpixels, here called sites, and the borders between them."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from segprob.errors import MAX_SEGMENTS
from segprob.features.flat import colour_numbers
from segprob.types import UNMARKED, Picture


def renumber(sites: np.ndarray) -> np.ndarray:
    """The same partition of non-negative numbers, numbered from 0 without gaps."""
    return (np.cumsum(np.bincount(sites.ravel()) > 0, dtype=np.int32) - 1)[sites]


def watershed_sites(strength: np.ndarray, least: int = 1) -> np.ndarray:
    """(H, W): the basins of a boundary map, one for each local minimum, cut up if too few."""
    from skimage.segmentation import watershed

    smooth = ndimage.gaussian_filter(strength, 0.6)
    seeds, count = ndimage.label(smooth == ndimage.minimum_filter(smooth, 5))
    if count < least:
        seeds.flat[np.linspace(0, seeds.size - 1, least, dtype=int)] = count + 1 + np.arange(least)
    return watershed(smooth, seeds) - 1


def flat_sites(picture: Picture, counts: tuple[int, ...] | None) -> np.ndarray | None:
    """The shapes of flat artwork, or its colours if ``counts`` segments would cover them all."""
    from skimage.measure import label

    if not picture.flat:
        return None
    colours = fit_to_picture(colour_numbers(picture).cpu().numpy(), picture)
    shapes = fit_to_picture(label(colours, background=-1, connectivity=2), picture)
    if counts and max(counts) > colours.max() and shapes.max() + 1 not in counts:
        return colours
    return shapes if shapes.max() < MAX_SEGMENTS else colours


def flat_segments(picture: Picture, counts: tuple[int, ...] | None) -> np.ndarray | None:
    """Flat artwork's (H, W) labels, when each of its sites can be a segment."""
    sites = None if picture.hinted else flat_sites(picture, counts)
    return sites if sites is not None and (not counts or sites.max() < max(counts)) else None


def fit_to_picture(sites: np.ndarray, picture: Picture) -> np.ndarray:
    """Renumber sites so that each has a valid pixel and holds at most one scribbled segment."""
    if picture.scribbles is not None:
        marks = picture.scribbles.cpu().numpy()
        count = int(marks.max()) + 1
        codes = np.unique((sites * count + marks)[marks != UNMARKED])
        mixed = np.bincount(codes // count, minlength=sites.max() + 1)[sites] > 1
        nearest = ndimage.distance_transform_edt(marks == UNMARKED, None, False, True)
        sites = sites * count + np.where(mixed, marks[tuple(nearest)], 0)
    if picture.valid is not None:
        nearest = ndimage.distance_transform_edt(~picture.valid.cpu().numpy(), None, False, True)
        sites = sites[tuple(nearest)]
    return renumber(sites)


@dataclass(frozen=True)
class Borders:
    """pairs: (E, 2) adjacent sites, lower first.

    Each crack between two pixels of different sites has its row of ``pairs`` in ``edge`` (n,),
    and the two pixels' flat indices in ``pixels`` (2, n).
    """

    pairs: np.ndarray
    edge: np.ndarray
    pixels: np.ndarray

    @classmethod
    def of(cls, sites: np.ndarray) -> "Borders":
        index = np.arange(sites.size).reshape(sites.shape)
        across = index[:, :-1][sites[:, :-1] != sites[:, 1:]]
        down = index[:-1][sites[:-1] != sites[1:]]
        pixels = np.stack([np.r_[across, down], np.r_[across + 1, down + sites.shape[1]]])
        return cls(*distinct_pairs(sites.ravel()[pixels].T), pixels)

    def along(self, maps: np.ndarray) -> np.ndarray:
        """(n, C): (C, H, W) maps at each crack."""
        return maps.reshape(len(maps), -1)[:, self.pixels].mean(axis=1).T

    def total(self, values: np.ndarray) -> np.ndarray:
        """(E, C) sums of (n, C) values over each border."""
        return sum_rows(values, self.edge, len(self.pairs))


def distinct_pairs(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct unordered pairs among (n, 2), and each row's place among them."""
    first, second = pairs.astype(np.int64).T
    codes = np.minimum(first, second) << 32 | np.maximum(first, second)
    codes, places = np.unique(codes, return_inverse=True)
    return np.stack([codes >> 32, codes & 0xFFFFFFFF], axis=1), places


def sum_rows(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """(count, C) sums of the (n, C) rows in each group."""
    from scipy.sparse import csc_array

    ones = np.ones(len(groups), values.dtype)
    return csc_array((ones, groups, np.arange(len(groups) + 1)), (count, len(groups))) @ values


def overlaps(first: np.ndarray, second: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
    """(K, L): how much each segment of one partition shares with each of another's."""
    shape = int(first.max()) + 1, int(second.max()) + 1
    codes = first.ravel().astype(np.int64) * shape[1] + second.ravel()
    return np.bincount(codes, weight, shape[0] * shape[1]).reshape(shape)


def square(pairs: np.ndarray) -> np.ndarray:
    """(S, S) with a diagonal of 1, from values in the order of ``triu_indices``."""
    from scipy.spatial.distance import squareform

    matrix = squareform(pairs)
    np.fill_diagonal(matrix, 1)
    return matrix


def connect(count: int, pairs: np.ndarray) -> np.ndarray:
    """(count,) numbers of the groups that (n, 2) links join."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (count, count))
    return connected_components(links, directed=False)[1]


def compact_sites(lab: np.ndarray, strength: np.ndarray | None, count: int) -> np.ndarray:
    """(H, W): about ``count`` sites of similar size, by SLIC or, given contours, along those."""
    from skimage.segmentation import slic, watershed

    count = max(1, min(count, lab[0].size // 8))
    if strength is None:
        spread = max(float(np.ptp(lab)), 1e-6)
        options = {"channel_axis": 0, "convert2lab": False, "start_label": 0, "max_num_iter": 5}
        return slic(lab, count, compactness=0.12 / spread, **options)
    step = max(
        1, round((strength.size / count) ** 0.5), strength.size // count // min(strength.shape)
    )
    height, width = (-(-side // step) for side in strength.shape)
    margins = (0, height * step - strength.shape[0]), (0, width * step - strength.shape[1])
    # Each cell's seed is its calmest pixel, the nearest to its centre among equals.
    offsets = np.hypot(*(np.indices((step, step)) - step / 2)).ravel()
    cells = np.pad(strength, margins, constant_values=np.inf).reshape(height, step, width, step)
    calmest = (cells.transpose(0, 2, 1, 3).reshape(height, width, -1) + 0.01 * offsets).argmin(2)
    rows, columns = step * np.indices(calmest.shape) + np.divmod(calmest, step)
    seeds = np.zeros(strength.shape, np.int32)
    seeds[rows, columns] = 1 + np.arange(calmest.size).reshape(calmest.shape)
    # Faint ripples are levelled, or the calmest seeds would flood their neighbours' cells.
    relief = np.maximum(strength, 0.1) + 0.07 / step * ndimage.distance_transform_cdt(seeds == 0)
    return watershed(relief, seeds) - 1
