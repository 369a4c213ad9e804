from collections import Counter
from itertools import permutations

import numpy as np
import pytest
from scipy.special import log_expit, softmax

import segprob
from segprob.core.reading import read_picture
from segprob.evaluation.depth import figure_and_ground, share_in_front, touching_in_order
from segprob.features.color import Lab
from segprob.layered.depth import drawn_order, likeliest_order
from segprob.layered.occlusion import Outlines
from segprob.numerics.groups import overlaps, renumber
from segprob.regions.graph import build_graph
from segprob.stimuli.shapes import overlapping_shapes, painted

QUICK = {"proposals": 20, "superpixels": 300}


def test_orders_are_drawn_as_enumeration_says():
    random = np.random.default_rng(0)
    log_odds = np.triu(random.normal(0, 1.5, (4, 4)), 1)
    log_odds -= log_odds.T
    orders = np.array(list(permutations(range(4))))
    exact = softmax([log_expit(log_odds)[depth[:, None] < depth].sum() for depth in orders])
    drawn = Counter(tuple(drawn_order(log_odds, random)) for _ in range(5000))
    np.testing.assert_allclose([drawn[tuple(depth)] / 5000 for depth in orders], exact, atol=0.02)
    np.testing.assert_array_equal(likeliest_order(log_odds), orders[exact.argmax()])


@pytest.mark.parametrize(("noise", "scenes"), [(0, 12), (0.03, 5)])
def test_overlapping_shapes_are_put_in_their_order(noise, scenes):
    random, scores = np.random.default_rng(10**7), []
    for _ in range(scenes):
        depths = overlapping_shapes((160, 200), 4, random)
        result = segprob.segment(painted(depths, noise, random), "layered", **QUICK)
        scores += touching_in_order(result, depths)
        assert share_in_front(result, *figure_and_ground(depths < 4))["by labels"] > 0.9
    assert len(scores) > scenes and np.mean(scores) > 0.8


@pytest.mark.parametrize("model", ["layered", "layered_all"])
def test_in_front_is_what_samples_say_and_survives_saving(photo, model, tmp_path):
    mask = np.indices(photo.shape[:2])[1] > 3
    result = segprob.segment(photo, model, mask=mask, **QUICK)
    first, second = np.random.default_rng(0).integers((0, 4), photo.shape[:2], (2, 300, 2))
    samples = result.sample(256)
    a, b = (samples[:, rows, columns] for rows, columns in (first.T, second.T))
    chance = result.in_front(first, second)
    assert abs(chance - ((a < b) + (a == b) / 2).mean(axis=0)).mean() < 0.015 < chance.std()
    np.testing.assert_allclose(chance + result.in_front(second, first), 1, atol=0.06)
    assert np.isnan(result.in_front([0, 0], [5, 5])) and result.in_front([5, 5], [5, 5]) == 0.5
    again = segprob.load(result.save(tmp_path / "result.npz"))
    np.testing.assert_array_equal(again.in_front(first, second), chance)


def test_cues_do_not_depend_on_how_segments_are_cut_into_sites(cells):
    image, labels = cells((60, 80), 4, 0)
    lab, weight = Lab()(read_picture(image)), np.ones(labels.shape, "f4")
    rows, columns = np.indices(labels.shape) // 10
    sites = renumber((rows * 8 + columns) * 4 + labels)
    whole, cut = (
        Outlines.of(own, build_graph(own, weight, lab, None)).touching(
            overlaps(own, labels).argmax(1)
        )
        for own in (labels, sites)
    )
    np.testing.assert_allclose(cut.cues, whole.cues, atol=1e-3)


def test_other_models_have_no_depth(photo):
    with pytest.raises(segprob.InputError, match="model=layered"):
        segprob.segment(photo, "student", n_segments=2).in_front([0, 0], [1, 1])
