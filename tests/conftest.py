import os
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from hypothesis import settings
from PIL import Image
from scipy.io import savemat

from segprob.cli.main import main
from segprob.io.datasets import find_root
from segprob.stimuli.layouts import curved_cells

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def networks_see_small_images(request, monkeypatch):
    """Enlarging a tiny image for the networks is slow, and only their quality needs it."""
    if not request.node.get_closest_marker("enlarged"):
        monkeypatch.setattr("segprob.contours.cues.LEAST_NETWORK_PIXELS", 3000)


@pytest.fixture(scope="session")
def shared():
    if not os.environ.get("SEGPROB_DATA"):
        pytest.skip("SEGPROB_DATA does not name a folder with BSDS500")
    return Path(os.environ["SEGPROB_DATA"])


@pytest.fixture(scope="session")
def bsds(shared):
    return find_root(shared)


@pytest.fixture(scope="session")
def reference(shared):
    if not (shared / "reference").is_dir():
        pytest.skip("SEGPROB_DATA has no outputs of the official benchmarks")
    return shared / "reference"


@pytest.fixture(scope="session")
def photo():
    """A small real photograph, (80, 120, 3) uint8."""
    return np.array(Image.fromarray(skimage.data.coffee()).resize((120, 80)))


def noisy_cells(size, count, seed):
    random = np.random.default_rng(seed)
    labels = curved_cells(size, count, random)
    colours = np.array([[200, 60, 50], [50, 160, 70], [60, 70, 200], [220, 210, 90], [40, 40, 40]])
    return (colours[labels] + random.normal(0, 8, (*size, 3))).clip(0, 255).astype(np.uint8), labels


@pytest.fixture(scope="session")
def cells():
    """A function from size, count and seed to a noisy image of coloured cells and its labels."""
    return noisy_cells


@pytest.fixture(scope="session")
def make_dataset():
    """A function that writes a data set in BSDS's layout, with two annotators an image."""

    def make(root, count=4, size=(48, 64), split="val"):
        for folder in ("images", "groundTruth"):
            (root / folder / split).mkdir(parents=True)
        for number in range(count):
            image, labels = noisy_cells(size, 3 + number % 2, number)
            Image.fromarray(image).save(root / "images" / split / f"{number}.png")
            cell = np.empty((1, 2), object)
            cell[0] = [
                {"Segmentation": (x + 1).astype(np.uint16)} for x in (labels, labels.clip(1))
            ]
            savemat(root / "groundTruth" / split / f"{number}.mat", {"groundTruth": cell})
        return root

    return make


@pytest.fixture
def dataset(tmp_path, make_dataset):
    return make_dataset(tmp_path / "data")


@pytest.fixture
def scratch(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys, scratch):
    """Run a command line in a scratch folder, and give its status, output and errors."""

    def run(*words):
        capsys.readouterr()
        return main([str(word) for word in words]), *capsys.readouterr()

    return run
