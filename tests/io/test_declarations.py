"""What a file declares decides how it is read, and what it leaves open is asked for."""

from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from inputs import BOX, CORNER, GREY, HALVES, TWO, ari, asks_for, noise, two
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage import data

import segprob
from segprob.cli.main import main
from segprob.core.reading import read_picture

pytestmark = pytest.mark.usefixtures("scratch")


@pytest.mark.parametrize("value", ["-9999", "nan"])
def test_geotiff_nodata_is_masked(value):
    band = np.where(CORNER, float(value), 0.2 + 0.4 * HALVES + noise(0.03)).astype("f4")
    tifffile.imwrite("a.tif", band, extratags=[(42113, "s", 0, value, True)], metadata=None)
    labels = two("a.tif").labels
    assert ((labels < 0) == CORNER).all() and ari(labels[~CORNER], HALVES[~CORNER]) > 0.95


def test_a_tiff_mask_page_is_a_mask():
    with tifffile.TiffWriter("a.tif") as tiff:
        tiff.write(GREY, metadata=None)
        tiff.write(~CORNER, photometric="mask", subfiletype=4, metadata=None)
    assert ((two("a.tif").labels < 0) == CORNER).all()


def test_a_thumbnail_is_not_the_image():
    with tifffile.TiffWriter("a.tif") as tiff:
        tiff.write(GREY[::8, ::8], subfiletype=1, metadata=None)
        tiff.write(GREY, metadata=None)
    assert two("a.tif").labels.shape == (64, 96)


@pytest.mark.parametrize("shape", [(1, 64, 96), (64, 96, 1), (1, 1, 64, 96)])
def test_tiff_axes_of_length_one(shape):
    tifffile.imwrite("a.tif", GREY.reshape(shape))
    assert two("a.tif").labels.shape == (64, 96)


def test_a_display_table_is_not_data():
    ramp = np.arange(256, dtype=np.uint16) * 257
    tifffile.imwrite("a.tif", GREY, imagej=True, colormap=np.stack([0 * ramp, ramp, 0 * ramp]))
    mean = two("a.tif", features="raw").parameters["mean"]
    assert mean.shape == (2, 1) and np.allclose(np.sort(mean[:, 0]), [60, 180], atol=2)


def test_grey_png_transparency():
    Image.fromarray(np.where(CORNER, 65535, GREY * np.uint16(99)).astype("u2")).save(
        "a.png", transparency=65535
    )
    assert ((two("a.png").labels < 0) == CORNER).all()


def test_sixteen_bit_colour_ppm():
    image = (1000 + 60.0 * HALVES[..., None] + noise(5, (64, 96, 3))).astype(">u2")
    Path("a.ppm").write_bytes(b"P6 96 64 65535\n" + image.tobytes())
    assert np.allclose(
        np.sort(two("a.ppm", features="raw").parameters["mean"][:, 0]), [1000, 1060], atol=2
    )


def test_a_fourth_measured_channel():
    image = 900 + noise(30, (64, 96, 4)) + 600.0 * HALVES[..., None] * [0, 0, 0, 1]
    tifffile.imwrite("a.tif", image.astype(np.uint16))
    assert ari(two("a.tif", features="raw").labels, HALVES) > 0.95


def levels(source, **more):
    return np.sort(two(source, features="raw", **more).parameters["mean"][:, 0])


@pytest.mark.parametrize(
    ("dtype", "value", "text"),
    [("i2", -32768, "-32768"), ("u2", 0, "0"), ("f4", np.finfo("f4").min, "-3.40282e+38")],
)
def test_nodata_of_any_type_in_any_band(dtype, value, text):
    bands = np.dstack([GREY] * 5).astype(dtype)
    bands[CORNER, 2] = value
    tags = {"extratags": [(42113, "s", 0, text, True)], "metadata": None}
    tifffile.imwrite("a.tif", bands, photometric="minisblack", planarconfig="contig", **tags)
    assert ((two("a.tif").labels < 0) == CORNER).all()


def test_a_pure_colour_is_not_nodata():
    image = np.dstack([GREY, 0 * GREY, GREY]) * ~CORNER[..., None]
    tifffile.imwrite("a.tif", image, extratags=[(42113, "s", 0, "0", True)], metadata=None)
    assert ((two("a.tif").labels < 0) == CORNER).all()


