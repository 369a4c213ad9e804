"""Files, Pillow images, arrays and tensors as their stored numbers, at full depth and upright."""

import io
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import imagecodecs
import netpbmfile
import numpy as np
import pillow_heif
import torch
from PIL import ExifTags, Image, ImageCms

from segprob.errors import InputError, check_size
from segprob.io.decoded import Decoded, channels_last
from segprob.io.naming import is_path, naming
from segprob.io.tiff import decode_tiff

PLAIN_MODES = ("1", "L", "LA", "RGB", "RGBA", "I", "F", "I;16", "I;16L", "I;16B", "I;16N")
# Pillow cuts these formats to 8 bits or rescales them, so it reads only their headers.
FULL_DEPTH = {
    "PNG": lambda path: imagecodecs.png_decode(path.read_bytes()),
    "JPEG2000": lambda path: imagecodecs.jpeg2k_decode(path.read_bytes()),
    "AVIF": lambda path: imagecodecs.avif_decode(path.read_bytes()),
    "PPM": netpbmfile.imread,
}
DEEP_MODES = ("L", "LA", "RGB", "RGBA", "I", "I;16")
SEVERAL_FRAMES = "holds several frames; save each as a file of its own"


def decode(source: Any, channel_axis: int | None = None) -> Decoded:
    """A path, Pillow image, (H, W[, C]) array or ([C, ]H, W) tensor."""
    if is_path(source):
        with naming(source):
            return _decode_file(Path(source), channel_axis)
    if isinstance(source, Image.Image):
        # An image fresh from Image.open is read from its file, where its depth is whole.
        untouched = getattr(source, "tile", None) and source.tell() == 0
        path = Path(getattr(source, "filename", "") or "")
        if untouched and path.is_file() and source.format != "JPEG":
            return decode(path, channel_axis)
        return _decode_pillow(source)
    if isinstance(source, torch.Tensor):
        tensor = source.detach().cpu()
        tensor = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
        return Decoded(channels_last(tensor.numpy(), 0, channel_axis))
    values = channels_last(np.asarray(source), 2, channel_axis)
    if isinstance(source, np.ma.MaskedArray):
        hidden = channels_last(np.ma.getmaskarray(source), 2, channel_axis)
        return Decoded(values, visible=~hidden.max(axis=2))
    return Decoded(values)


def _decode_file(path: Path, channel_axis: int | None) -> Decoded:
    """Read by content, whatever the suffix."""
    with path.open("rb") as file:
        header = file.read(16)
    if imagecodecs.numpy_check(header):
        return decode(load_array(path), channel_axis)
    if imagecodecs.tiff_check(header) and (decoded := decode_tiff(path, channel_axis)):
        return decoded
    if pillow_heif.get_file_mimetype(header).startswith("image/hei"):
        return _decode_heif(path)
    # Pillow warns a little below our own limit, which _decode_pillow enforces.
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        image = Image.open(path)
    with image:
        # A phone's MPO is one photograph followed by previews or depth maps.
        if image.format not in ("MPO", "TIFF") and getattr(image, "n_frames", 1) > 1:
            raise InputError(SEVERAL_FRAMES)
        return _decode_pillow(image, path)


def load_array(path: Path) -> np.ndarray:
    """Map a ``.npy`` file, so that its size is known before any of it is read."""
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    if not isinstance(array, np.ndarray):
        raise InputError("an archive of arrays, not an image; save one array with numpy.save")
    return array


def _decode_heif(path: Path) -> Decoded:
    """The image that the file names as its primary one; the library turns it upright."""
    image = pillow_heif.open_heif(path, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    check_size(image.size[1], image.size[0])
    return Decoded(np.atleast_3d(np.array(image)), alpha=image.has_alpha, lossy=True)


def _decode_pillow(image: Image.Image, path: Path | None = None) -> Decoded:
    check_size(image.height, image.width)
    if image.mode == "P":
        table = np.array(image.getpalette() or [], np.uint8).reshape(-1, 3)
        opacity = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
        visible = None if opacity is None else np.asarray(opacity) > 0
        decoded = Decoded(np.atleast_3d(np.asarray(image)), visible, alpha=False, table=table)
    else:
        if path and image.format in FULL_DEPTH and image.mode in DEEP_MODES:
            values = np.atleast_3d(FULL_DEPTH[image.format](path))
        else:
            values = np.atleast_3d(np.asarray(_to_plain_mode(image)))
        if values.shape[:2] != (image.height, image.width):
            raise InputError(SEVERAL_FRAMES)
        decoded = Decoded(values, alpha=values.shape[2] in (2, 4))
        if not decoded.alpha and (clear := image.info.get("transparency")) is not None:
            decoded = replace(decoded, visible=(values != clear).any(axis=2))
    decoded = replace(decoded, lossy=image.format in ("JPEG", "MPO"))
    # Pillow turns a TIFF upright as it loads it, and drops the tag.
    return decoded.upright(image.getexif().get(ExifTags.Base.Orientation, 1))


def _to_plain_mode(image: Image.Image) -> Image.Image:
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        screen = ImageCms.createProfile("sRGB")
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        return ImageCms.profileToProfile(image, source, screen, outputMode="RGB") or image
    if image.mode in PLAIN_MODES:
        return image
    return image.convert("RGBA" if image.has_transparency_data else "RGB")
