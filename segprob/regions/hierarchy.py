"""A region hierarchy, built by merging the neighbours least likely to be different segments."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import squareform

from segprob.numerics.groups import ranks
from segprob.numerics.merging import connect
from segprob.regions.graph import Graph

# A round merges this share of the regions, by how many are left: many at first, then one.
PACE = ((400, 0.3), (120, 0.15), (0, 0.06))
Judge = Callable[[Graph], np.ndarray]


def mean_strength(graph: Graph) -> np.ndarray:
    return graph.borders.line / graph.borders.length


@dataclass(frozen=True)
class Round:
    """One round of merging: (E,) scores of the graph's borders, and those that go.

    links: (E, 2), for each border, two adjacent finest sites on its weakest stretch.
    groups: (S,) each region's number in the next round.
    """

    graph: Graph
    scores: np.ndarray
    links: np.ndarray
    chosen: np.ndarray
    groups: np.ndarray


def merge_rounds(graph: Graph, judge: Judge) -> Iterator[Round]:
    """Borůvka's algorithm, slowed down so that borders are judged afresh as regions grow."""
    # Each border keeps the rank of its weakest finest stretch, which stands for it in the tree.
    weakness = ranks(mean_strength(graph))
    by_weakness = graph.pairs[np.argsort(weakness)]
    while len(graph.pairs):
        scores, count = judge(graph), len(graph.area)
        share = next(share for least, share in PACE if count > least)
        chosen = _lowest_of_each_region(graph.pairs, scores)[: max(1, int(share * count))]
        groups = connect(count, graph.pairs[chosen])
        yield Round(graph, scores, by_weakness[weakness], chosen, groups)
        graph, rows = graph.merged(groups)
        weakest = np.full(len(graph.pairs), len(by_weakness))
        np.minimum.at(weakest, rows[rows >= 0], weakness[rows >= 0])
        weakness = weakest


def _lowest_of_each_region(pairs: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The rows of the borders that are the lowest around some region, the lowest first."""
    order = np.argsort(scores, kind="stable")
    _, first_mention = np.unique(pairs[order], return_index=True)
    return order[np.unique(first_mention // 2)]


@dataclass(frozen=True)
class Hierarchy:
    """A spanning tree of the finest sites. Removing its highest links gives a partition.

    links: (S−1, 2). height: (S−1,) in [0, 1]. smaller: (S−1,) the smaller side's area.
    """

    links: np.ndarray
    height: np.ndarray
    smaller: np.ndarray

    @classmethod
    def of(cls, graph: Graph, judge: Judge) -> "Hierarchy":
        """A merge is at least as high as those that made its two sides."""
        links, heights, smaller = [np.empty((0, 2), int)], [np.empty(0)], [np.empty(0)]
        reached = np.zeros(len(graph.area))
        for step in merge_rounds(graph, judge):
            pairs = step.graph.pairs[step.chosen]
            height = np.maximum(step.scores[step.chosen], reached[pairs].max(axis=1))
            links.append(step.links[step.chosen])
            heights.append(height)
            smaller.append(step.graph.area[pairs].min(axis=1))
            below, reached = reached, np.zeros(step.groups.max() + 1)
            np.maximum.at(reached, step.groups, below)
            np.maximum.at(reached, step.groups[pairs[:, 0]], height)
        return cls(np.concatenate(links), np.concatenate(heights), np.concatenate(smaller))

    def partition(self, kept: np.ndarray) -> np.ndarray:
        """(S,) segments when the borders marked in (S−1,) ``kept`` stay."""
        return connect(len(self.links) + 1, self.links[~kept])

    def coarsened(self, most: int) -> tuple[np.ndarray, "Hierarchy"]:
        """(S,) groups of the lowest merges, at most ``most`` of them, and the tree above them."""
        kept = highest(self.height, most - 1)
        groups = self.partition(kept)
        return groups, Hierarchy(groups[self.links[kept]], self.height[kept], self.smaller[kept])

    def between_sides(self, values: np.ndarray, area: np.ndarray) -> np.ndarray:
        """(S−1,): the mean of symmetric (S, S) values between the two sides of each link."""
        sums, area = values * np.outer(area, area).astype(float), area.astype(float)
        side, means = np.arange(len(area)), np.empty(len(self.links))
        for link in np.argsort(self.height, kind="stable"):
            kept, gone = side[self.links[link]]
            means[link] = sums[kept, gone] / (area[kept] * area[gone])
            sums[kept] += sums[gone]
            sums[:, kept] += sums[:, gone]
            area[kept] += area[gone]
            side[side == gone] = kept
        return means

    @cached_property
    def linkage(self) -> np.ndarray:
        """The tree as SciPy's (S−1, 4) linkage matrix."""
        distance = np.full((len(self.links) + 1,) * 2, self.height.max() + 1)
        distance[tuple(np.sort(self.links, axis=1).T)] = self.height
        return linkage(squareform(distance, checks=False))

    def ultrametric(self) -> np.ndarray:
        """The height at which each pair of sites joins, in the order of ``triu_indices``."""
        return cophenet(self.linkage) if len(self.links) else np.empty(0)

    def heights_between(self, pairs: np.ndarray) -> np.ndarray:
        """The heights at which (n, 2) pairs of sites join."""
        return squareform(self.ultrametric())[tuple(pairs.T)].astype(np.float32)


def highest(values: np.ndarray, count: int) -> np.ndarray:
    """A mask of the ``count`` highest values; of equals, the later."""
    return ranks(values) >= len(values) - count
