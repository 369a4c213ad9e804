"""What a user may already know about an image: a mask, scribbles, probabilities, contours."""

from pathlib import Path
from typing import Any

import numpy as np

from segprob.errors import MAX_SEGMENTS, InputError
from segprob.io.decoded import Decoded
from segprob.io.images import check_aligned, read_map
from segprob.io.labels import colour_codes, to_labels
from segprob.io.naming import is_path, naming
from segprob.io.settings import Reading
from segprob.io.strengths import MOST_MEDIAN, to_strengths
from segprob.io.variables import read_variables, sole_variable

UNMARKED = -1
# A mask with more levels than this may be soft, and one with fewer numbers its objects.
MOST_HARD_LEVELS = 8


def read_mask(source: Any, size: tuple[int, ...], reading: Reading) -> np.ndarray:
    """(H, W) bool: the pixels to segment are those that are neither 0 nor transparent."""
    decoded = _read_marks(source, "mask", size, reading)
    level = np.nan_to_num(decoded.values.max(axis=2))
    visible = np.ones(size, bool) if decoded.visible is None else decoded.visible
    if reading.mask_threshold is not None:
        return visible & (level > reading.mask_threshold)
    if decoded.lossy:
        return level > level.max() / 2
    if decoded.visible is not None and not (level[visible] != 0).any():
        return visible  # Black paint on a transparent layer.
    with naming(source):
        _check_hard(level, visible)
    return visible & (level != 0)


def _check_hard(level: np.ndarray, visible: np.ndarray) -> None:
    """Stop where "non-zero is kept" is unlikely to be what the mask means."""
    levels = np.unique(level[visible])
    if len(levels) < 2:
        return
    middle = (float(levels[0]) + float(levels[-1])) / 2
    faint = (level > 0) & (level < middle)
    fractional = len(levels) > 2 and (levels != np.round(levels.astype(float))).any()
    if levels[0] < 0 or (levels[0] > 0 and visible.all()):
        cause = f"its least value is {levels[0]:g}, not 0"
    elif fractional or (len(levels) > MOST_HARD_LEVELS and _mostly_rims(level, faint)):
        cause = "it has soft edges"
    else:
        return
    raise InputError(
        f"a mask keeps its non-zero pixels, but {cause}; "
        f"set mask_threshold= to keep those above a level, such as {middle:g}"
    )


def _mostly_rims(level: np.ndarray, chosen: np.ndarray) -> bool:
    """Whether most chosen pixels lie next to a higher value, as on a slope and not a plateau."""
    from scipy.ndimage import maximum_filter

    level = level.astype(np.float32)
    return bool((maximum_filter(level, 3) > level)[chosen].sum() > chosen.sum() / 2)


def read_scribbles(
    source: Any, size: tuple[int, ...], valid: np.ndarray | None, reading: Reading
) -> np.ndarray:
    """(H, W) segment numbers, in the order of the map's values, and UNMARKED elsewhere."""
    decoded = _read_marks(source, "scribble map", size, reading)
    with naming(source):
        labels = to_labels(decoded)
        marked = _marked(decoded, labels, reading.unmarked)
        marked = marked if valid is None else marked & valid
        values, numbers = np.unique(labels[marked], return_inverse=True)
        scribbles = np.full(size, UNMARKED, np.int32)
        scribbles[marked] = numbers
        if decoded.lossy or _blends(scribbles) > 1:
            raise InputError(
                f"scribbles= has {len(values)} values, many of them blends at the strokes' edges; "
                "draw with a hard-edged brush, and save as PNG"
            )
        if not 2 <= len(values) <= MAX_SEGMENTS:
            raise InputError(
                f"the scribbles mark {len(values)} segments inside the mask; give scribbles= "
                f"2 to {MAX_SEGMENTS} values, and leave the rest 0 or set unmarked="
            )
        return scribbles.astype(np.int16)


