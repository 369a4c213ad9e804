import numpy as np
import pytest
from skimage.metrics import variation_of_information

from segprob.evaluation.samples import areas_inside, energy_distance


def cuts(places):
    return [(np.arange(200) > place).astype(int) for place in places]


def test_the_energy_distance_matches_scikit_images_distances():
    samples, humans = cuts([40, 90, 150]), cuts([60, 100])

    def mean(first, second):
        return np.mean(
            [variation_of_information(a, b).sum() for a in first for b in second if a is not b]
        )

    expected = 2 * mean(samples, humans) - mean(samples, samples) - mean(humans, humans)
    assert energy_distance(samples, humans) == pytest.approx(expected)


def test_samples_from_peoples_own_distribution_are_at_no_distance():
    random = np.random.default_rng(0)

    def mean_distance(deviation):
        pairs = ((random.normal(100, deviation, 6), random.normal(100, 20, 5)) for _ in range(100))
        return np.mean([energy_distance(cuts(ours), cuts(theirs)) for ours, theirs in pairs])

    assert abs(mean_distance(20)) < 0.03 and mean_distance(0) > 0.15


def test_coverage_counts_each_annotators_best_match():
    (labels,) = cuts([99])
    assert areas_inside(labels, np.array([90, 0]), np.array([110, 200]), cuts([95, 130])) == 0.75
