"""One image's posterior over partitions of its regions, conditioned on a detail or a count."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit, logit

from segprob.errors import MAX_SEGMENTS
from segprob.guided.regions import Regions
from segprob.guided.seating import CERTAIN, Sampler, Seating
from segprob.guided.splits import Splits
from segprob.numerics.groups import renumber
from segprob.numerics.merging import sum_rows
from segprob.numerics.partitions import (
    DRAWS,
    factorised,
    herded_towards,
    led_by,
    memberships,
    pair_shares,
)
from segprob.numerics.ward import ward_groups
from segprob.regions.hierarchy import Hierarchy, highest, mean_strength

CANDIDATES = 768
# Each choice's scores are multiplied by 1 for a large side, and by up to this much more for one
# under the given share of the image. Unsharpened, samples have stray fragments that people's lack.
SHARPENING, SHARPENED_AREA = 3.0, 0.01
# People differ in detail, so each candidate adds a normal number, of this mean and deviation, to
# its scores for opening large segments. Splits under the given height get less of it.
OBSERVER_MEAN, OBSERVER_DEVIATION, PLAUSIBLE_HEIGHT = 0.7, 1.5, 0.3
# In the answer's hierarchy, this share of a border's height is the merge classifier's. It orders
# the borders that every draw, or none, has.
CLASSIFIER_SHARE = 0.15
# A wrong split between large sides costs an answer much, and tiny sides are seldom people's. So
# this share of a split's worth is the chance that its sides are apart as wholes, and its log-odds
# fall by this much for each nat that the smaller side's area lies from a middle, within a range.
APART_SHARE, CAUTION = 0.3, 0.125
LEAST_SIDE, MIDDLE_SIDE, MOST_SIDE = 0.002, 0.0067, 0.2
# The answer's cut at a detail of 0.5, chosen with those five on BSDS train.
DEFAULT_HEIGHT = 0.38
# The score for opening a segment rises by this much for each unit that the cut's log-odds fall.
TILT = 0.6
# Given K, a border counts for less once its smaller side is under about this share of the image.
SMALL_AREA = 0.015
# Given K, each draw ranks the splits with Gumbel noise of this scale on their log priorities.
RANKING_NOISE = 0.15
# In the look by which segments are grouped, Lab over 100 has this weight beside the deep features.
COLOUR_WEIGHT = 0.5


class Drawn(NamedTuple):
    """draws: (n, S). probs: (K, S), whose likeliest labels are the answer.

    earlier: the (K, S) probabilities of a mixture's iterations, where one led here.
    """

    draws: np.ndarray
    probs: np.ndarray
    earlier: tuple[np.ndarray, ...] = ()


def height_at(detail: float, middle: float = DEFAULT_HEIGHT) -> float:
    return float(np.interp(detail, [0, 0.5, 1], [1, middle, 0]))


def cut(hierarchy: Hierarchy, height: float) -> np.ndarray:
    """(S,) labels, with no more segments than a result can hold."""
    allowed = highest(hierarchy.height, MAX_SEGMENTS - 1)
    return hierarchy.partition((hierarchy.height > height) & allowed)


class RegionPosterior:
    """same: (S, S), the pair classifier's probabilities, which the seating reads."""

    def __init__(self, regions: Regions, same: np.ndarray, seating: Seating, seed: int) -> None:
        self.regions, self.same, self.seed = regions, same, seed
        self.splits = Splits.of(regions, same)
        self._smallness = SHARPENED_AREA / (SHARPENED_AREA + self.splits.side_area)
        self._sharpness = 1 + SHARPENING * self._smallness
        self._sampler = Sampler(self.splits, seating, self._sharpness)

    def _candidates(self, random: np.random.Generator) -> np.ndarray:
        observers = random.normal(OBSERVER_MEAN, OBSERVER_DEVIATION, (CANDIDATES, 1))
        plausible = np.minimum(1, self.splits.plan.height / PLAUSIBLE_HEIGHT) ** 2
        return self._sampler.draw(observers * plausible * (1 - self._smallness), random)

    @cached_property
    def free_draws(self) -> np.ndarray:
        """Partitions as people make them, at any level of detail.

        The seating learns one choice at a time, and its errors add up over a whole partition. So
        the draws are kept whose pair shares together agree with the pair classifier.
        """
        random = np.random.default_rng(self.seed)
        return herded_towards(self._candidates(random), self.same, self.regions.sites, random)

    @cached_property
    def drawn_borders(self) -> np.ndarray:
        """(E,): the share of the free draws that have each border of the graph."""
        first, second = self.free_draws.T[self.regions.graph.pairs.T]
        return (first != second).mean(axis=1, dtype=np.float32)

    @cached_property
    def hierarchy(self) -> Hierarchy:
        """Regions merge in the order of the mean chance that a draw has the border between them."""
        graph = self.regions.graph
        judged = self.regions.hierarchy.heights_between(graph.pairs)
        chance = (1 - CLASSIFIER_SHARE) * self.drawn_borders + CLASSIFIER_SHARE * judged
        borders = graph.borders._replace(line=graph.borders.length * chance)
        return Hierarchy.of(replace(graph, borders=borders), mean_strength)

    @cached_property
    def by_worth(self) -> Hierarchy:
        """The same tree, with each split as high as it is worth to an answer."""
        tree = self.hierarchy
        apart = 1 - tree.between_sides(self.same, self.regions.graph.area)
        chance = ((1 - APART_SHARE) * tree.height + APART_SHARE * apart).clip(0, 1)
        size = np.log(tree.smaller.clip(LEAST_SIDE, MOST_SIDE) / MIDDLE_SIDE)
        return replace(tree, height=expit(logit(chance) - CAUTION * abs(size)))

    def answer_at(self, detail: float) -> np.ndarray:
        """(S,) labels: one segment at a detail of 0, and never fewer at a greater one."""
        return cut(self.by_worth, height_at(detail))

    def given_detail(self, detail: float) -> Drawn:
        if detail == 0.5:
            return self._led(self.free_draws, self.answer_at(detail))
        return self.given_details([detail], DRAWS)[0]

    def given_details(self, details: Sequence[float], count: int) -> list[Drawn]:
        """With ``count`` draws for each, which are not herded."""
        tilts = TILT * (logit(DEFAULT_HEIGHT) - logit([height_at(detail) for detail in details]))
        opening = np.clip(tilts[:, None, None] * self._sharpness, -CERTAIN, CERTAIN)
        drawn = self._sampler.draw(opening.repeat(count, 1), np.random.default_rng(self.seed))
        return list(map(self._led, drawn, map(self.answer_at, details)))

    def _led(self, draws: np.ndarray, answer: np.ndarray) -> Drawn:
        return Drawn(draws, led_by(self._memberships(draws, answer), answer))

    def given_count(self, count: int) -> Drawn:
        """A partition with more segments has them grouped by their look, so a class may recur.

        One with fewer gives way to a draw that opens exactly ``count``.
        """
        typical, draws = self._opening(count)
        for draw, free in zip(draws, self.free_draws, strict=True):
            if free.max() >= count:
                draw[:] = self._grouped(free, count)
        if (natural := self.answer_at(0.5)).max() >= count:
            answer = self._grouped(natural, count)
        else:
            voted = memberships(draws, typical, self.regions.graph.area).argmax(axis=0)
            answer = voted if len(np.unique(voted)) == int(typical.max()) + 1 else typical
        return self._led(draws, answer)

    @cached_property
    def _look_sums(self) -> np.ndarray:
        graph = self.regions.graph
        deep, colour = graph.mean("deep1", "deep2", "deep3"), graph.mean("lightness", "chroma")
        return graph.area[:, None] * np.c_[deep, COLOUR_WEIGHT * colour]

    def _grouped(self, partition: np.ndarray, count: int) -> np.ndarray:
        segments = renumber(partition)
        area = np.bincount(segments, self.regions.graph.area)
        looks = sum_rows(self._look_sums, segments, len(area)) / area[:, None]
        return ward_groups(looks, area, count)[segments]

    def _opening(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest partition into ``count`` segments, and DRAWS drawn ones.

        The splits that open segments are drawn first; every other side must join one.
        """
        splits, random = self.splits, np.random.default_rng([self.seed, count])
        size = np.sqrt(splits.side_area / (splits.side_area + SMALL_AREA))
        priority = np.log(splits.plan.height * size + 1e-9)
        noise = RANKING_NOISE * random.gumbel(size=(DRAWS + 1, len(priority)))
        noise[0] = 0
        ranks = np.argsort(np.argsort(-(priority + noise), axis=1, kind="stable"), axis=1)
        opening = np.where(ranks < count - 1, CERTAIN, -CERTAIN)
        (typical,) = self._sampler.likeliest(opening[:1])
        return typical, self._sampler.draw(opening[1:], random)

    def _memberships(self, draws: np.ndarray, answer: np.ndarray) -> np.ndarray:
        """(K, S): the draws as independent labels. Those of few draws are left as counted."""
        counted = memberships(draws, answer, self.regions.graph.area)
        if len(draws) < DRAWS:
            return counted
        area, place = self.regions.graph.area, self.regions.graph.mean("place")
        # Pairs at log-uniform distances are this dense.
        weight = area[:, None] / (cdist(place, place, "sqeuclidean") + area[:, None] + area)
        return factorised(counted, pair_shares(draws), (weight / weight.sum(axis=0)).astype("f4"))
