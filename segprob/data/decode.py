"""Image files to arrays, at full depth and as a viewer shows them."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from segprob.errors import MAX_PIXELS, InputError, check_size, one_line

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp"}
IMAGE_SUFFIXES |= {
    ".ppm",
    ".pgm",
    ".pbm",
    ".pnm",
    ".jp2",
    ".avif",
    ".heic",
    ".heif",
    ".gif",
    ".npy",
}
# EXIF orientation: whether to mirror left to right, then how many quarter turns anticlockwise.
ORIENTATIONS = {2: (1, 0), 3: (0, 2), 4: (1, 2), 5: (1, 1), 6: (0, 3), 7: (1, 3), 8: (0, 1)}
PLAIN_MODES = ("1", "L", "LA", "RGB", "RGBA", "I", "F", "I;16", "I;16L", "I;16B", "I;16N")


@dataclass(frozen=True)
class Decoded:
    """values: (H, W[, C]). has_alpha: whether the last channel is opacity; None if unknown."""

    values: np.ndarray
    has_alpha: bool | None = None


@contextmanager
def naming(path: os.PathLike | str) -> Iterator[None]:
    """Turn whatever goes wrong with a file into one line that names it."""
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file; check the path") from error
    except UnidentifiedImageError as error:
        raise InputError(
            f"{path}: not an image that can be read; save it as PNG, TIFF or JPEG"
        ) from error
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{path}: past the limit of {MAX_PIXELS:,} pixels; crop or reduce the image"
        ) from error
    except InputError as error:
        if str(error).startswith(f"{path}:"):
            raise
        raise InputError(f"{path}: {error}") from error
    except MemoryError:
        raise
    except Exception as error:  # Each decoder has exception types of its own.
        raise InputError(f"{path}: cannot be read ({one_line(error)}); save it again") from error


def decode(path: Path, indices: bool = False) -> Decoded:
    """Read by content, whatever the suffix. With ``indices``, a palette is left unapplied."""
    with naming(path):
        with path.open("rb") as file:
            header = file.read(16)
        if imagecodecs.numpy_check(header):
            return Decoded(load_array(path))
        if imagecodecs.tiff_check(header):
            return _decode_tiff(path, indices)
        # Pillow warns a little below our own limit, which decode_pillow enforces.
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(path)
        with image:
            return decode_pillow(image, indices, path)


def load_array(path: Path) -> np.ndarray:
    """Map a ``.npy`` file, so that its size is known before any of it is read."""
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    if not isinstance(array, np.ndarray):
        raise InputError("an archive of arrays, not an image; save one array with numpy.save")
    return array


def decode_pillow(image: Image.Image, indices: bool = False, path: Path | None = None) -> Decoded:
    """Pixels of an open Pillow image; given its ``path``, 16-bit colour PNG keeps its depth."""
    check_size(image.height, image.width)
    # A phone's MPO is one photograph followed by previews or depth maps.
    if path and image.format != "MPO" and getattr(image, "n_frames", 1) > 1:
        raise InputError("holds several frames; save each as a file of its own")
    if path and image.format == "PNG" and image.mode in ("RGB", "RGBA"):
        values = imagecodecs.png_decode(path.read_bytes())
        has_alpha = values.shape[-1] in (2, 4)
    else:
        plain = image if indices and image.mode == "P" else _to_plain_mode(image)
        values, has_alpha = np.asarray(plain), plain.mode in ("LA", "RGBA")
    # Pillow turns a TIFF upright as it loads it, and drops the tag.
    return Decoded(_upright(values, image.getexif().get(ExifTags.Base.Orientation, 1)), has_alpha)


def _to_plain_mode(image: Image.Image) -> Image.Image:
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        screen = ImageCms.createProfile("sRGB")
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        return ImageCms.profileToProfile(image, source, screen, outputMode="RGB") or image
    if image.has_transparency_data and not image.mode.startswith("I"):
        return image.convert("RGBA")
    return image if image.mode in PLAIN_MODES else image.convert("RGB")


def _decode_tiff(path: Path, indices: bool) -> Decoded:
    with tifffile.TiffFile(path) as tiff:
        series, page = tiff.series[0], tiff.pages.first
        axes = series.axes
        others = [axis for axis in axes if axis not in "YX"]
        # tifffile stores a plain (H, W, C) array as H pages of W×C.
        as_array = series.kind == "shaped" and axes == "QYX" and series.shape[2] <= 32
        as_array = as_array and series.shape[2] < min(series.shape[:2])
        if as_array:
            axes, others = "YXC", ["C"]
        pictures = [s for s in tiff.series if not s.keyframe.is_reduced]
        if len(pictures) > 1 or len(others) > 1 or set(others) - set("SC"):
            raise InputError(
                f"a multi-page TIFF (axes {axes}, {len(tiff.pages)} pages); save each page as a "
                "file of its own, or the pages as channels of one (H, W, C) .npy array"
            )
        sizes = dict(zip(axes, series.shape, strict=True))
        check_size(sizes["Y"], sizes["X"], sizes[others[0]] if others else 1)
        kind = tifffile.PHOTOMETRIC
        decoded_to_rgb = page.photometric == kind.YCBCR and page.compression == 7
        if page.photometric not in (kind.MINISBLACK, kind.MINISWHITE, kind.RGB, kind.PALETTE) and (
            not decoded_to_rgb
        ):
            with Image.open(path) as image:
                return decode_pillow(image)
        values = series.asarray().transpose([axes.index(axis) for axis in ["Y", "X", *others]])
        if page.photometric == kind.PALETTE and not indices and page.colormap is not None:
            values = page.colormap.T[values.astype(np.uint16)]
        if page.photometric == kind.MINISWHITE:
            values = -values if values.dtype.kind == "f" else ~values
        has_alpha = values.ndim == 3 and values.shape[2] in (2, 4) and any(page.extrasamples)
        return Decoded(_upright(values, page.tags.valueof("Orientation", 1)), has_alpha)


def _upright(values: np.ndarray, orientation: int) -> np.ndarray:
    mirror, turns = ORIENTATIONS.get(int(orientation), (0, 0))
    return np.rot90(values[:, ::-1] if mirror else values, turns)
