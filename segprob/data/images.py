"""Any image that a user holds, as a validated Picture."""

import os
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from segprob.data.decode import Decoded, decode, decode_pillow, naming
from segprob.errors import InputError, check_size
from segprob.types import Picture


def to_array(source: Any, indices: bool = False) -> Decoded:
    """A path, Pillow image, (H, W[, C]) array or ([C, ]H, W) tensor, as an (H, W, C) array."""
    if isinstance(source, str | os.PathLike):
        decoded = decode(Path(source), indices)
    elif isinstance(source, Image.Image):
        # An image fresh from Image.open is read from its file, where 16-bit colour is whole.
        untouched = getattr(source, "tile", None) and source.tell() == 0
        path = Path(getattr(source, "filename", "") or "")
        fresh = untouched and path.is_file() and source.format != "JPEG"
        decoded = decode(path, indices) if fresh else decode_pillow(source, indices)
    elif isinstance(source, torch.Tensor):
        tensor = source.detach().cpu()
        tensor = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
        decoded = Decoded((tensor.permute(1, 2, 0) if tensor.ndim == 3 else tensor).numpy())
    else:
        decoded = Decoded(np.asarray(source))
    values = decoded.values
    with naming_source(source):
        if values.dtype.kind not in "buif":
            raise InputError(f"an image holds real numbers, not {values.dtype}")
        if values.ndim not in (2, 3):
            raise InputError(
                f"an image has 2 or 3 axes, not shape {values.shape}; "
                "pass several images to segment_many"
            )
        values = values if values.ndim == 3 else values[..., None]
        check_size(*values.shape)
        if values.shape[2] > 32 and (values.shape[0] in (1, 3, 4) or values.shape[1] in (3, 4)):
            raise InputError(
                f"read as {values.shape[:2]} pixels of {values.shape[2]} channels; "
                "arrays are (height, width, channels) and tensors (channels, height, width)"
            )
    return Decoded(values, decoded.has_alpha)


def naming_source(source: Any) -> Any:
    """A context in which errors name ``source``, if it is a file."""
    return naming(os.fspath(source)) if isinstance(source, str | os.PathLike) else nullcontext()


def check_aligned(name: str, shape: tuple[int, ...], size: tuple[int, ...]) -> None:
    if tuple(shape) != tuple(size):
        raise InputError(
            f"the {name} is {shape[0]}×{shape[1]} but the image is {size[0]}×{size[1]}; "
            "give them the same size"
        )


def split_alpha(decoded: Decoded) -> tuple[np.ndarray, np.ndarray | None]:
    """The (H, W, C) channels, and which pixels are not wholly transparent.

    A bare array does not say what its fourth channel is. It counts as opacity when most of it
    is either 0 or exactly white, which measured data never is.
    """
    values, has_alpha = decoded.values, decoded.has_alpha
    if has_alpha is None and values.shape[2] == 4:
        last = values[..., 3]
        opaque = last == last.max() if last.max() in (1, 255, 65535) else np.zeros_like(last, bool)
        has_alpha = np.mean(opaque | (last == 0)) > 0.5 and opaque.sum() > (last > 0).sum() / 2
    return (values[..., :-1], values[..., -1] > 0) if has_alpha else (values, None)


def full_strength(top: float) -> int:
    """The stored value of a certain boundary, in a map whose greatest value is ``top``."""
    return 1 if top <= 1 else 255 if top <= 255 else 65535


def read_mask(source: Any, size: tuple[int, ...]) -> np.ndarray:
    """(H, W) bool: the pixels to segment are those that are neither black nor transparent."""
    values, visible = split_alpha(to_array(source))
    with naming_source(source):
        check_aligned("mask", values.shape[:2], size)
        level = np.nan_to_num(values.max(axis=2))
        # Lossy saving and soft brushes leave a two-level mask with faint, scattered values.
        top, levels = level.max(), len(np.unique(level))
        two_level = levels > 8 and np.mean((level < 0.1 * top) | (level > 0.9 * top)) > 0.8
        keep = level > top / 2 if two_level and top in (1.0, 255, 65535) else level != 0
        if visible is not None and not visible.all():
            keep = keep & visible if (keep & visible).any() else visible
        return keep


def read_picture(source: Any, mask: Any = None, raw: bool = False) -> Picture:
    """Validate and stretch an image. With ``raw``, an array's channels stay as they are."""
    decoded = to_array(source)
    if raw and decoded.has_alpha is None:
        decoded = Decoded(decoded.values, has_alpha=False)
    values, valid = split_alpha(decoded)
    with naming_source(source):
        kept: list[Any] = [] if valid is None else [valid]
        if isinstance(source, np.ma.MaskedArray):
            kept.append(~np.atleast_3d(np.ma.getmaskarray(source)).any(axis=2))
        if mask is not None:
            kept.append(read_mask(mask, values.shape[:2]))
        valid = np.logical_and.reduce(kept) if kept else None
        if valid is not None and not valid.any():
            raise InputError("every pixel is masked or transparent; a mask is true where to keep")
        return _stretch(values, None if valid is None or valid.all() else valid, raw)


def _stretch(values: np.ndarray, valid: np.ndarray | None, raw: bool) -> Picture:
    pixels = np.empty((values.shape[2], *values.shape[:2]), np.float32)
    low, span = np.empty((2, len(pixels)))
    steps = None if raw else _integer_steps(values, valid)
    for index in range(len(pixels)):
        channel = np.array(values[..., index], np.float64)
        if steps:
            channel = np.rint(channel * steps) / steps
        counted = channel if valid is None else channel[valid]
        low[index], span[index] = counted.min(), np.ptp(counted)
        if not np.isfinite(span[index]):
            raise InputError("the image holds NaN or infinite values; leave them out with mask=")
        if valid is not None:
            channel[~valid] = low[index]
        channel -= low[index]
        np.divide(channel, span[index] or 1.0, out=pixels[index], casting="same_kind")
    alike = len(pixels) == 3 and np.ptp(low) == 0 and np.ptp(span) == 0
    if not raw and alike and all(np.array_equal(pixels[0], other) for other in pixels[1:]):
        pixels, low, span = pixels[:1].copy(), low[:1], span[:1]
    return Picture(
        pixels=torch.from_numpy(pixels),
        low=torch.from_numpy(low),
        span=torch.from_numpy(span),
        white=_white(values.dtype, (low + span).max()),
        valid=None if valid is None else torch.from_numpy(np.ascontiguousarray(valid)),
    )


def _integer_steps(values: np.ndarray, valid: np.ndarray | None) -> int | None:
    """The divisor, such as 255, by which short floats were made from integers, if they were.

    Undoing their rounding gives the integers' own result, bit for bit.
    """
    if values.dtype.kind != "f" or values.dtype.itemsize > 4:
        return None
    eps = float(np.finfo(values.dtype).eps)
    rows = values if valid is None else (row[kept] for row, kept in zip(values, valid, strict=True))
    candidates = [2**bits - 1 for bits in (8, 10, 12, 14, 16) if 2**bits * eps <= 0.25]
    for row in rows:
        if not (candidates and np.abs(row).max(initial=0) <= 1):
            return None
        exact = row.astype(np.float64)
        candidates = [n for n in candidates if (abs(np.rint(exact * n) / n - exact) <= eps).all()]
    return candidates[0] if candidates else None


def _white(dtype: np.dtype, highest: float) -> float:
    """Full intensity; it matters only when components pass from one image to another."""
    if dtype.kind == "u" and dtype.itemsize <= 2:
        return float(np.iinfo(dtype).max)
    return 1.0 if highest < 2 else 255.0 if highest < 512 else 65535.0
