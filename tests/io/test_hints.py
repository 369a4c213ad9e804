"""Masks and scribbles are their stored numbers, and belong to their own image."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import tifffile
from inputs import (
    BOX,
    COLUMNS,
    GREY,
    HALVES,
    ROWS,
    TWO,
    ari,
    asks_for,
    noise,
    put,
    two,
)
from PIL import Image, ImageDraw
from scipy.io import savemat
from scipy.ndimage import gaussian_filter

import segprob
from segprob.cli.main import main

pytestmark = pytest.mark.usefixtures("scratch")


def test_boolean_tiff_mask():
    tifffile.imwrite("m.tif", BOX)
    assert ((two(mask="m.tif").labels >= 0) == BOX).all()


def test_palette_mask():
    mask = Image.fromarray(BOX.astype("u1"))
    mask.putpalette([60, 0, 90, 250, 230, 40])
    mask.save("m.png")
    assert ((two(mask="m.png").labels >= 0) == BOX).all()


def test_zero_is_unmarked_in_a_trimap():
    marks = np.select([COLUMNS < 60, COLUMNS > 80], [1, 2], 0)
    labels = two((COLUMNS > 70) + noise(0.1), scribbles=marks).labels
    assert np.mean(labels == (COLUMNS > 70)) > 0.97


def test_an_image_never_takes_another_ones_mask():
    (
        put("images/a/f.png", GREY),
        put("images/b/f.png", GREY),
        put("masks/b/f.png", BOX.astype("u1") * 255),
    )
    assert main(["segment", "images", *TWO, "mask=masks", "out=o"]) == 1


def kept(mask, **more):
    return two(mask=mask, **more).labels >= 0


def test_a_mask_saved_through_a_colour_map_is_asked_about():
    plt.imsave("m.png", BOX)
    with asks_for("mask_threshold"):
        kept("m.png")
    assert (kept("m.png", mask_threshold=170) == BOX).all()


@pytest.mark.parametrize("top", [0.99, 255])
def test_a_soft_mask_is_asked_about(top):
    soft = top * gaussian_filter(BOX * 1.0, 2)
    soft = soft.astype("u1") if top > 1 else soft
    with asks_for("mask_threshold"):
        kept(soft)
    assert abs(kept(soft, mask_threshold=top / 2).sum() - 600) < 40


def test_an_instance_mask_keeps_every_object():
    mask = np.where(BOX, 1 + COLUMNS // 6 + 5 * (ROWS // 10), 0).astype("u1")
    mask[0] = 255
    assert (kept(mask) == (mask > 0)).all()


def test_a_palette_that_starts_with_white_is_asked_about():
    mask = Image.fromarray((~BOX).astype("u1"))
    mask.putpalette([255, 255, 255, 0, 0, 0])
    mask.save("m.png")
    with asks_for("palette"):
        kept("m.png")
    assert (kept("m.png", palette=True) == BOX).all()


@pytest.mark.parametrize("form", ["mat", "npz", "layer", "leading axis"])
def test_other_forms_of_a_mask(form):
    savemat("m.mat", {"roi": BOX})
    np.savez("m.npz", BOX)
    layer = np.dstack([0 * GREY] * 3 + [BOX * np.uint8(255)])
    assert (kept({"layer": layer, "leading axis": BOX[None]}.get(form, f"m.{form}")) == BOX).all()


def strokes(paper, colours=("red", "lime"), zoom=1):
    canvas = Image.new("RGBA" if paper is None else "RGB", (96 * zoom, 64 * zoom), paper)
    for colour, ends in zip(colours, [(5, 5, 38, 8), (62, 12, 88, 50)], strict=True):
        ImageDraw.Draw(canvas).line([zoom * x for x in ends], colour, 3 * zoom)
    return canvas.resize((96, 64), Image.BOX)


@pytest.mark.parametrize("paper", ["black", "white", None])
def test_hard_strokes_on_any_paper(paper):
    assert ari(segprob.segment(GREY, "student", scribbles=strokes(paper)).labels, HALVES) > 0.95


@pytest.mark.parametrize("paper", ["black", "white"])
def test_anti_aliased_strokes_are_refused(paper):
    with asks_for("scribbles"):
        segprob.segment(GREY, "student", scribbles=strokes(paper, zoom=4))


def test_a_black_stroke_on_white_is_asked_about():
    marks = strokes("white", ("black", "red"))
    with asks_for("unmarked"):
        segprob.segment(GREY, "student", scribbles=marks)
    assert (
        ari(segprob.segment(GREY, "student", scribbles=marks, unmarked=255).labels, HALVES) > 0.95
    )


@pytest.mark.parametrize(
    ("images", "masks", "inputs", "masked"),
    [
        ("a/f b/f", "a/f b/f", "images", {"a-f-png", "b-f-png"}),
        ("a/f b/f", "b/f_mask", "images", {"b-f-png"}),
        ("a/f b/f", "f", "images", set()),
        ("a/f", "b/f", "images/a/f.png", set()),
        ("a/f", "f", "images", {"f"}),
        ("a/x/f b/x/f", "a/x/f", "images", 1),
    ],
)
def test_masks_follow_their_subfolders(images, masks, inputs, masked):
    for name in images.split():
        put(f"images/{name}.png", GREY)
    for name in masks.split():
        put(f"masks/{name}.png", BOX)
    main(["segment", inputs, *TWO, "mask=masks", "out=o", "log_images=0"])
    done = {path.parent.name for path in Path("o").glob("*/result.npz")}
    assert done == masked or len(done) == masked


def test_an_earlier_result_serves_as_a_prior():
    first = two()
    again = two(prior=first.save("a.npz"))
    assert (again.labels == first.labels).mean() > 0.99
