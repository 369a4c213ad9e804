"""Flat artwork gets exact shapes, textures are left to the model, and noise changes neither."""

import numpy as np
import pytest
from inputs import ari, bars, noise
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

import segprob
from segprob.core.reading import read_picture

pytestmark = pytest.mark.usefixtures("scratch")


def test_clean_gratings_are_textures():
    rows, columns = np.indices((256, 256))
    image = (np.where(columns >= 128, columns // 16, rows // 16) % 2 * 255).astype("u1")
    assert ari(segprob.segment(image, n_segments=2).labels, columns >= 128) > 0.85


def test_a_faint_ramp_is_not_twenty_certain_segments():
    assert (
        segprob.segment(np.tile(np.linspace(118, 138, 256).astype("u1"), (200, 1))).n_segments <= 3
    )


@pytest.mark.parametrize("seed", [0, 1])
def test_clean_bars_are_textures(seed):
    assert ari(segprob.segment(bars(seed)).labels, np.indices((384, 384))[1] >= 192) > 0.8


def logo(zoom=1):
    """An image, and its four shapes."""
    canvas = Image.new("L", (160 * zoom, 120 * zoom))
    pen = ImageDraw.Draw(canvas)
    pen.ellipse([zoom * x for x in (10, 10, 70, 70)], 1)
    pen.polygon([zoom * x for x in (90, 20, 150, 40, 100, 100)], 2)
    pen.rectangle([zoom * x for x in (20, 95, 75, 105)], 3)
    shapes = np.array(canvas)
    return np.array([[255, 255, 255], [200, 0, 0], [0, 60, 160], [0, 0, 0]], "u1")[shapes], shapes


@pytest.mark.parametrize("model", ["student", "guided", "layered"])
@pytest.mark.parametrize("deviation", [0, 0.01, 2])
@pytest.mark.parametrize("max_pixels", [None, 2000])
def test_a_logo_has_exact_edges_whatever_its_noise_or_size(model, deviation, max_pixels):
    image, shapes = logo()
    noisy = (image + noise(deviation, image.shape)).clip(0, 255)
    noisy[60, 5] = 1e4
    assert ari(segprob.segment(noisy, model, max_pixels=max_pixels).labels, shapes) == 1


@pytest.mark.parametrize("model", ["student", "guided"])
def test_a_trace_of_noise_leaves_a_texture_as_it_was(model):
    image = bars()[:256, 64:320]
    noisy = (image + noise(1.5, image.shape)).round().clip(0, 255).astype("u1")
    clean, traced = (segprob.segment(x, model, n_segments=2).labels for x in (image, noisy))
    np.testing.assert_array_equal(clean, traced)


@pytest.mark.parametrize(("model", "deviation"), [("student", 1), ("guided", 0), ("guided", 1)])
def test_a_large_line_drawing_keeps_its_closed_shapes(model, deviation):
    canvas = Image.new("L", (2400, 1600), 255)
    pen = ImageDraw.Draw(canvas)
    pen.ellipse((200, 200, 1000, 1000), outline=0)
    pen.polygon((1300, 300, 2200, 500, 1500, 1400), outline=0)
    result = segprob.segment(np.array(canvas) + noise(deviation, (1600, 2400)), model)
    inside = result.regions[[600, 700, 1500], [600, 1650, 100]]
    assert len(set(inside)) == 3
    assert (result.regions == inside[0]).sum() == pytest.approx(np.pi * 400**2, rel=0.01)


def test_shading_and_photographs_are_not_artwork(photo):
    disc = 1.0 * (np.hypot(*(np.indices((200, 200)) - 100)) < 60)
    step = disc + 0.03 * (np.arange(200) > 20) + noise(0.02, disc.shape)
    dots = np.random.default_rng(0).random((200, 200)) < 0.5
    on_blank = np.pad(photo, ((300,), (300,), (0,)))
    assert read_picture(disc).cleaned().flat
    for image in (gaussian_filter(disc, 3), step, dots, on_blank):
        assert not read_picture(image).cleaned().flat
