import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from skimage import metrics, morphology
from sklearn.metrics import adjusted_rand_score, rand_score

import segprob
from segprob.evaluation import pooling, uncertainty
from segprob.evaluation.boundaries import match_boundaries
from segprob.evaluation.scores import Scores
from segprob.io.settings import BSDS_TOLERANCE
from segprob.numerics.thinning import thin

LABELS = arrays(np.int64, (7, 9), elements=st.integers(0, 4))


@given(LABELS, LABELS)
def test_region_measures_match_independent_ones(ours, theirs):
    scores = segprob.evaluate(ours, [theirs])
    assert scores.ari == pytest.approx(adjusted_rand_score(ours.ravel(), theirs.ravel()))
    assert scores.pri == pytest.approx(rand_score(ours.ravel(), theirs.ravel()))
    assert scores.vi == pytest.approx(
        metrics.variation_of_information(ours, theirs).sum(), abs=1e-9
    )
    regions = [[labels == value for value in np.unique(labels)] for labels in (ours, theirs)]
    covering = sum(
        g.mean() * max((s & g).sum() / (s | g).sum() for s in regions[0]) for g in regions[1]
    )
    assert scores.covering == pytest.approx(covering)


@given(LABELS, LABELS, st.permutations([0, 7, 65535, -3, 2**40]))
def test_scores_do_not_depend_on_the_numbering(ours, theirs, numbers):
    renamed = segprob.evaluate(np.array(numbers)[ours], np.array(numbers)[::-1][theirs])
    np.testing.assert_array_equal(renamed.to_array(), segprob.evaluate(ours, theirs).to_array())


def test_adjusted_rand_of_megapixel_maps_does_not_overflow():
    rows, columns = np.indices((1500, 1500))
    ours, theirs = rows > 700, rows + columns // 9 > 800
    assert segprob.evaluate(ours, theirs).ari == pytest.approx(
        adjusted_rand_score(ours.ravel(), theirs.ravel())
    )


def test_objects_parts_and_fragments_get_their_credit():
    truth = np.repeat([0, 1], 50)[None].repeat(10, axis=0)
    ours = np.repeat([0, 1, 2, 3], [50, 30, 10, 10])[None].repeat(10, axis=0)
    scores = segprob.evaluate(ours, truth)
    # One object, one part and two slivers; the second true region is wholly covered by pieces.
    assert (scores.fop_precision, scores.fop_recall) == pytest.approx(((1 + 0.1) / 4, 1.0))


@given(arrays(bool, (12, 14)))
def test_thinning_matches_scikit_image(marked):
    np.testing.assert_array_equal(thin(marked), np.argwhere(morphology.thin(marked)))


@given(st.integers(0, 1000), st.floats(0.02, 0.4), st.floats(0.02, 0.4))
def test_the_matching_is_as_large_as_scipys(seed, first, second):
    random, size = np.random.default_rng(seed), (200, 300)
    ours, theirs = (np.argwhere(random.random((16, 16)) < share) for share in (first, second))
    allowed = cdist(ours, theirs) <= BSDS_TOLERANCE * np.hypot(*size)
    largest = allowed[linear_sum_assignment(allowed, maximize=True)].sum()
    assert match_boundaries(ours, [theirs], size, BSDS_TOLERANCE) == (
        largest,
        len(theirs),
        largest,
        len(ours),
    )


@given(st.integers(0, 1000), st.floats(0.05, 0.3), st.floats(0.8, 1.2))
def test_both_matchers_agree_on_the_size_of_long_chains(seed, share, ratio):
    random = np.random.default_rng(seed)
    ours, theirs = (np.argwhere(random.random((60, 60)) < p) for p in (share, share * ratio))
    once, twice = (match_boundaries(ours, [theirs] * n, (200, 300), BSDS_TOLERANCE) for n in (1, 2))
    assert 2 * once.annotated_matched == twice.annotated_matched


def test_of_two_lines_the_nearer_is_matched():
    near, far, line = (np.c_[np.arange(50), np.full(50, column)] for column in (21, 23, 20))
    # Had either annotator taken the far line, more than 50 predicted pixels would be matched.
    assert match_boundaries(np.r_[far, near], [line, line, near], (321, 481), BSDS_TOLERANCE) == (
        150,
        150,
        50,
        100,
    )


def test_ignored_pixels_count_for_nothing():
    truth = np.repeat([1, 2, 255], 20)[None].repeat(30, axis=0)
    ours = np.where(truth == 255, np.random.default_rng(0).integers(0, 5, truth.shape), truth)
    scores = segprob.evaluate(ours, truth, ignore=255)
    assert [scores.fb, scores.fop, scores.ari, scores.covering, scores.vi] == [1, 1, 1, 1, 0]
    assert segprob.evaluate(ours, truth).ari < 0.9


def test_ods_shares_a_scale_and_ois_does_not():
    def row(ari):
        return Scores(1, 1, 1, 1, 1, 1, ari, 1, 1 - ari, 1, 1, 1).to_array()

    table = np.array([[row(0.9), row(0.4)], [row(0.1), row(0.8)]])
    assert (pooling.ods(table)["ari"], pooling.ods(table)["vi"]) == pytest.approx((0.6, 0.4))
    assert (pooling.ois(table)["ari"], pooling.ois(table)["vi"]) == pytest.approx((0.85, 0.15))


def test_the_bootstrap_has_the_standard_error_of_the_mean():
    values = np.random.default_rng(0).random(80)
    table = np.array([[Scores(1, 1, 1, 1, ari=value).to_array()] for value in values])
    assert pooling.bootstrap(table, "ari", "ods").std() == pytest.approx(
        values.std() / 80**0.5, rel=0.1
    )


def test_brier_scores_of_coin_tossing_annotators():
    same = np.random.default_rng(0).random((5, 40_000)) < 0.3
    assert uncertainty.brier(np.full(40_000, 0.3), same) == pytest.approx(0.21, abs=0.003)
    assert uncertainty.human_brier(same) == pytest.approx(0.21 * (1 + 1 / 4), abs=0.003)


def test_a_truth_of_another_size_is_refused():
    with pytest.raises(segprob.InputError, match="same size"):
        segprob.evaluate(np.zeros((5, 6)), [np.zeros((6, 5))])
