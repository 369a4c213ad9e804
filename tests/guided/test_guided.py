import numpy as np
import pytest
from safetensors.torch import save_file
from skimage import data

import segprob
from segprob.contours import backbone
from segprob.evaluation.posterior import score_posterior, summarise_posterior
from segprob.evaluation.scores import Truth
from segprob.io.datasets import list_samples
from segprob.io.weights import SHIPPED, load_tensors, weights_path
from segprob.stimuli.layouts import softened, texture_mosaic
from segprob.stimuli.textures import Waves, blend

pytestmark = pytest.mark.enlarged


@pytest.fixture(scope="module")
def coffee():
    return segprob.segment(data.coffee()[::2, ::2])


def test_detail_orders_the_alternatives(coffee):
    scales = sorted((coffee, *coffee.alternatives), key=lambda part: part.report["scale"])
    counts = [part.n_segments for part in scales]
    assert counts == sorted(counts) and counts[0] < coffee.n_segments < counts[-1]
    finer = segprob.segment(data.coffee()[::2, ::2], detail=0.7)
    np.testing.assert_array_equal(
        finer.labels, next(p for p in scales if p.report["scale"] == 0.7).labels
    )


def test_same_segment_is_symmetric_and_follows_the_labels(coffee):
    a, b = np.random.default_rng(0).integers(0, coffee.size, (2, 3000, 2))
    same = coffee.same_segment(a, b)
    np.testing.assert_array_equal(same, coffee.same_segment(b, a))
    joined = coffee.labels[tuple(a.T)] == coffee.labels[tuple(b.T)]
    assert same[joined].mean() > 0.6 > 0.2 > same[~joined].mean()


def counts_in(samples):
    return [len(np.unique(sample[sample >= 0])) for sample in samples]


@pytest.mark.parametrize("count", [1, 3, 40])
def test_the_answer_and_every_sample_have_n_segments(photo, count):
    result = segprob.segment(photo, n_segments=count, mask=np.indices((80, 120)).sum(axis=0) > 30)
    assert np.unique(result.labels).tolist() == list(range(-1, count))
    assert set(counts_in(result.sample(40))) == {count}
    assert (result.same_segment([[40, 5]], [[20, 110], [70, 60]]) == 1).all() == (count == 1)


def test_detail_conditions_the_samples(coffee):
    scales = sorted((coffee, *coffee.alternatives), key=lambda part: part.report["scale"])[::4]
    a, b = np.random.default_rng(0).integers(0, coffee.size, (2, 3000, 2))
    assert (np.diff([np.mean(counts_in(part.sample(24))) for part in scales]) > 0).all()
    assert (np.diff([part.same_segment(a, b).mean() for part in scales]) < 0).all()


def test_no_detail_is_one_segment_in_every_sample(photo):
    assert not segprob.segment(photo, detail=0).sample(20).any()


@pytest.mark.parametrize("max_pixels", [None, 4000])
def test_every_sample_obeys_the_scribbles(photo, max_pixels):
    marks = np.zeros((80, 120), int)
    marks[5, 5:25], marks[40, 50:70], marks[42, 50:70] = 1, 2, 3
    samples = segprob.segment(photo, scribbles=marks, max_pixels=max_pixels).sample(50)
    assert (samples[:, marks > 0] == marks[marks > 0] - 1).all()
    assert set(counts_in(samples)) == {3} and len(np.unique(samples, axis=0)) == 50


def test_borders_wander_between_samples_of_one_partition(cells):
    image, labels = cells((200, 300), 2, 0)
    samples = segprob.segment(image, n_segments=2).sample(9)
    scores = [segprob.evaluate(sample, labels).ari for sample in samples]
    assert 0.93 < np.median(scores) < 1 and len(set(scores)) == 9


def blended_orientations(difference):
    whites = np.random.default_rng(0).standard_normal((2, 256, 256))
    fields = [Waves(30 + turn).noise(w) for turn, w in zip((0, difference), whites, strict=True)]
    return blend(np.stack(fields), softened(np.indices((256, 256))[1] // 128, 10))


def test_doubt_remains_when_the_answer_is_one_segment():
    result = segprob.segment(blended_orientations(20), detail=0.4)
    assert result.n_segments == 1 and not result.entropy.any() and result.uncertainty.max() > 0.05


def test_a_stage_that_a_folder_lacks_comes_from_the_shipped_weights(photo, tmp_path):
    with pytest.raises(segprob.InputError, match="no weights"):
        segprob.segment(photo, weights=tmp_path)
    for name in ("boundary_deep", "guided"):
        save_file(
            load_tensors(weights_path(name, SHIPPED)), weights_path(name, tmp_path), {"format": "1"}
        )
    own, shipped = (segprob.segment(photo, weights=folder) for folder in (tmp_path, None))
    np.testing.assert_array_equal(own.sample(2), shipped.sample(2))


def test_blended_orientations_part_as_they_differ():
    chances = []
    for difference in (0, 20, 45, 90):
        result = segprob.segment(blended_orientations(difference))
        chances.append(
            result.same_segment([128, 80], [[row, 176] for row in range(40, 220, 20)]).mean()
        )
    assert chances[0] > 0.85 and max(chances[2:]) < 0.35 and chances[0] > chances[1] > chances[3]


def test_a_grey_mosaic_of_unseen_textures_is_segmented():
    textures = [
        data.brick(),
        data.grass(),
        data.gravel(),
        data.text(),
        data.immunohistochemistry()[..., 0],
    ]
    image, labels = texture_mosaic(
        [t[..., None] for t in textures], (256, 256), np.random.default_rng(0)
    )
    assert segprob.evaluate(segprob.segment(image, n_segments=5), labels).ari > 0.8


def test_a_missing_backbone_names_the_model_that_needs_none(photo, tmp_path):
    with pytest.raises(segprob.InputError, match="model=student"):
        segprob.segment(photo, backbone=tmp_path)


def test_the_backbone_loads_from_a_folder(photo, tmp_path):
    (tmp_path / "model.safetensors").symlink_to(backbone.download(backbone.DINO))
    np.testing.assert_array_equal(
        segprob.segment(photo, backbone=tmp_path).labels, segprob.segment(photo).labels
    )


@pytest.fixture(scope="module")
def scored(bsds):
    """Every twentieth image of val, with its annotations."""
    samples = list_samples(bsds, "val")[::20]
    return samples, [Truth(sample.annotations()) for sample in samples]


@pytest.mark.parametrize(
    ("model", "above_people", "calibration", "energy"),
    [("guided", 0.012, 0.03, 0.5), ("layered", 0.045, 0.06, 1.0)],
)
def test_the_shipped_probabilities_predict_people(
    bsds, scored, model, above_people, calibration, energy
):
    samples, truths = scored
    results = [segprob.segment(sample.image, model) for sample in samples]
    extras = [score_posterior(*pair, 6, 0) for pair in zip(results, truths, strict=True)]
    scores = summarise_posterior(extras)["uncertainty"]
    assert scores["brier"] < scores["human_brier"] + above_people
    assert scores["calibration_error"] < calibration and scores["energy_distance"] < energy
    if model == "guided":  # It also beats gPb's best threshold for each image.
        ours = [
            segprob.evaluate(r, s.truths).covering for r, s in zip(results, samples, strict=True)
        ]
        gpb = (
            segprob.evaluate(bsds / f"ucm2/val/{s.id}.mat", s.truths, thresholds=20)
            for s in samples
        )
        assert np.mean(ours) > np.mean([scores.covering.max() for scores in gpb])
