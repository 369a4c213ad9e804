"""The two ways to read stored numbers: as an image to segment, or as a map that annotates one."""

from dataclasses import replace
from typing import Any

import numpy as np

from segprob.errors import InputError
from segprob.io.decode import decode
from segprob.io.decoded import Decoded
from segprob.io.naming import naming
from segprob.io.settings import ImageReading

# A display table is a smooth ramp: the mean step between its entries is below this, out of 255.
SMOOTH_TABLE_STEP = 12


def read_image(source: Any, reading: ImageReading, raw: bool = False) -> Decoded:
    """The channels to segment and the pixels that count. ``raw`` keeps the stored values."""
    decoded = decode(source, reading.channel_axis)
    with naming(source):
        if _table_applies(decoded) if reading.palette is None else reading.palette:
            decoded = decoded.coloured()
        if _has_alpha(decoded, raw) if reading.alpha is None else reading.alpha:
            decoded = decoded.without_alpha() if decoded.values.shape[2] > 1 else decoded
    values = decoded.values
    if decoded.inverted and not raw:
        values = -values if values.dtype.kind == "f" else ~values
    if values.shape[2] == 3 and not raw:
        values = values[..., :1] if is_grey(values, decoded.visible) else values
    return replace(decoded, values=values)


def is_grey(values: np.ndarray, visible: np.ndarray | None = None) -> bool:
    """Whether (H, W, 3) values are equal in every channel. A few rows settle it for most images."""
    for rows in (np.s_[:: 1 + len(values) // 8], np.s_[:]):
        part = values[rows] if visible is None else values[rows][visible[rows]]
        if not all(np.array_equal(part[..., 0], part[..., n], equal_nan=True) for n in (1, 2)):
            return False
    return True


def _table_applies(decoded: Decoded) -> bool:
    if decoded.table is None or not decoded.display_table:
        return True
    used = decoded.table[: int(decoded.values.max()) + 1].astype(float)
    if len(used) > 1 and np.abs(np.diff(used, axis=0)).mean() > SMOOTH_TABLE_STEP:
        raise InputError(
            "its display table is no ramp, so it may be an indexed colour picture; set "
            "palette=true for those colours, or palette=false for the stored numbers"
        )
    return False


def _has_alpha(decoded: Decoded, raw: bool) -> bool:
    """A fourth channel is what the file declares, and otherwise data, unless it is constant."""
    if decoded.values.shape[2] != 4 or not (decoded.alpha is None or decoded.alpha_by_default):
        return bool(decoded.alpha)
    last = decoded.values[..., 3]
    if raw and decoded.alpha is None:
        return False
    if last.min() == last.max():
        return bool(last.max() > 0)
    has_alpha = decoded.alpha_by_default and not raw
    like_opacity = np.mean((last == last.max()) | (last == 0)) > 0.5
    if like_opacity != has_alpha:
        raise InputError(
            "the fourth channel could be opacity or a measurement; set alpha=true or alpha=false"
        )
    return has_alpha


def read_map(source: Any) -> Decoded:
    """A mask, scribbles or labels as stored: (H, W, 1) numbers, or (H, W, 3) colours."""
    if isinstance(source, np.ndarray) and source.ndim == 3 and len(source) == 1:
        source = source if source.shape[2] in (3, 4) else source[0]
    decoded = decode(source)
    with naming(source):
        if decoded.alpha or decoded.values.shape[2] == 4:
            decoded = decoded.without_alpha()
        if decoded.values.shape[2] not in (1, 3):
            raise InputError(f"a map is (H, W), or (H, W, 3) colours, not {decoded.values.shape}")
    if decoded.visible is not None and decoded.visible.all():
        decoded = replace(decoded, visible=None)
    if decoded.values.shape[2] == 3 and is_grey(decoded.values):
        decoded = replace(decoded, values=decoded.values[..., :1])
    return decoded


def check_aligned(name: str, shape: tuple[int, ...], size: tuple[int, ...]) -> None:
    if tuple(shape) != tuple(size):
        raise InputError(
            f"the {name} is {shape[0]}×{shape[1]} but the image is {size[0]}×{size[1]}; "
            "give them the same size"
        )


def full_scale(dtype: np.dtype) -> float:
    """The value of white that a type declares: its greatest for 8 and 16 bits, and otherwise 1."""
    return float(np.iinfo(dtype).max) if dtype.kind == "u" and dtype.itemsize <= 2 else 1.0