@pytest.mark.parametrize("ome", [False, True])
def test_a_pyramid_is_its_largest_level(ome):
    with tifffile.TiffWriter("a.tif", ome=ome) as tiff:
        tiff.write(GREY, subifds=int(ome) or None, metadata={} if ome else None)
        tiff.write(GREY[::2, ::2], subfiletype=1, metadata=None)
        if ome:
            tiff.write(GREY[::8, ::8], metadata={"Name": "thumbnail"})
    assert ari(two("a.tif").labels, HALVES) > 0.95


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("alone", [False, True])
def test_one_file_of_an_ome_series_is_its_own_planes(channels, alone):
    planes = "".join(
        f'<TiffData FirstT="{t}" FirstC="{c}" IFD="{c}" PlaneCount="1">'
        f'<UUID FileName="t{t}.ome.tif">urn:uuid:{t}</UUID></TiffData>'
        for t in range(3)
        for c in range(channels)
    )
    for t in [1] if alone else range(3):
        xml = (
            '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{t}"><Image ID="Image:0"><Pixels DimensionOrder="XYCZT" Type="uint8" '
            f'SizeX="96" SizeY="64" SizeC="{channels}" SizeZ="1" SizeT="3">'
            f"{planes}</Pixels></Image></OME>"
        )
        stack = np.stack([GREY + 10 * t] * channels)
        tifffile.imwrite(f"t{t}.ome.tif", stack, description=xml, metadata=None)
    assert np.allclose(levels("t1.ome.tif"), [70, 190], atol=1)
    assert len(read_picture("t1.ome.tif").pixels) == channels


def test_a_display_table_that_is_no_ramp_is_asked_about():
    table = np.random.default_rng(0).integers(0, 65535, (3, 256)).astype("u2")
    tifffile.imwrite("a.tif", GREY, imagej=True, colormap=table)
    with asks_for("palette"):
        two("a.tif")
    assert np.allclose(levels("a.tif", palette=False), [60, 180], atol=1)


def test_an_inverted_display_leaves_raw_values_alone():
    tifffile.imwrite("a.tif", GREY // 2, photometric="miniswhite")
    assert np.allclose(levels("a.tif"), [30, 90], atol=1)


DEEP = (1000 + 60.0 * HALVES[..., None] + noise(5, (64, 96, 3))).astype("u2")
ENCODED = {
    "jp2": lambda x: imagecodecs.jpeg2k_encode(x, level=0, bitspersample=12),
    "avif": lambda x: imagecodecs.avif_encode(x, level=100, bitspersample=12),
    "png": imagecodecs.png_encode,
    "pnm": lambda x: b"P%d 96 64 4095\n" % (x.ndim + 3) + x.astype(">u2").tobytes(),
}


@pytest.mark.parametrize("suffix", ENCODED)
@pytest.mark.parametrize("image", [DEEP, DEEP[..., 0].copy()], ids=["colour", "grey"])
def test_twelve_bits_keep_their_values(suffix, image):
    Path(f"a.{suffix}").write_bytes(ENCODED[suffix](image))
    assert np.allclose(levels(f"a.{suffix}"), [1000, 1060], atol=1)


@pytest.mark.parametrize("orientation", [1, 6])
def test_heic_is_read_upright(orientation):
    exif, image = Image.Exif(), Image.fromarray(np.dstack([GREY] * 3))
    exif[0x0112] = orientation
    image.info["exif"] = exif.tobytes()
    pillow_heif.encode(
        "RGB", image.size, image.tobytes(), "a.heic", exif=exif.tobytes(), quality=90
    )
    assert ari(two("a.heic").labels, np.rot90(HALVES, -(orientation == 6))) > 0.95


@pytest.mark.parametrize("mode", ["L", "RGB", "P"])
def test_a_transparent_colour_is_masked(mode):
    image = Image.fromarray(GREY * ~CORNER).convert(mode)
    image.save("a.png", transparency=(0, 0, 0) if mode == "RGB" else 0)
    for source in ("a.png", Image.open("a.png").copy()):
        assert ((two(source).labels < 0) == CORNER).all()


@pytest.mark.parametrize("channels", [2, 5, 31, 100])
@pytest.mark.parametrize("form", ["array", "npy", "tif"])
def test_channels_or_slices_first(channels, form):
    source = HALVES + noise(0.1, (channels, 64, 96))
    if form != "array":
        (np.save if form == "npy" else tifffile.imwrite)(f"a.{form}", source)
        source = f"a.{form}"
    with asks_for("channel_axis"):
        two(source)
    assert ari(two(source, channel_axis=0).labels, HALVES) > 0.95


def test_the_shell_takes_the_settings_that_its_messages_name():
    np.save("a.npy", HALVES + noise(0.1, (5, 64, 96)))
    assert main(["segment", "a.npy", *TWO, "out=o"]) == 1
    assert main(["segment", "a.npy", *TWO, "out=o", "channel_axis=0"]) == 0
    assert ari(segprob.load("o/a").labels, HALVES) > 0.95


def test_a_saturated_fourth_channel_is_asked_about():
    marker = np.clip(gaussian_filter(BOX * 1.0, 1) * 600, 0, 255).astype("u1")
    image = np.dstack([data.astronaut()[:64, :96], marker])
    with asks_for("alpha"):
        two(image)
    assert (two(image, alpha=False).labels >= 0).all()
    assert ((two(image, alpha=True).labels >= 0) == (marker > 0)).all()


def test_a_measured_channel_that_a_writer_called_alpha_is_asked_about():
    image = 900 + noise(30, (64, 96, 4)) + 600.0 * HALVES[..., None] * [0, 0, 0, 1]
    tifffile.imwrite("a.tif", image.astype(np.uint16))
    with asks_for("alpha"):
        two("a.tif")
    assert ari(two("a.tif", alpha=False).labels, HALVES) > 0.95
