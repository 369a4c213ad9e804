"""Every member of a result is a summary of the distribution that ``sample`` draws from."""

import csv
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from scipy import stats
from scipy.optimize import minimize
from skimage import data, measure, morphology

import segprob
from segprob.evaluation.uncertainty import disagreement, judgements
from segprob.numerics.pairs import draw_pairs
from segprob.numerics.partitions import herded, led_by, pair_shares, pivot_partitions

IMAGE = data.coffee()[::3, ::3]
MASK = np.indices(IMAGE.shape[:2]).sum(axis=0) > 40


@segprob.settings
class Threshold(segprob.Model):
    def __call__(self, picture, seed):
        bright = torch.sigmoid((picture.intensities().mean(0) - 0.4) / 0.05)
        return segprob.Segmentation(picture.size, torch.stack([1 - bright, bright]).numpy())


MODELS = {
    "guided": segprob.GuidedModel(),
    "guided, given K": segprob.GuidedModel(n_segments=4, max_pixels=12_000),
    "student": segprob.StudentMixture(n_segments=3),
    "layered": segprob.LayeredModel(proposals=10, superpixels=200),
    "plugin": Threshold(),
}


@pytest.fixture(scope="module", params=MODELS)
def result(request):
    return segprob.segment(IMAGE, MODELS[request.param], mask=MASK)


@pytest.fixture(scope="module")
def samples(result):
    return result.sample(200)


def test_samples_are_seeded_masked_and_varied(result, samples):
    assert samples.shape == (200, *MASK.shape) and ((samples >= 0) == MASK).all()
    np.testing.assert_array_equal(result.sample(2, seed=5), result.sample(2, seed=5))
    assert (result.sample(1, seed=5) != result.sample(1, seed=6)).any()


def test_same_segment_is_the_share_of_samples(result, samples):
    first, second = draw_pairs(MASK.shape, 4000, np.random.default_rng(0))
    kept = MASK[tuple(first.T)] & MASK[tuple(second.T)]
    first, second = first[kept], second[kept]
    gaps = result.same_segment(first, second) - judgements(samples, first, second).mean(axis=0)
    assert abs(gaps.mean()) < 0.01 and abs(gaps).mean() < 0.025
    one_to_many = result.same_segment(first[0], second)
    np.testing.assert_array_equal(one_to_many, result.same_segment(0 * first + first[0], second))


def test_uncertainty_is_how_much_samples_disagree(result, samples):
    points = np.argwhere(MASK[:, 60:])[::37] + np.array([0, 60])
    expected = disagreement(samples[:60], points, np.random.default_rng(0))
    found = result.uncertainty[tuple(points.T)]
    assert np.corrcoef(found, expected)[0, 1] > 0.7
    assert found.mean() == pytest.approx(expected.mean(), rel=0.35)


def test_boundaries_are_thin_and_follow_the_answer(result):
    lines = result.boundaries
    assert 0 <= lines.min() < lines.max() <= 1 and not lines[~MASK].any()
    assert morphology.thin(lines > 0.3).sum() > 0.6 * (lines > 0.3).sum()
    truth = np.where(MASK, result.labels, 999)
    assert (
        segprob.evaluate(lines, truth, ignore=999, truth_kind="labels", tolerance=0.015).fb.max()
        > 0.6
    )


def test_measure_matches_scikit_image_and_the_samples(result, samples):
    table = result.measure()
    names = "area", "centroid", "bbox", "intensity_mean"
    expected = measure.regionprops_table(result.labels + 1, IMAGE, names)
    ours = [
        "area",
        "centroid_row",
        "centroid_column",
        "top",
        "left",
        "bottom",
        "right",
        "mean_0",
        "mean_1",
        "mean_2",
    ]
    for name, values in zip(ours, expected.values(), strict=True):
        np.testing.assert_allclose(
            table[name] + (name in ("bottom", "right")), values, err_msg=name
        )
    inside = []
    for sample in samples[:40]:
        for segment, low, high in zip(
            table["segment"], table["area_low"], table["area_high"], strict=True
        ):
            shared = np.bincount(sample[result.labels == segment], minlength=sample.max() + 1)
            areas = np.bincount(sample[MASK])
            best = (shared / (areas + table["area"][segment] - shared)).argmax()
            inside.append(low <= areas[best] <= high)
    assert np.mean(inside) > 0.8


def test_all_of_it_survives_a_file(result, tmp_path):
    loaded = segprob.load(result.save(tmp_path / "a.npz"))
    np.testing.assert_array_equal(loaded.sample(3, 1), result.sample(3, 1))
    np.testing.assert_array_equal(loaded.uncertainty, result.uncertainty)
    np.testing.assert_array_equal(loaded.boundaries, result.boundaries)
    np.testing.assert_equal(loaded.measure(), result.measure())
    np.testing.assert_array_equal(tifffile.imread(result.save(tmp_path / "a.tif")), result.labels)


def test_a_certain_result_has_no_doubt():
    labels = np.indices((30, 40))[1] // 15
    result = segprob.Segmentation.from_labels(labels)
    assert (result.sample(3) == labels).all() and not result.uncertainty.any()
    assert segprob.evaluate(result.boundaries, labels, kind="boundaries").fb.min() == 1
    assert (
        result.measure()["area_low"].tolist()
        == result.measure()["area_high"].tolist()
        == [450, 450, 300]
    )


def test_the_shell_writes_tables_maps_and_samples(cli):
    Image.fromarray(IMAGE).save("a.png")
    for count in (3, 5):
        assert cli("segment", "a.png", f"samples={count}", "out=o")[0] == 0
        result = segprob.load("o/a")
        np.testing.assert_array_equal(tifffile.imread("o/a/samples.tif"), result.sample(count))
    rows = list(csv.DictReader(Path("o/a/segments.csv").read_text().splitlines()))
    assert [int(row["area"]) for row in rows] == np.bincount(result.labels.ravel()).tolist()
    np.testing.assert_allclose(Image.open("o/a/boundaries.png"), 255 * result.boundaries, atol=0.5)
    assert Image.open("o/a/uncertainty.png").size == IMAGE.shape[1::-1]


def test_levelling_is_the_least_squares_projection():
    probs, answer = np.random.default_rng(0).dirichlet(np.ones(4), 12).T, np.arange(12) % 4
    found = led_by(probs, answer)
    np.testing.assert_array_equal(found.argmax(axis=0), answer)
    for before, after, own in zip(probs.T, found.T, answer, strict=True):
        rules = [
            {"type": "ineq", "fun": lambda p, own=own: p[own] - p},
            {"type": "eq", "fun": lambda p: p.sum() - 1},
        ]
        best = minimize(lambda p, q=before: ((p - q) ** 2).sum(), before, constraints=rules)
        np.testing.assert_allclose(after, best.x, atol=0.003)


def test_herding_picks_draws_whose_shares_match_the_target():
    draws = np.random.default_rng(0).integers(0, 2, (600, 4), np.uint8)
    pairs, target = np.array([[0, 1], [2, 3]]), np.array([0.8, 0.1], "f4")
    chosen = herded(draws, pairs, target, 100)
    assert pair_shares(chosen)[tuple(pairs.T)] == pytest.approx(target, abs=0.011)


def test_pivots_join_two_groups_when_the_level_falls_under_their_chance():
    same = np.where(np.arange(6)[:, None] // 3 == np.arange(6) // 3, 1, 0.3)
    draws = pivot_partitions(same, np.ones(6), 3000, np.random.default_rng(0))
    np.testing.assert_allclose(pair_shares(draws), stats.beta(2, 2).cdf(same), atol=0.03)
