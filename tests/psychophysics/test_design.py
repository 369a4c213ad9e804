import csv
import json

import numpy as np
import pytest
from PIL import Image
from scipy import stats

import segprob
from segprob.numerics.merging import connect

HALVES = np.indices((128, 256))[1] // 128


def spectrum_peak(image):
    """The power-weighted orientation of the stripes in degrees, and log₂ frequency's moments."""
    window = np.outer(*map(np.hanning, image.shape))
    power = abs(np.fft.fft2((image - image.mean()) * window)).ravel() ** 2
    down, across = (
        x.ravel() for x in np.meshgrid(*map(np.fft.fftfreq, image.shape), indexing="ij")
    )
    angle = np.degrees(np.angle(power @ np.exp(2j * np.arctan2(across, down))) / 2) % 180
    octaves = np.log2(np.hypot(down, across).clip(1e-2))
    return angle, np.average(octaves, weights=power), np.cov(octaves, aweights=power) ** 0.5


def test_each_segment_has_the_orientation_frequency_bandwidth_and_contrast_asked_for():
    asked = {"orientation": (30, 100), "frequency": (0.1, 0.25), "contrast": (0.3, 0.1)}
    stimulus = segprob.make_stimulus(layout=HALVES, bandwidth=(0.3, 0.15), **asked)
    np.testing.assert_array_equal(stimulus.truth.labels, HALVES)
    for k, half in enumerate(np.hsplit(stimulus.image, 2)):
        angle, octave, bandwidth = spectrum_peak(half)
        assert angle == pytest.approx(asked["orientation"][k], abs=4)
        assert 2**octave == pytest.approx(asked["frequency"][k], rel=0.15)
        assert bandwidth == pytest.approx((0.3, 0.15)[k], rel=0.25)
        assert half.std() / half.mean() == pytest.approx(asked["contrast"][k], rel=0.1)


def test_bars_follow_the_layout_and_softness_is_a_gaussian_blur():
    stimulus = segprob.make_stimulus(
        layout=HALVES, texture="bar", orientation=(20, 120), softness=5, contrast=(1, 0.5)
    )
    halves = stimulus.image[:, :110], stimulus.image[:, 146:]
    assert [spectrum_peak(half)[0] for half in halves] == pytest.approx([20, 120], abs=8)
    assert [half.max() for half in halves] == pytest.approx([1, 0.75], abs=0.01)
    expected = stats.norm.cdf(np.arange(256), 127.5, 5)
    np.testing.assert_allclose(stimulus.truth.probs[1, 0], expected, atol=0.002)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_segments": 3, "orientation": (0, 90)}, "2 values for 3 segments"),
        ({"layout": np.ones((2, 8, 8))}, "sum to 1"),
        ({"layout": np.arange(64).reshape(8, 8)}, "at most 16"),
        ({"frequency": 4}, "frequency"),
        ({"size": (9000, 9000)}, "8192"),
    ],
)
def test_a_faulty_stimulus_names_its_setting(settings, message):
    with pytest.raises(segprob.InputError, match=message):
        segprob.make_stimulus(**settings)


def test_the_grid_has_about_k_n_squared_pairs_that_connect_it():
    trials = segprob.make_trials((100, 200), grid=20, n_segments=3, repeats=2)
    points, numbers = np.unique(trials.ends.reshape(-1, 2), axis=0, return_inverse=True)
    pairs, shown = np.unique(np.sort(numbers.reshape(2, -1).T), axis=0, return_counts=True)
    assert len(points) == 400 and 1180 < len(pairs) <= 1200 and set(shown) == {2}
    assert not connect(400, pairs).any() and (pairs[:, 0] != pairs[:, 1]).all()


def test_saved_trials_load_as_conditions_and_their_export_scores(tmp_path):
    Image.fromarray(HALVES.astype(np.uint8)).save(image := tmp_path / "halves.png")
    trials = segprob.make_trials(image, grid=5)
    with trials.save(tmp_path / "trials.csv").open() as file:
        rows = list(csv.DictReader(file))
    listed = json.loads(trials.save(tmp_path / "trials.json").read_text())
    assert all(name.isidentifier() for name in rows[0])  # PsychoPy makes variables of them.
    assert [int(row["col2"]) for row in rows] == [row["col2"] for row in listed]
    with pytest.raises(FileExistsError):
        trials.save(tmp_path / "trials.csv")
    for row in listed:
        key = "f" if row["centred_x1"] * row["centred_x2"] > 0 else "j"
        row |= {"go.rt": 3, "key_resp.keys": key, "key_resp.rt": "[0.5]", "participant": "007"}
    with (export := tmp_path / "export.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, listed[0])
        writer.writeheader()
        writer.writerows(listed)
    truth, keys = segprob.Segmentation.from_labels(HALVES), {"same_key": "f", "different_key": "j"}
    centred = {
        f"{n}{end}": f"centred_{a}{end}" for n, a in (("row", "y"), ("col", "x")) for end in "12"
    }
    for reading in ({}, {"columns": centred, "units": "centred"}):
        scores = segprob.score_pairs(truth, export, **keys, **reading)
        assert scores.brier == 0 and set(scores.judgements.times) == {0.5}
        assert set(scores.judgements.subjects) == {"007"}


def test_disputed_pairs_are_those_that_one_result_joins_and_the_other_parts():
    first, second = (
        segprob.Segmentation.from_labels(np.indices((90, 90))[1] > n) for n in (40, 60)
    )
    ends = segprob.make_trials(first, second, design="disputed", count=50).ends
    assert ends.shape == (2, 50, 2)
    assert (abs(first.same_segment(*ends) - second.same_segment(*ends)) == 1).all()
    with pytest.raises(segprob.InputError, match="agree on every pair"):
        segprob.make_trials(first, first, design="disputed")
