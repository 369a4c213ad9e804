"""From a soft map of boundary strength to thin lines."""

import numpy as np

from segprob.numerics.resample import Size, nearest_indices, pick

# A ridge's direction is read from the map blurred by this many pixels.
DIRECTION_BLUR = 2.0
# A pixel survives if it is within this ratio of its neighbours across the ridge, which keeps
# lines unbroken along plateaus.
SLACK = 1.01


def crests(soft: np.ndarray, least: float = 0.01) -> np.ndarray:
    """(H, W) bool: non-maximum suppression, across the direction of the strongest curvature."""
    from scipy import ndimage

    smooth = np.pad(ndimage.gaussian_filter(soft, DIRECTION_BLUR, truncate=3), 1, "edge")
    rows, columns = np.nonzero(soft > least)

    def beside(down: int, across: int) -> np.ndarray:
        return smooth[rows + 1 + down, columns + 1 + across]

    difference = beside(1, 0) + beside(-1, 0) - beside(0, 1) - beside(0, -1)
    mixed = (beside(1, 1) + beside(-1, -1) - beside(1, -1) - beside(-1, 1)) / 4
    angle = np.arctan2(-2 * mixed, -difference) / 2
    places, normal = np.stack([rows, columns]), np.stack([np.cos(angle), np.sin(angle)])
    sides = [
        ndimage.map_coordinates(soft, places + sign * normal, order=1, mode="nearest")
        for sign in (1, -1)
    ]
    kept = np.zeros(soft.shape, bool)
    kept[rows, columns] = SLACK * soft[rows, columns] >= np.maximum(*sides)
    return kept


def enlarge_lines(lines: np.ndarray, size: Size) -> np.ndarray:
    """An (h, w) map of thin lines at a larger size, where they are thin again."""
    from segprob.numerics.thinning import thin  # numba takes a while to load.

    if lines.shape == size:
        return lines
    rows, columns = (nearest_indices(*sides) for sides in zip(lines.shape, size, strict=True))
    kept_rows, kept_columns = thin(pick(lines > 0, size)).T
    enlarged = np.zeros(size, lines.dtype)
    enlarged[kept_rows, kept_columns] = lines[rows[kept_rows], columns[kept_columns]]
    return enlarged
