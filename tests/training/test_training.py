from functools import partial

import numpy as np
import pytest
import torch
from inputs import snapshot

import segprob
from segprob.contours.backbone import Folders
from segprob.contours.network import BoundaryNetwork
from segprob.io.datasets import list_samples
from segprob.io.weights import load_tensors
from segprob.runtime import CPU
from segprob.training import boundary, crops, examples
from segprob.training.course import Course
from segprob.training.layered import fit_pitman_yor


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(examples, "STIMULI_PER_PHOTOGRAPH", 1)
    monkeypatch.setattr(crops, "CROP", 112)
    monkeypatch.setattr(torch.optim, "Muon", partial(torch.optim.Muon, ns_steps=1))
    monkeypatch.setattr(boundary, "BATCH", 2)
    monkeypatch.setattr(boundary, "PLAIN_BATCH", 2)


def test_pitman_yor_parameters_are_recovered_from_the_restaurant_process():
    random, partitions = np.random.default_rng(0), []
    for _ in range(100):
        sizes = np.array([1.0])
        for count in range(1, 150):
            table = random.choice(
                len(sizes) + 1, p=np.r_[sizes - 0.25, 1.5 + 0.25 * len(sizes)] / (count + 1.5)
            )
            sizes = np.r_[sizes, 0] if table == len(sizes) else sizes
            sizes[table] += 1
        partitions.append(np.repeat(np.arange(len(sizes)), sizes.astype(int)))
    assert fit_pitman_yor(partitions) == pytest.approx([0.25, 1.5], rel=0.2)


def test_interrupted_training_resumes_to_the_same_weights(make_dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(boundary, "CHECKPOINT_STEPS", 4)
    samples = list_samples(make_dataset(tmp_path / "data", 2, (168, 182)), "val")
    shown, losses = examples.photographs_of(samples, Course()), []
    plan = boundary.Plan(BoundaryNetwork, 12, Folders(), CPU, 0, BoundaryNetwork().state_dict())

    def interrupt(name, value, step):
        if step == 10:
            raise KeyboardInterrupt

    def train(name, log):
        boundary.train_network(plan, shown, tmp_path / name, Course(log=log))
        return load_tensors(tmp_path / name)

    with pytest.raises(KeyboardInterrupt):
        train("stopped.safetensors", interrupt)
    whole = train("whole.safetensors", lambda name, value, step: losses.append(value))
    torch.testing.assert_close(train("stopped.safetensors", lambda *_: None), whole)
    assert losses[2] < losses[0]


def test_crops_keep_image_lines_and_labels_together(cells):
    image, labels = cells((150, 260), 3, 0)
    flat = torch.from_numpy(labels / 2).float().expand(3, -1, -1)
    example = examples.Example.of(flat, torch.from_numpy(labels)[None], "photograph", 0)
    for image, target, humans in zip(
        *crops.random_crops([example] * 12, np.random.default_rng(0)), strict=True
    ):
        brightness, labels, near = image[:, 2::4, 2::4].mean(0), humans[0], target[1, 2::4, 2::4]
        assert np.corrcoef(brightness.flatten(), labels.flatten())[0, 1] > 0.95
        crossed = labels[:, 1:] != labels[:, :-1]
        assert torch.maximum(near[:, 1:], near[:, :-1])[crossed].mean() > 0.9 > 3 * near.mean()


def test_training_from_the_shipped_weights_keeps_what_they_knew(cli, make_dataset, photo, tmp_path):
    root = make_dataset(tmp_path / "data", 2, (168, 182), "train")
    assert cli("train", f"data.root={root}", "start=shipped", "effort=0.2", "out=out")[0] == 0
    own, shipped = (segprob.segment(photo, weights=w) for w in ("out/weights", None))
    assert not np.array_equal(own.boundaries, shipped.boundaries)
    assert segprob.evaluate(own, shipped.labels).covering > 0.8
    log = (tmp_path / "out/train.log").read_text()
    assert "stage 3 of 3: seating" in log and "boundary_deep/boundary" in log
    status, _, errors = cli("train", f"data.root={root}", "start=nowhere", "out=other")
    assert status == 1 and "nowhere: holds no weights" in errors


@pytest.mark.parametrize(
    ("trained", "used"),
    [("layered", ["layered"]), ("layered_guided", ["layered_guided", "guided"])],
)
def test_train_writes_weights_that_the_models_use(
    cli, make_dataset, cells, tmp_path, trained, used
):
    root = make_dataset(tmp_path / "data", 2, (168, 182), "train")
    words = (
        "train",
        f"model={trained}",
        "model.proposals=10",
        "model.superpixels=60",
        f"data.root={root}",
        "out=out",
    )
    assert cli(*words, "effort=0.001")[0] == 0
    assert list(tmp_path.glob("out/tensorboard/events*"))
    image, labels = cells((168, 182), 3, 9)
    for model in used:
        own, shipped = (
            segprob.segment(image, model, n_segments=3, weights=w) for w in ("out/weights", None)
        )
        assert not np.array_equal(own.probs, shipped.probs)
        assert own.n_segments == 3 and segprob.evaluate(own, labels).ari > 0.5
    assert "trained already" in cli(*words, "effort=0.001")[1]
    before = snapshot("out/weights")
    for change in (["effort=0.002"], ["effort=0.001", "model.rank=4"]):
        status, _, errors = cli(*words, *change)
        assert status == 1 and "overwrite=true" in errors and snapshot("out/weights") == before
    assert f"Trained {trained}." in cli(*words, *change, "overwrite=true")[1]
    assert snapshot("out/weights") != before


def test_chosen_stages_are_trained_on_the_shipped_network(cli, make_dataset, tmp_path):
    root = make_dataset(tmp_path / "data", 2, (60, 90), "train")
    words = "train", "model=layered_all", "model.superpixels=60", f"data.root={root}", "effort=0.01"
    assert cli(*words, "stages=[layered_all]", "out=out")[0] == 0
    assert [path.stem for path in (tmp_path / "out/weights").iterdir()] == ["layered_all"]
    status, _, errors = cli(*words, "stages=[seating]", "out=out")
    assert status == 1 and "unknown stage 'seating'" in errors
