"""Clusterings of the sites, from which the search starts and takes its splits."""

from collections.abc import Collection, Iterator

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from segprob.numerics.groups import ranks
from segprob.regions.graph import Graph
from segprob.regions.hierarchy import Hierarchy

TOP_MERGES = 60
APPEARANCE_WEIGHTS = {"lightness": 1.0, "chroma": 2.0, "texture": 2.0}


def average_linkage(probability: np.ndarray) -> np.ndarray:
    """SciPy's linkage matrix for (S, S) probabilities of sharing a segment."""
    return linkage(squareform(1 - probability, checks=False), "average")


def appearance_linkage(graph: Graph) -> np.ndarray:
    """Ward's linkage of adjacent sites, on their colour and contrast."""

    def ward(graph: Graph) -> np.ndarray:
        parts = [
            np.float64(weight) * graph.mean(name) for name, weight in APPEARANCE_WEIGHTS.items()
        ]
        means, (first, second) = np.hstack(parts), graph.pairs.T
        gap = ((means[second] - means[first]) ** 2).sum(axis=1)
        return gap / (1 / graph.area[graph.pairs]).sum(axis=1)

    return Hierarchy.of(graph, ward).linkage


def _children(tree: np.ndarray) -> np.ndarray:
    """(S−1, 2): the nodes that each merge of a linkage matrix joins, the lowest merge first."""
    return tree[:, :2].astype(int)


def _members(tree: np.ndarray) -> list[list[int]]:
    """The sites under each node."""
    members = [[site] for site in range(len(tree) + 1)]
    for first, second in _children(tree):
        members.append(members[first] + members[second])
    return members


def pieces(tree: np.ndarray) -> np.ndarray:
    """(n, S) masks of both sides of the tree's top merges."""
    members, nodes = _members(tree), _children(tree)[-TOP_MERGES:].ravel()
    masks = np.zeros((len(nodes), len(tree) + 1), bool)
    for mask, node in zip(masks, nodes, strict=True):
        mask[members[node]] = True
    return masks


def cuts(tree: np.ndarray, counts: Collection[int]) -> Iterator[np.ndarray]:
    """(S,) partitions into each of ``counts`` clusters, or into single sites, largest in front."""
    members, labels = _members(tree), np.zeros(len(tree) + 1, int)
    wanted = {min(count, len(labels)) for count in counts}
    for count in range(1, max(wanted) + 1):
        if count > 1:
            split_off, _ = _children(tree)[1 - count]
            labels[members[split_off]] = count - 1
        if count in wanted:
            yield largest_first(labels)


def largest_first(labels: np.ndarray) -> np.ndarray:
    labels = np.unique(labels, return_inverse=True)[1]
    return ranks(-np.bincount(labels))[labels]
