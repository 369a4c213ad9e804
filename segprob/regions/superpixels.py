"""Superpixels, here called sites: (H, W) maps of numbers from 0."""

import numpy as np
from scipy import ndimage
from skimage import segmentation

from segprob.core.picture import Picture
from segprob.io.hints import UNMARKED
from segprob.numerics.groups import renumber
from segprob.numerics.resample import nearest_kept

# A boundary map is blurred by this many pixels, and has a basin for each minimum of such a window.
BASIN_BLUR, BASIN_WINDOW = 0.6, 5
LEAST_SITE_PIXELS = 8
SLIC_COMPACTNESS, SLIC_ITERATIONS = 0.12, 5
# Compact basins: strengths under RIPPLE are levelled, or the calmest seeds would flood their
# neighbours' cells; and the relief rises by SLOPE over one cell's distance from a seed.
RIPPLE, SLOPE = 0.1, 0.07


def watershed_sites(strength: np.ndarray, least: int = 1) -> np.ndarray:
    """The basins of a boundary map, one for each local minimum, cut up if too few."""
    smooth = ndimage.gaussian_filter(strength, BASIN_BLUR)
    seeds, count = ndimage.label(smooth == ndimage.minimum_filter(smooth, BASIN_WINDOW))
    if count < least:
        seeds.flat[np.linspace(0, seeds.size - 1, least, dtype=int)] = count + 1 + np.arange(least)
    return segmentation.watershed(smooth, seeds) - 1


def compact_sites(lab: np.ndarray, strength: np.ndarray | None, count: int) -> np.ndarray:
    """About ``count`` sites of similar size, by SLIC or, given contours, along those."""
    count = max(1, min(count, lab[0].size // LEAST_SITE_PIXELS))
    if strength is None:
        compactness = SLIC_COMPACTNESS / max(float(np.ptp(lab)), 1e-6)
        layout = {"channel_axis": 0, "convert2lab": False, "start_label": 0}
        return segmentation.slic(lab, count, compactness, SLIC_ITERATIONS, **layout)
    square_side = round((strength.size / count) ** 0.5)
    step = max(1, square_side, strength.size // count // min(strength.shape))
    seeds = _calmest_seeds(strength, step)
    from_seed = ndimage.distance_transform_cdt(seeds == 0)
    relief = np.maximum(strength, RIPPLE) + SLOPE / step * from_seed
    return segmentation.watershed(relief, seeds) - 1


def _calmest_seeds(strength: np.ndarray, step: int) -> np.ndarray:
    """Numbers from 1 at each cell's calmest pixel, the nearest to its centre among equals."""
    height, width = (-(-side // step) for side in strength.shape)
    margins = (0, height * step - strength.shape[0]), (0, width * step - strength.shape[1])
    padded = np.pad(strength, margins, constant_values=np.inf)
    cells = padded.reshape(height, step, width, step).swapaxes(1, 2).reshape(height, width, -1)
    off_centre = np.hypot(*(np.indices((step, step)) - step / 2)).ravel()
    calmest = (cells + 0.01 * off_centre).argmin(axis=2)
    rows, columns = step * np.indices(calmest.shape) + np.divmod(calmest, step)
    seeds = np.zeros(strength.shape, np.int32)
    seeds[rows, columns] = 1 + np.arange(calmest.size).reshape(calmest.shape)
    return seeds


def flat_sites(picture: Picture, counts: tuple[int, ...] | None) -> np.ndarray | None:
    """The shapes of flat artwork, or its colours if ``counts`` segments would cover them all."""
    if picture.artwork is None:
        return None
    colours = fit_to_picture(picture.artwork.inks.colours, picture)
    shapes = fit_to_picture(picture.artwork.shapes, picture)
    if counts and max(counts) > colours.max() and shapes.max() + 1 not in counts:
        return colours
    return shapes


def flat_segments(picture: Picture, counts: tuple[int, ...] | None) -> np.ndarray | None:
    """Flat artwork's labels, when each of its sites can be a segment."""
    sites = None if picture.hinted else flat_sites(picture, counts)
    return sites if sites is not None and (not counts or sites.max() < max(counts)) else None


def fit_to_picture(sites: np.ndarray, picture: Picture) -> np.ndarray:
    """Renumber sites so that each has a valid pixel and holds at most one scribbled segment."""
    if picture.scribbles is not None:
        marks = picture.scribbles.cpu().numpy()
        count, marked = int(marks.max()) + 1, marks != UNMARKED
        marked_sites = np.unique((sites * count + marks)[marked]) // count
        mixed = np.bincount(marked_sites, minlength=sites.max() + 1) > 1
        sites = sites * count + np.where(mixed[sites], marks[nearest_kept(marked)], 0)
    if picture.valid is not None:
        sites = sites[nearest_kept(picture.valid.cpu().numpy())]
    return renumber(sites)
