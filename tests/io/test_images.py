import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, ImageOps

import segprob
from segprob.core.reading import read_picture
from segprob.io.hints import read_mask
from segprob.io.settings import Reading


def pillow(name, **options):
    return lambda image, folder: (
        Image.fromarray(image).save(folder / name, **options) or folder / name
    )


def tiff(change=lambda image: image, **options):
    def write(image, folder):
        tifffile.imwrite(folder / "a.tif", change(image), **options)
        return folder / "a.tif"

    return write


def deep_png(image, folder):
    (folder / "a.png").write_bytes(imagecodecs.png_encode(image.astype(np.uint16) * 3 + 500))
    return folder / "a.png"


def opaque(image):
    return np.dstack([image, np.full(image.shape[:2], 255, np.uint8)])


FORMS = {
    "png": pillow("a.png"),
    "bmp": pillow("a.bmp"),
    "webp": pillow("a.webp", lossless=True),
    "png named jpg": pillow("a.JPG", format="PNG"),
    "tiff named png": pillow("a.png", format="TIFF", compression="tiff_lzw"),
    "11 bits in a 16-bit png": deep_png,
    "16-bit png through pillow": lambda image, folder: Image.open(deep_png(image, folder)),
    "12-bit big-endian tiff": tiff(lambda x: x.astype(np.uint16) * 16, byteorder=">"),
    "float tiff": tiff(lambda x: x / 255, compression="zlib", photometric="rgb"),
    "planar tiff": tiff(lambda x: x.transpose(2, 0, 1), planarconfig="separate", photometric="rgb"),
    "imagej channels": tiff(lambda x: x.transpose(2, 0, 1), imagej=True, metadata={"axes": "CYX"}),
    "npy": lambda image, folder: np.save(folder / "a.npy", image) or folder / "a.npy",
    "float 0-1": lambda image, _: (image / 255).astype(np.float32),
    "float 0-255": lambda image, _: image.astype(float),
    "big-endian": lambda image, _: image.astype(">i4"),
    "negative strides": lambda image, _: np.asfortranarray(image[::-1])[::-1],
    "offset": lambda image, _: image + np.uint16(60_000),
    "tensor": lambda image, _: torch.tensor(image).permute(2, 0, 1).float().requires_grad_(),
    "pillow": lambda image, _: Image.fromarray(image),
    "opaque alpha": lambda image, _: opaque(image),
    "opaque float alpha": lambda image, _: opaque(image) / 255,
}


@pytest.mark.parametrize("form", FORMS)
def test_storage_never_changes_the_answer(photo, tmp_path, form):
    # The layered search would turn even a last-bit difference into another partition.
    assert_reads_as(FORMS[form](photo, tmp_path), photo, tolerance=0)
    stored = FORMS[form](photo, tmp_path)
    expected = segprob.segment(photo, "student", n_segments=3, max_iterations=8).labels
    np.testing.assert_array_equal(
        segprob.segment(stored, "student", n_segments=3, max_iterations=8).labels, expected
    )


def assert_reads_as(source, expected, tolerance=1e-6):
    found = read_picture(source).intensities()
    torch.testing.assert_close(found, read_picture(expected).intensities(), atol=tolerance, rtol=0)


def test_grey_in_its_many_forms(photo, tmp_path):
    grey = photo[..., 1]
    assert_reads_as(np.dstack([grey] * 3), grey)
    assert_reads_as(pillow("a.png")(grey.astype(np.uint16) * 16, tmp_path), grey)
    assert_reads_as(tiff(photometric="miniswhite")(255 - grey, tmp_path), grey)
    assert_reads_as(Image.fromarray(grey).convert("LA"), grey)


@pytest.mark.parametrize("name", ["a.png", "a.gif", "a.tif"])
def test_a_palette_gives_colours_in_an_image(photo, tmp_path, name):
    indexed = Image.fromarray(photo).quantize(50)
    indexed.save(tmp_path / name)
    assert_reads_as(tmp_path / name, np.array(indexed.convert("RGB")))


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_cmyk_looks_as_a_viewer_shows_it(photo, tmp_path, name):
    Image.fromarray(photo).convert("CMYK").save(
        tmp_path / name, **({"quality": 100} if "jpg" in name else {})
    )
    assert_reads_as(tmp_path / name, photo, 0.03)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(photo, tmp_path, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(photo).save(tmp_path / name, exif=exif)
    shown = np.array(ImageOps.exif_transpose(Image.open(tmp_path / name)))
    assert_reads_as(tmp_path / name, shown)
    assert_reads_as(Image.open(tmp_path / name), shown)


def test_transparency_is_a_mask(photo, tmp_path):
    image = opaque(photo)
    image[:30, :, 3] = 0
    for source in (
        Image.fromarray(image),
        tiff()(image, tmp_path),
        pillow("a.png")(image, tmp_path),
        pillow("a.tif")(image, tmp_path),
    ):
        np.testing.assert_array_equal(read_picture(source).valid, image[..., 3] > 0)


def test_a_fourth_channel_of_data_is_not_opacity(photo):
    picture = read_picture(np.dstack([photo, photo[::-1, :, 0]]))
    assert len(picture.pixels) == 4 and picture.valid is None


def test_a_mask_saved_as_jpeg_keeps_its_shape(tmp_path):
    disc = np.hypot(*(np.indices((64, 64)) - 30)) < 20
    np.testing.assert_array_equal(
        read_mask(pillow("m.jpg")(np.uint8(255 * disc), tmp_path), (64, 64), Reading()), disc
    )


def huge_png(_, folder):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 12_000, 12_000, 8, 2, 0, 0, 0))
    (folder / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b""))
    return folder / "a.png"


def truncated(name):
    def write(image, folder):
        path = pillow(name)(image, folder)
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        return path

    return write


def pages(image, folder):
    Image.fromarray(image).save(
        folder / "a.tif", save_all=True, append_images=[Image.fromarray(image[:40])]
    )
    return folder / "a.tif"


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (tiff(lambda x: np.stack([x[..., 0]] * 5)), "multi-page"),
        (pages, "multi-page"),
        (tiff(lambda x: np.where(x[..., 0] > 200, np.nan, 0.5)), "NaN"),
        (huge_png, "past the limit"),
        (truncated("a.jpg"), "cannot be read"),
        (truncated("a.png"), "cannot be read"),
        (truncated("a.tif"), "cannot be read"),
        (lambda _, folder: folder / "absent.png", "no such file"),
        (
            lambda _, folder: np.save(folder / "a.npy", np.array([{}])) or folder / "a.npy",
            "cannot be read",
        ),
        (lambda _, folder: (folder / "a.png").touch() or folder / "a.png", "not an image"),
    ],
)
def test_a_bad_file_gives_one_line_that_names_it(photo, tmp_path, write, message):
    path = write(photo, tmp_path)
    with pytest.raises(segprob.InputError, match=message) as caught:
        segprob.segment(path, "student")
    assert str(caught.value).startswith(str(path)) and "\n" not in str(caught.value)
