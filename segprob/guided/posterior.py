"""One image's posterior over partitions of its regions, conditioned on a detail or a count."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from segprob.errors import MAX_SEGMENTS
from segprob.guided.regions import Regions
from segprob.guided.seating import CERTAIN, Sampler, Seating
from segprob.guided.splits import Splits
from segprob.numerics.partitions import label_shares, led_by, matched
from segprob.regions.hierarchy import Hierarchy, highest, mean_strength

DRAWS = 256
# Each choice's scores are multiplied by 1 for a large side, and by up to this much more for one
# under the given share of the image. Unsharpened, samples have stray fragments that people's lack.
SHARPENING, SHARPENED_AREA = 0.6, 0.01
# In the answer's hierarchy, this share of a border's height is the merge classifier's. It orders
# the borders that every draw, or none, has.
CLASSIFIER_SHARE = 0.35
# The answer's cut at a detail of 0.5, chosen with out-of-fold cues on BSDS train.
DEFAULT_HEIGHT = 0.37
# The score for opening a segment rises by this much for each unit that the cut's log-odds fall.
TILT = 0.85
# Given K, a border counts for less once its smaller side is under about this share of the image.
SMALL_AREA = 0.015
# Given K, each draw ranks the splits with Gumbel noise of this scale on their log priorities.
RANKING_NOISE = 0.15


class Drawn(NamedTuple):
    """draws: (n, S). probs: (K, S), whose likeliest labels are the answer.

    earlier: the (K, S) probabilities of a mixture's iterations, where one led here.
    """

    draws: np.ndarray
    probs: np.ndarray
    earlier: tuple[np.ndarray, ...] = ()


def height_at(detail: float) -> float:
    return float(np.interp(detail, [0, 0.5, 1], [1, DEFAULT_HEIGHT, 0]))


def cut(hierarchy: Hierarchy, height: float) -> np.ndarray:
    """(S,) labels, with no more segments than a result can hold."""
    allowed = highest(hierarchy.height, MAX_SEGMENTS - 1)
    return hierarchy.partition((hierarchy.height > height) & allowed)


class RegionPosterior:
    """same: (S, S), the pair classifier's probabilities, which the seating reads."""

    def __init__(self, regions: Regions, same: np.ndarray, seating: Seating, seed: int) -> None:
        self.regions, self.same, self.seed = regions, same, seed
        self.splits = Splits.of(regions, same)
        smallness = SHARPENED_AREA / (SHARPENED_AREA + self.splits.side_area)
        self._sampler = Sampler(self.splits, seating, 1 + SHARPENING * smallness)

    def draw(self, count: int, tilt: float = 0.0) -> np.ndarray:
        """(count, S) partitions. Every tilt uses the same random numbers."""
        opening = np.full((count, len(self.splits.side_area)), tilt)
        return self._sampler.draw(opening, np.random.default_rng(self.seed))

    @cached_property
    def free_draws(self) -> np.ndarray:
        """Partitions as people make them, at any level of detail."""
        return self.draw(DRAWS)

    @cached_property
    def hierarchy(self) -> Hierarchy:
        """Regions merge in the order of the mean chance that a draw has the border between them."""
        graph, draws = self.regions.graph, self.free_draws
        first, second = graph.pairs.T
        drawn = (draws[:, first] != draws[:, second]).mean(axis=0, dtype=np.float32)
        judged = self.regions.hierarchy.heights_between(graph.pairs)
        chance = (1 - CLASSIFIER_SHARE) * drawn + CLASSIFIER_SHARE * judged
        borders = graph.borders._replace(line=graph.borders.length * chance)
        return Hierarchy.of(replace(graph, borders=borders), mean_strength)

    def answer_at(self, detail: float) -> np.ndarray:
        """(S,) labels: one segment at a detail of 0, and never fewer at a greater one."""
        return cut(self.hierarchy, height_at(detail))

    def given_detail(self, detail: float, count: int) -> Drawn:
        if detail == 0.5 and count == DRAWS:
            draws = self.free_draws
        else:
            tilt = TILT * (logit(DEFAULT_HEIGHT) - logit(height_at(detail)))
            draws = self.draw(count, np.clip(tilt, -CERTAIN, CERTAIN))
        answer = self.answer_at(detail)
        return Drawn(draws, led_by(self._memberships(draws, answer), answer))

    def given_count(self, count: int) -> Drawn:
        """The splits that open segments are drawn first; every other side must join one."""
        splits, random = self.splits, np.random.default_rng([self.seed, count])
        size = np.sqrt(splits.side_area / (splits.side_area + SMALL_AREA))
        priority = np.log(splits.plan.height * size + 1e-9)
        noise = RANKING_NOISE * random.gumbel(size=(DRAWS + 1, len(priority)))
        noise[0] = 0
        ranks = np.argsort(np.argsort(-(priority + noise), axis=1, kind="stable"), axis=1)
        opening = np.where(ranks < count - 1, CERTAIN, -CERTAIN)
        (typical,) = self._sampler.likeliest(opening[:1])
        draws = self._sampler.draw(opening[1:], random)
        probs = self._memberships(draws, typical)
        voted = probs.argmax(axis=0)
        answer = voted if len(np.unique(voted)) == len(probs) else typical
        return Drawn(draws, led_by(probs, answer))

    def _memberships(self, draws: np.ndarray, answer: np.ndarray) -> np.ndarray:
        """(K, S): how often a region's drawn segment lies mostly in each of the answer's."""
        return label_shares(matched(draws, answer, self.regions.graph.area), int(answer.max()) + 1)