def _marked(decoded: Decoded, labels: np.ndarray, unmarked: int | None) -> np.ndarray:
    """0 is unmarked. Transparency or negative numbers take that role, as does white without 0."""
    channels = decoded.values.shape[2]

    def grey(value: float) -> int:
        return int(colour_codes(np.full((1, 1, channels), value, decoded.values.dtype))[0, 0])

    if unmarked is not None:
        return (labels >= 0) & (labels != (grey(unmarked) if channels > 1 else unmarked))
    blank, zero = labels < 0, labels == 0
    white = labels == (255 if channels == 1 else grey(max(decoded.values.max(), 1)))
    if blank.any() and blank.sum() >= zero.sum():
        return ~blank
    if zero.any() and not blank.any() and white.mean() <= 0.5:
        return ~zero
    if not zero.any() and white.mean() > 0.5:
        return ~white & ~blank
    if decoded.visible is not None and zero.any():
        return ~blank & ~zero
    raise InputError(
        "it is unclear which value of the scribbles means no stroke; "
        "set unmarked=0, or unmarked=255 for white paper"
    )


def _blends(scribbles: np.ndarray) -> int:
    """How many of the marks lie mostly beside another mark, as anti-aliasing leaves them."""
    beside = np.zeros(scribbles.shape, bool)
    for here, there in ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])):
        touch = (scribbles[here] != scribbles[there]) & (scribbles[here] != UNMARKED)
        touch &= scribbles[there] != UNMARKED
        beside[here] |= touch
        beside[there] |= touch
    marked = scribbles != UNMARKED
    counts = np.bincount(scribbles[marked])
    rims = np.bincount(scribbles[marked], beside[marked]) > counts / 2
    return int(rims.sum()) if len(counts) > 2 else 0


def _read_marks(source: Any, name: str, size: tuple[int, ...], reading: Reading) -> Decoded:
    """The stored numbers, unless a palette shows its black or white under another number."""
    decoded = read_map(_unpacked(source, ("mask", "scribbles", "labels")))
    with naming(source):
        check_aligned(name, decoded.values.shape[:2], size)
        if decoded.table is None or reading.palette is False or decoded.visible is not None:
            return decoded
        if reading.palette:
            return read_map(decoded.coloured().values)
        shown = decoded.table.take(np.unique(decoded.values), axis=0, mode="clip")
        if decoded.table[0].any() and not shown.any(axis=1).all():
            raise InputError(
                f"the {name}'s palette shows a number other than 0 as black; "
                "set palette=true to go by its colours, or palette=false by its numbers"
            )
    return decoded


def _unpacked(source: Any, names: tuple[str, ...]) -> Any:
    """The array in a ``.mat`` or ``.npz`` file; any other source as it is."""
    if not is_path(source) or Path(source).suffix.lower() not in (".mat", ".npz"):
        return source
    with naming(source):
        return sole_variable(read_variables(Path(source)), names)[1]


def read_prior(source: Any, size: tuple[int, ...], valid: np.ndarray | None) -> np.ndarray:
    """(K, H, W) probabilities from an array, a tensor, or a ``.npy`` or ``.npz`` file."""
    maps = _unpacked(source, ("probs",))
    with naming(source):
        maps = np.load(maps, allow_pickle=False) if is_path(maps) else maps
        maps = maps.detach().cpu().float() if hasattr(maps, "detach") else maps
        maps = np.asarray(maps).astype(np.float32)
        if maps.shape[1:] != size or len(maps) > MAX_SEGMENTS:
            raise InputError(f"the prior is {maps.shape}; give (K, {size[0]}, {size[1]})")
        if valid is not None:
            maps[:, ~valid] = 1
        if not (np.isfinite(maps).all() and maps.min() >= 0):
            raise InputError("the prior holds negative or NaN values; give probabilities")
        maps += 1e-12
        return maps / maps.sum(axis=0)


def read_contours(source: Any, size: tuple[int, ...], valid: np.ndarray | None) -> np.ndarray:
    """(H, W) strengths in [0, 1], from an image, an array or a ``ucm2`` file."""
    values = read_map(_unpacked(source, ("ucm2",))).coloured().values.max(axis=2)
    with naming(source):
        if values.shape == tuple(2 * side + 1 for side in size):
            values = values[2::2, 2::2]
        check_aligned("contour map", values.shape, size)
        strength = to_strengths(values if valid is None else np.where(valid, values, 0))
        if np.median(strength) > MOST_MEDIAN:
            raise InputError("contours= is mostly white; give strong lines on 0, not dark on white")
        return strength.astype(np.float32)
