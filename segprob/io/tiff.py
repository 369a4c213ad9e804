"""TIFF, with what its tags declare: axes, no-data, mask pages, thumbnails and display tables."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffPage, TiffPageSeries

from segprob.errors import InputError, check_size
from segprob.io.decoded import Decoded

CHANNEL_AXES = set("SCE")
# What slide scanners call the pictures that they store beside the slide.
SIDE_PICTURES = {"thumbnail", "label", "macro", "overview", "preview"}
# tifffile stores an (H, W, C) array as H pages. With more channels it could as well be a stack.
MOST_UNNAMED_CHANNELS = 32
PLAIN_COLOURS = PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE


@dataclass(frozen=True)
class _Layout:
    """The axes and lengths of a file's own planes. pages: these, if other files hold more."""

    axes: str
    shape: tuple[int, ...]
    pages: list[Any] | None = None


def decode_tiff(path: Path, channel_axis: int | None) -> Decoded | None:
    """None for a colour space, such as CMYK, that needs converting."""
    with tifffile.TiffFile(path) as tiff:
        series = _only_picture(tiff)
        layout = _own_layout(tiff, series)
        page = series.keyframe
        order = _axis_order(layout, series.kind == "shaped", channel_axis)
        size = [layout.shape[axis] for axis in order]
        check_size(*size)
        is_jpeg = page.compression == COMPRESSION.JPEG
        if page.photometric not in PLAIN_COLOURS and not (
            is_jpeg and page.photometric == PHOTOMETRIC.YCBCR
        ):
            return None
        if layout.pages is None:
            stored = series.asarray()
        else:
            stored = np.stack([own.asarray() for own in layout.pages])
        stored = np.moveaxis(stored.reshape(layout.shape), order, range(len(order)))
        values = stored.reshape(*size[:2], -1)
        opacity = {EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA} & set(page.extrasamples)
        decoded = Decoded(
            values,
            visible=_visible(tiff, page, values),
            alpha=bool(opacity) and values.shape[2] in (2, 4),
            alpha_by_default=bool(opacity) and series.kind == "shaped",
            inverted=page.photometric == PHOTOMETRIC.MINISWHITE,
            lossy=is_jpeg,
        )
        if page.samplesperpixel == 4 and not page.extrasamples:  # As OpenCV writes RGBA.
            decoded = replace(decoded, alpha=None)
        if page.photometric == PHOTOMETRIC.PALETTE and values.shape[2] == 1:
            for_display = tiff.is_imagej or tiff.is_ome or tiff.is_lsm or values.itemsize > 1
            decoded = replace(decoded, table=_table(page), display_table=for_display)
        return decoded.upright(page.tags.valueof("Orientation", 1))


def _only_picture(tiff: tifffile.TiffFile) -> TiffPageSeries:
    """The one series in this file that is neither a mask nor a smaller view."""
    pictures = [
        series
        for series in tiff.series
        if not (series.keyframe.is_reduced or series.keyframe.is_mask)
        and any(page is not None and page.parent is tiff for page in series.pages)
    ]
    pictures = [s for s in pictures if s.name.lower() not in SIDE_PICTURES] or pictures
    pictures = pictures or tiff.series[:1]
    if len(pictures) > 1:
        raise InputError(
            f"a multi-page TIFF of {len(pictures)} images; save each as a file of its own"
        )
    return pictures[0]


def _own_layout(tiff: tifffile.TiffFile, series: TiffPageSeries) -> _Layout:
    """An OME file describes its whole series, of which it may hold only some planes."""
    own = [n for n, page in enumerate(series.pages) if page is not None and page.parent is tiff]
    if len(own) == len(series.pages):
        return _Layout(series.axes, series.shape)
    plane = series.keyframe.shape
    places = np.unravel_index(own, series.shape[: -len(plane)])
    shape = (*(len(np.unique(place)) for place in places), *plane)
    return _Layout(series.axes, shape, [series.pages[n] for n in own])


def _axis_order(layout: _Layout, saved_as_array: bool, channel_axis: int | None) -> list[int]:
    """The places of the rows, the columns and, if there are any, the channels."""
    rows, columns = layout.axes.index("Y"), layout.axes.index("X")
    others = [n for n, side in enumerate(layout.shape) if side > 1 and n not in (rows, columns)]
    if not others or (len(others) == 1 and layout.axes[others[0]] in CHANNEL_AXES):
        return [rows, columns, *others]
    if len(others) == 1:
        order = sorted([rows, columns, *others])
        *size, last = (layout.shape[axis] for axis in order)
        if channel_axis is not None:
            channels = order.pop(channel_axis)
            return [*order, channels]
        unnamed = saved_as_array and layout.axes[others[0]] == "Q"
        if unnamed and last <= MOST_UNNAMED_CHANNELS and last < min(size):
            return order
    remedy = ", or set channel_axis= if one axis holds channels" if len(others) == 1 else ""
    raise InputError(
        f"a multi-page TIFF (axes {layout.axes}, shape {layout.shape}); "
        f"save each slice as a file of its own{remedy}"
    )


def _visible(tiff: tifffile.TiffFile, page: TiffPage, values: np.ndarray) -> np.ndarray | None:
    """False where a mask page or GDAL's no-data value says that nothing was measured."""
    visible: list[Any] = [
        series.asarray() > 0
        for series in tiff.series
        if series.keyframe.is_mask and series.shape == values.shape[:2]
    ]
    if (declared := page.tags.valueof("GDAL_NODATA")) is not None:
        nodata = float(declared.replace(",", "."))
        if values.dtype.kind == "f":  # Writers print the lowest float with as few as six digits.
            missing = np.isclose(values, np.float64(nodata), 2e-6, 0, equal_nan=True)
        else:
            missing = values == nodata
        # A true colour may be 0 or 255 in one channel; a measurement lacking one band is unusable.
        colours = page.photometric != PHOTOMETRIC.MINISBLACK and values.dtype == np.uint8
        visible.append(~(missing[..., :3].all(axis=2) if colours else missing.any(axis=2)))
    return np.logical_and.reduce(visible) if visible else None


def _table(page: TiffPage) -> np.ndarray | None:
    """(n, 3) uint8. TIFF's entries have 16 bits, though some writers fill only the low 8."""
    if page.colormap is None:
        return None
    return (page.colormap.T >> 8 * (page.colormap.max() > 255)).astype(np.uint8)
