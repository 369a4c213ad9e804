"""Boundary maps: their strengths, and whether a map of whole numbers may be one."""

import numpy as np

from segprob.errors import InputError

# Smaller maps are too few pixels to tell anything from.
LEAST_SIDE = 16
FEWEST_STRENGTHS = 32
# Shading has this many levels, and changes between more than this share of neighbours.
FEWEST_SHADES, CHANGING_SHARE = 16, 0.3
# A map whose median strength is past this has dark lines on white.
MOST_MEDIAN = 0.75
# In a drawing of lines: the background's least share, a line's least length and greatest width.
BACKGROUND_SHARE, LEAST_LENGTH, MOST_WIDTH = 0.7, 16, 4


def has_fractions(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and not np.array_equal(values, np.round(values))


def to_strengths(values: np.ndarray) -> np.ndarray:
    """(H, W) in [0, 1]. Whole numbers past 1 run to 255, or to 65535 if they are 16-bit."""
    top = values.max()
    if not (np.isfinite(top) and values.min() >= 0):
        raise InputError("the boundary map holds negative or NaN values; give 0 to 1")
    if top <= 1:
        return values.astype(float)
    is_deep = values.dtype.kind == "u" and values.itemsize == 2
    if has_fractions(values) or is_deep != (top > 255):
        raise InputError(
            f"the boundary map is {values.dtype} and reaches {top:g}; divide it to run from 0 to 1"
        )
    return values / (65535 if is_deep else 255)


def _plateaus(values: np.ndarray, side: int) -> np.ndarray:
    """(H, W): the pixels at the centre of a square of one value."""
    from scipy.ndimage import maximum_filter, minimum_filter

    return maximum_filter(values, side) == minimum_filter(values, side)


def are_lines(values: np.ndarray) -> bool:
    """Whether all that differs from one background value is long, thin lines."""
    from scipy import ndimage

    marked = values != np.median(values[:: 1 + len(values) // 97, :: 1 + values.shape[1] // 97])
    if min(values.shape) < LEAST_SIDE or not 0 < marked.mean() < 1 - BACKGROUND_SHARE:
        return False
    if _plateaus(values, MOST_WIDTH + 1)[marked].mean() > 0.1:
        return False
    pieces, _ = ndimage.label(marked, np.ones((3, 3)))
    lengths = [max(s.stop - s.start for s in box) for box in ndimage.find_objects(pieces)]
    return bool((np.array(lengths) >= LEAST_LENGTH)[pieces[marked] - 1].mean() > 0.5)


def is_shaded(values: np.ndarray) -> bool:
    """Whether the values vary by degrees, as in a photograph or a soft edge map, not in patches."""
    window = values[:: 1 + len(values) // 256].astype(float)
    levels, counts = np.unique(window, return_counts=True)
    if min(values.shape) < LEAST_SIDE or not FEWEST_SHADES <= len(levels) < window.size / 4:
        return False
    left, right = window[:, :-1], window[:, 1:]
    background = levels[counts.argmax()]
    inside = (left != background) & (right != background)
    if (left != right)[inside].sum() <= CHANGING_SHARE * inside.sum():
        return False
    return bool(np.corrcoef(left.ravel(), right.ravel())[0, 1] > 0.5)


def are_plainly_strengths(values: np.ndarray) -> bool:
    """Whether labels are no fair reading: fractions, or bright lines a pixel wide on 0."""
    if has_fractions(values):
        return True
    if values.dtype != np.uint8 or values.max() < FEWEST_STRENGTHS or np.median(values):
        return False
    return are_lines(values) and _plateaus(values, 2)[values > 0].mean() < 0.05
