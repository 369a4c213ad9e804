"""Borders of an image that was reduced for its model are placed at its own resolution."""

import numpy as np
import pytest
from skimage import data
from skimage.segmentation import find_boundaries

import segprob
from segprob.core.guide import Guide
from segprob.core.moves import Moves

ROWS, COLUMNS = np.indices((480, 512))
INSIDE = np.hypot(ROWS - 240, COLUMNS - 256) < 150 + 20 * np.sin(
    5 * np.arctan2(ROWS - 240, COLUMNS - 256)
)
SMALL = {"n_segments": 2, "max_pixels": 6000}


@pytest.fixture(scope="module")
def image():
    inner, outer = data.grass()[:480, :, None], data.gravel()[:480, :, None]
    tinted = np.where(INSIDE[..., None], inner * [1, 0.8, 0.6], outer * [0.6, 0.8, 1])
    return tinted.astype(np.uint8)


def border_error(labels):
    wrong = (labels == labels[240, 256]) != INSIDE
    return wrong[labels >= 0].sum() / find_boundaries(INSIDE, mode="inner").sum()


@pytest.mark.parametrize("model", ["guided", "student", "layered"])
def test_borders_are_within_half_a_pixel(image, model):
    result = segprob.segment(image, model, **SMALL)
    assert border_error(result.labels) < 0.5 and result.regions.max() == 1


def test_further_channels_place_the_border_too(image):
    noise = np.random.default_rng(0).normal(100, 3, (480, 512, 3))
    stack = np.dstack([noise, 100 + 30 * INSIDE + noise[::-1, :, 0] - 100, noise[:, ::-1]])
    assert border_error(segprob.segment(stack, "student", features="raw", **SMALL).labels) < 0.1


@pytest.mark.parametrize("model", ["guided", "student"])
def test_every_map_agrees_with_the_placed_borders_after_saving(image, model, tmp_path):
    mask = (COLUMNS > 40) & (ROWS + COLUMNS > 300)
    fitted = segprob.segment(image, model, mask=mask, **SMALL | {"n_segments": [2, 3]})
    result = segprob.load(fitted.save(tmp_path / "result.npz"))
    for found, expected in zip(
        (result, *result.alternatives), (fitted, *fitted.alternatives), strict=True
    ):
        np.testing.assert_array_equal(found.labels, expected.labels)
        np.testing.assert_array_equal(found.labels[mask], found.probs.argmax(axis=0)[mask])
    probs = result.probs
    np.testing.assert_allclose(
        result.entropy, -(probs * np.log(probs.clip(1e-30))).sum(0), atol=1e-4
    )
    near = np.argwhere(find_boundaries(INSIDE) & mask)[::5]
    samples = result.sample(100)
    joined = (samples[:, *near.T] == samples[:, 240, 256, None]).mean(axis=0)
    assert np.abs(result.same_segment([240, 256], near) - joined).mean() < 0.12


def test_a_segment_of_one_cell_is_not_smoothed_away():
    labels = np.zeros((9, 9), np.int32)
    labels[4, 4] = 1
    blank = Guide(np.zeros((72, 72, 3), np.uint8), np.zeros((72, 72), np.uint8))
    assert Moves(blank.moves(labels), labels.shape).enlarged(labels).sum() == 64


def test_a_scribble_on_the_wrong_side_of_a_border_stays(image):
    marks = np.zeros(INSIDE.shape, int)
    marks[10, 10:500], marks[240, 256:412] = 1, 2
    result = segprob.segment(image, "student", scribbles=marks, max_pixels=6000)
    assert (result.labels[marks > 0] == marks[marks > 0] - 1).all()
