"""Outliers, scale bars, units and types do not change the result."""

import numpy as np
import pytest
from inputs import GREY, HALVES, ari, asks_for, noise, two
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter
from skimage import data

import segprob
from segprob.core.reading import read_picture

pytestmark = pytest.mark.usefixtures("scratch")


def test_three_channels_in_unlike_units():
    image = noise(1, (64, 96, 3)) * [300, 0.05, 0.05] + [1000, 0, 0] + HALVES[..., None] * [0, 1, 0]
    assert ari(two(image).labels, HALVES) > 0.95


@pytest.mark.parametrize("model", ["student", "gaussian", "guided"])
@pytest.mark.parametrize(
    "where, value", [(np.s_[5, 5], 1e6), (np.s_[:3], -9999), (np.s_[240:244, 200:240], 60)]
)
def test_a_few_outliers_change_little(model, where, value):
    clean = (data.camera()[::2, ::2] / 255).astype("f4")
    marked = clean.copy()
    marked[where] = value
    first, second = (
        segprob.segment(image, model, n_segments=4).labels for image in (clean, marked)
    )
    assert ari(first, second) > 0.7


def test_scale_does_not_matter():
    image = (data.camera()[::2, ::2] / 255).astype("f4")
    assert (
        ari(segprob.segment(image).labels, segprob.segment(image * np.float32(1e-7)).labels) > 0.95
    )


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_one_pixel_does_not_break_a_sequence(dtype):
    frames = [(200 + 200.0 * HALVES + noise(15)).astype(dtype) for _ in range(3)]
    for frame, top in zip(frames, (500, 515, 500), strict=True):
        frame[0, 0] = top
    results = segprob.segment_many(frames, "student", n_segments=2, warm_start=True)
    assert all(np.mean(result.labels == results[0].labels) > 0.98 for result in results)


@pytest.mark.parametrize("features", ["rgb+steerable", "raw"])
@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_two_hot_pixels(features, dtype):
    image = (300 + 40.0 * HALVES + noise(5)).astype(dtype)
    image[3, 3] = image[40, 70] = 65535
    assert ari(two(image, features=features).labels, HALVES) > 0.95


def cells_on_noise():
    rows, columns = np.indices((240, 300))
    cells = gaussian_filter(1.0 * (np.hypot(rows % 60 - 30, columns % 60 - 30) < 6), 1.5)
    return np.random.default_rng(0).poisson(100 + 2000 * cells).astype("u2")


def faults(image, name):
    marked, random = image.copy(), np.random.default_rng(1)
    if name == "scale bar":
        marked[-12:-6, -70:-10] = 65535
    elif name == "caption":
        caption = Image.new("L", image.shape[1::-1])
        ImageDraw.Draw(caption).text((8, 4), "10 um  t=3 s", 255)
        ImageDraw.Draw(caption).rectangle((8, 18, 68, 21), 255)
        marked = np.maximum(marked, 257 * np.array(caption, "u2"))
    elif name == "hot pixels":
        hot = random.random(image.shape) < 0.004
        marked[hot] = random.integers(20_000, 65_535, hot.sum())
    return marked


@pytest.mark.parametrize("fault", ["scale bar", "caption", "hot pixels"])
@pytest.mark.parametrize("name", ["photograph", "cells", "textures"])
def test_the_rest_of_a_marked_image_keeps_its_contrast(name, fault):
    image = {
        "photograph": data.camera()[::2, ::2] * np.uint16(8),
        "cells": cells_on_noise(),
        "textures": (1000 + noise(20, (200, 200)) * (1 + 2 * (np.arange(200) > 99))).astype("u2"),
    }[name]
    clean, marked = (read_picture(x).span.item() for x in (image, faults(image, fault)))
    assert 0.8 < marked / clean < 1.6


def test_small_real_objects_are_not_clipped():
    image = cells_on_noise() + np.arange(300, dtype="u2") // 10
    assert read_picture(image).span.item() > 1800


@pytest.mark.parametrize("form", ["noise", "jpeg"])
def test_sparse_ink_is_the_picture_and_not_an_outlier(form):
    canvas = Image.new("L", (400, 300), 250)
    ImageDraw.Draw(canvas).ellipse((100, 80, 260, 220), outline=0, width=2)
    canvas.save("a.jpg")
    source = "a.jpg" if form == "jpeg" else np.array(canvas) + noise(1, (300, 400))
    assert read_picture(source).span.item() > 230


def test_a_start_in_other_units_is_asked_about():
    first = two(GREY)
    for same in (GREY / 255, GREY * np.uint16(257)):
        assert (two(same, start=first, refit=False).labels == first.labels).mean() > 0.99
    with asks_for("white"):
        two(GREY * 1.0, start=first)
    assert (
        two(GREY * 1.0, start=first, refit=False, white=255).labels == first.labels
    ).mean() > 0.99
