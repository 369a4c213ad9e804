"""What test_simulated_device.py runs in its other process."""

import threading
from unittest import mock

import numpy as np
import skimage.data
from PIL import Image
from simulated_cuda import simulated_cuda

import segprob
from segprob.cli.main import main
from segprob.core.reading import read_picture

PHOTOGRAPHS = (
    *("coffee", "chelsea", "rocket", "astronaut"),
    *("camera", "coins", "immunohistochemistry", "hubble_deep_field"),
)


def without_enlarging():
    return mock.patch("segprob.contours.cues.LEAST_NETWORK_PIXELS", 3000)


def agreement(image, model, **settings):
    with without_enlarging():
        expected = segprob.segment(image, model, device="cpu", **settings)
        with simulated_cuda() as stats:
            found = segprob.segment(image, model, **settings)
    assert stats.launches and not [kind for kind in stats.kinds if kind[0] == "outer bmm"]
    return segprob.evaluate(found.labels.clip(0), expected.labels.clip(0)).ari


def hinted_agreement(image, labels, model, hint):
    rows = np.indices(labels.shape)[0]
    hints = {
        "mask": lambda: rows + np.arange(labels.shape[1]) > 20,
        "scribbles": lambda: (labels + 1) * (rows % 9 == 0),
        "prior": lambda: 0.1 + 0.7 * np.eye(3)[:, labels],
        "start": lambda: segprob.segment(image, model, n_segments=3, device="cpu"),
    }
    return agreement(image, model, **{hint: hints[hint]()})


def costs(model, **settings):
    """Operators and waits an image, in a batch of 8 at 240×160. The weights are there already."""
    images = [Image.fromarray(getattr(skimage.data, name)()) for name in PHOTOGRAPHS]
    with without_enlarging(), simulated_cuda() as stats:
        segprob.segment(images[0].resize((30, 20)), model)
        stats.reset()
        segprob.segment_many([image.resize((240, 160)) for image in images], model, **settings)
    return stats.launches.total() / len(images), stats.waits.total() / len(images)


def memory(channels, count):
    image = segprob.sample_image((120, 160), channels=channels).image.astype(np.float32)
    model = segprob.StudentMixture(n_segments=count, features="raw", max_iterations=2)
    with simulated_cuda() as stats:
        segprob.segment(image, model)
    return stats.peak - stats.base, model.memory(read_picture(image, raw=True))


def overlapped_sizes():
    """With so little memory each image is a batch, and each waits for another to begin."""
    many, pair = segprob.StudentMixture.many, threading.Barrier(2, timeout=60)

    def together(*given):
        pair.wait()
        return many(*given)

    images = [skimage.data.coffee()[: 20 + n, :30] for n in range(4)]
    with simulated_cuda(free=1), mock.patch.object(segprob.StudentMixture, "many", together):
        return [result.size[0] for result in segprob.segment_many(images, "student", n_segments=2)]


def training(*words):
    with (
        without_enlarging(),
        mock.patch("segprob.training.examples.STIMULI_PER_PHOTOGRAPH", 1),
        mock.patch("segprob.training.crops.CROP", 56),
        mock.patch.multiple("segprob.training.boundary", BATCH=2, PLAIN_BATCH=2),
        simulated_cuda() as stats,
    ):
        return main(["train", "effort=0.001", *words]), dict(stats.launches)
