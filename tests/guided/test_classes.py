"""Classes that recur, or are thinner than the regions."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from skimage import data, draw
from sklearn.metrics import adjusted_rand_score, jaccard_score

import segprob
from segprob.numerics.ward import ward_groups

pytestmark = pytest.mark.enlarged


def test_weighted_ward_matches_scipys_on_repeated_points():
    random = np.random.default_rng(0)
    points, weight = random.normal(size=(30, 3)), random.integers(1, 6, 30)
    tree = linkage(points.repeat(weight, axis=0), "ward")
    for count in (2, 5, 11):
        ours = ward_groups(points, weight, count).repeat(weight)
        assert adjusted_rand_score(ours, fcluster(tree, count, "maxclust")) == 1


@pytest.fixture(scope="module")
def discs():
    random, truth = np.random.default_rng(0), np.zeros((160, 200), bool)
    for centre in np.indices((4, 5)).reshape(2, -1).T * 40 + 20 + random.integers(-7, 8, (20, 2)):
        truth[draw.disk(centre, random.integers(7, 11), shape=truth.shape)] = True
    return 40 + 120 * truth + random.normal(0, 12, truth.shape), truth


def test_given_two_segments_all_the_small_objects_are_one(discs):
    image, truth = discs
    result = segprob.segment(image, n_segments=2)
    assert segprob.evaluate(result, truth.astype(int)).ari > 0.85
    assert {len(np.unique(sample)) for sample in result.sample(20)} == {2}


def test_one_scribbled_object_finds_the_others(discs):
    image, truth = discs
    marks = np.zeros(truth.shape, int)
    marks[40, 5:100] = 1
    marks[18:23, :40][truth[18:23, :40]] = 2
    found = segprob.segment(image, scribbles=marks).labels == 1
    assert jaccard_score(truth.ravel(), found.ravel()) > 0.85


def test_scribbles_find_lines_thinner_than_the_regions():
    random, truth = np.random.default_rng(0), np.zeros((200, 200), bool)
    for ends in random.integers(0, 198, (25, 4)):
        rows, columns = draw.line(*ends)
        truth[rows, columns] = truth[rows + 1, columns] = truth[rows, columns + 1] = True
    soil = data.gravel()[:200, :200, None] * [0.6, 0.5, 0.4]
    image = np.where(truth[..., None], [50, 170, 60], soil) + random.normal(0, 5, soil.shape)
    marks = np.zeros(truth.shape, int)
    marks[50:53], marks[150:153] = 1 + truth[50:53], 1 + truth[150:153]
    found = segprob.segment(image, scribbles=marks).labels == 1
    assert jaccard_score(truth.ravel(), found.ravel()) > 0.85


def test_the_large_model_segments_with_its_own_network(cells):
    image, labels = cells((112, 168), 3, 0)
    large, default = (segprob.segment(image, name) for name in ("guided_large", "guided"))
    assert segprob.evaluate(large, labels).ari > 0.95
    assert not np.array_equal(large.boundaries, default.boundaries)
