"""The sampler, against the exact probability of every partition of a few regions."""

from itertools import product

import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from segprob.core.reading import read_picture
from segprob.features.color import Lab
from segprob.guided.regions import Regions
from segprob.guided.seating import CERTAIN, Sampler, Seating
from segprob.guided.splits import Splits
from segprob.regions.graph import build_graph
from segprob.training.course import Course
from segprob.training.seating import Lesson, fit_seating

SITES = np.array([[0, 0, 1, 2], [3, 4, 4, 2], [3, 5, 5, 5]]).repeat(8, axis=0).repeat(8, axis=1)


def canonical(labels):
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return tuple(np.argsort(np.argsort(first))[inverse].tolist())


PARTITIONS = sorted({canonical(labels) for labels in product(*map(range, range(1, 7)))})


@pytest.fixture(scope="module")
def splits():
    random = np.random.default_rng(0)
    picture = read_picture(random.random((6, 3))[SITES])
    graph = build_graph(SITES, np.ones(SITES.shape, "f4"), Lab()(picture), None)
    regions = Regions.of(SITES, graph, lambda graph: graph.borders.step / graph.borders.length / 2)
    same = random.random((6, 6), "f4")
    return Splits.of(regions, (same + same.T) / 2)


def random_seating(seed):
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return Seating().requires_grad_(False)


def exact(splits, seating):
    """Each partition's probability, as the product of its choices under the torch network."""
    lessons = [Lesson.of(splits, np.array([labels])) for labels in PARTITIONS]
    return np.array(
        [one.log_probabilities(seating).sum().exp() * one.weight.all() for one in lessons], float
    )


def counts_of(draws):
    rows, counts = np.unique(draws, axis=0, return_counts=True)
    found = dict(zip(map(canonical, rows), counts, strict=True))
    return np.array([found.get(labels, 0) for labels in PARTITIONS])


@pytest.mark.parametrize("seed", [0, 1])
def test_draws_match_exact_enumeration(splits, seed):
    seating, draws = random_seating(seed), 100_000
    expected = exact(splits, seating)
    assert len(PARTITIONS) == 203 and (expected > 0).sum() > 100
    assert expected.sum() == pytest.approx(1, abs=1e-5)
    counts = counts_of(
        Sampler(splits, seating).draw(np.zeros((draws, 5)), np.random.default_rng(0))
    )
    assert not counts[expected == 0].any()
    possible = expected > 0
    assert chisquare(counts[possible], draws * expected[possible] / expected.sum()).pvalue > 0.001


def test_forced_openings_fix_the_number_of_segments(splits):
    opening = np.tile([CERTAIN, -CERTAIN, CERTAIN, -CERTAIN, -CERTAIN], (200, 1))
    draws = Sampler(splits, random_seating(0)).draw(opening, np.random.default_rng(0))
    assert {len(set(labels)) for labels in draws} == {3} and len(np.unique(draws, axis=0)) > 3


def test_maximum_likelihood_recovers_the_shares_of_two_partitions(splits):
    drawn = Sampler(splits, random_seating(0)).draw(np.zeros((2, 5)), np.random.default_rng(3))
    torch.manual_seed(0)
    seating, lesson = Seating(), Lesson.of(splits, drawn[[0, 0, 0, 1]].astype(int))
    fit_seating(seating, [lesson], Course(effort=0.05))
    found = exact(splits, seating)[[PARTITIONS.index(canonical(labels)) for labels in drawn]]
    assert found == pytest.approx([0.75, 0.25], abs=0.05)
