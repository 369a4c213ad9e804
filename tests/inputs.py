"""Small inputs whose right answers are plain, for the tests of reading and recording."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from sklearn.metrics import adjusted_rand_score

import segprob

ROWS, COLUMNS = np.mgrid[:64, :96]
HALVES = (COLUMNS > 48).astype(np.uint8)
BOX = (ROWS >= 10) & (ROWS < 30) & (COLUMNS >= 30) & (COLUMNS < 60)
CORNER = ROWS + COLUMNS < 30
TWO = ["model=student", "model.n_segments=2"]


def asks_for(setting):
    """An input with two fair readings is refused, with the setting that decides it."""
    return pytest.raises(segprob.InputError, match=f"{setting}=")


def noise(deviation, shape=HALVES.shape):
    return np.random.default_rng(0).normal(0, deviation, shape)


def two(image=None, **more):
    return segprob.segment(
        HALVES + noise(0.1) if image is None else image, "student", n_segments=2, **more
    )


def ari(first, second):
    return adjusted_rand_score(np.ravel(first), np.ravel(second))


def put(path, array):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path)


GREY = (60 + 120.0 * HALVES + noise(6)).astype(np.uint8)


def bars(seed=0):
    """Two fields of short lines, slanted opposite ways."""
    canvas, random = Image.new("L", (384, 384), 255), np.random.default_rng(seed)
    for y, x in np.mgrid[16:384:32, 16:384:32].reshape(2, -1).T + random.integers(-3, 4, (144, 2)):
        slant = 8 if x < 192 else -8
        ImageDraw.Draw(canvas).line([x - 8, y - slant, x + 8, y + slant], 0, 2)
    return np.array(canvas)


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
