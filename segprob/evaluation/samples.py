"""How well a model's samples pass for people's segmentations."""

from collections.abc import Sequence
from itertools import combinations, product

import numpy as np

from segprob.core.measurements import matched_areas
from segprob.evaluation.objects import object_precision_recall
from segprob.evaluation.scores import Truth
from segprob.numerics.groups import overlaps, renumber

# Distances are taken on an even choice of this many pixels, among so many of the samples.
MOST_PIXELS, MOST_COMPARED = 40_000, 16


def _distance(first: np.ndarray, second: np.ndarray) -> float:
    """VI in bits, between (n,) labels from 0."""
    joint = overlaps(first, second) / len(first)

    def entropy(shares: np.ndarray) -> float:
        return -float(np.sum(shares[shares > 0] * np.log2(shares[shares > 0])))

    return 2 * entropy(joint) - entropy(joint.sum(axis=0)) - entropy(joint.sum(axis=1))


def energy_distance(samples: Sequence[np.ndarray], humans: Sequence[np.ndarray]) -> float:
    """2 E d(sample, person) − E d(sample, sample′) − E d(person, person′), for (n,) labels.

    d is VI. It is 0 when samples cannot be told from people, and needs two of each.
    """
    if min(len(samples), len(humans)) < 2:
        return float("nan")
    step = 1 + len(humans[0]) // MOST_PIXELS
    ours = [renumber(labels[::step]) for labels in samples[:MOST_COMPARED]]
    theirs = [np.unique(labels[::step], return_inverse=True)[1] for labels in humans]
    across, among_ours, among_theirs = (
        np.mean([_distance(*pair) for pair in pairs])
        for pairs in (product(ours, theirs), combinations(ours, 2), combinations(theirs, 2))
    )
    return float(2 * across - among_ours - among_theirs)


def objects_and_parts(samples: np.ndarray, truth: Truth) -> np.ndarray:
    """F_op's precision and recall, as means over some of the (n, H, W) samples."""
    each = [object_precision_recall(truth.overlaps(x)) for x in samples[: MOST_COMPARED // 2]]
    return np.mean(each, axis=0)


def areas_inside(
    labels: np.ndarray, low: np.ndarray, high: np.ndarray, humans: Sequence[np.ndarray]
) -> float:
    """The share of annotators' matched segments whose area lies in the (K,) intervals."""
    numbered = (np.unique(theirs, return_inverse=True)[1] for theirs in humans)
    areas = np.array([matched_areas(labels, theirs, len(low)) for theirs in numbered])
    return float(np.mean((areas >= low) & (areas <= high)))
