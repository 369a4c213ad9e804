"""The time to judge whether two pixels share a segment. docs/maths.md states the process.

Activity spreads from the first pixel to the second, freely within a segment and slowly across
borders. Evidence from the model's samples then drifts, with noise, to one of two bounds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from scipy.special import expit, logit

from segprob.numerics.resample import Size, nearest_indices, working_size

# Activity spreads on a lattice of about this many nodes, each linked to its eight neighbours.
NODES, STEPS = 900, ((0, 1), (1, -1), (1, 0), (1, 1))
# Crossing a sure border takes as long as covering this share of the image's side.
CROSSING = 0.1
BASE_RATE_PAIRS = 4000
# No pair is surer than this.
LEAST_CHANCE = 0.005


class Course(NamedTuple):
    """What a result says of n pairs, as (n,) each.

    route: the quickest way between the two, in image sides. joined: the log-odds that a sample
    joins them. base_rate: the log-odds that it joins any two pixels of that image.
    """

    route: np.ndarray
    joined: np.ndarray
    base_rate: np.ndarray


class Timing(NamedTuple):
    """The process's parameters. The defaults, in milliseconds, were fitted to Adeli et al.'s data.

    base: the time outside the process. pace: to spread over the image's side.
    patience: the mean time to reach a bound without drift. denial: added to an answer of different.
    criterion: the log-odds that give no drift. adaptation: how far that follows the base rate.
    """

    base: float = 776.3
    pace: float = 177.5
    patience: float = 26.7
    denial: float = 74.8
    criterion: float = -0.06
    adaptation: float = 1.26

    def drift(self, course: Course) -> np.ndarray:
        """v, the log-odds of the answer same."""
        return course.joined - self.criterion - self.adaptation * course.base_rate

    def time(self, course: Course) -> np.ndarray:
        """The mean time. Diffusing from midway between the bounds takes tanh(v/2) / (v/2)."""
        drift = self.drift(course)
        half = abs(drift / 2).clip(1e-6)
        deciding = self.patience * np.tanh(half) / half + self.denial * expit(-drift)
        return self.base + self.pace * course.route + deciding


@dataclass(frozen=True)
class Spreading:
    """same: a result's ``same_segment``, for an image of ``size``."""

    size: Size
    same: Callable[[np.ndarray, np.ndarray], np.ndarray]

    def course(self, first: np.ndarray, second: np.ndarray) -> Course:
        """For (n, 2) pixels at each end."""
        straight = np.hypot(*(first - second).T) / np.sqrt(np.prod(self.size))
        sources, rows = np.unique(self._entry(first), return_inverse=True)
        hindered, free = (dijkstra(links, False, sources) for links in self._links)
        detour, joined = (hindered - free)[rows, self._entry(second)], self.same(first, second)
        base_rate = np.full(len(first), self._base_rate)
        return Course(straight + joined * detour, _log_odds(joined), base_rate)

    @cached_property
    def _shape(self) -> Size:
        return working_size(self.size, NODES)

    @cached_property
    def _nodes(self) -> np.ndarray:
        """(nodes, 2) pixels, row by row."""
        rows, columns = map(nearest_indices, self.size, self._shape)
        return np.stack(np.meshgrid(rows, columns, indexing="ij"), axis=2).reshape(-1, 2)

    @cached_property
    def _links(self) -> list:
        """The lattice as sparse distances, with its borders and without."""
        cells = np.argwhere(np.ones(self._shape))
        reached = cells[:, None] + STEPS
        inside = ((reached >= 0) & (reached < self._shape)).all(axis=2)
        ends = np.nonzero(inside)[0], reached[inside] @ [self._shape[1], 1]
        here, there = (self._nodes[end] for end in ends)
        length = np.hypot(*(here - there).T) / np.sqrt(np.prod(self.size))
        apart = 1 - np.nan_to_num(self.same(here, there))
        costs = length + CROSSING * apart, length
        return [coo_array((cost, ends), (len(cells),) * 2).tocsr() for cost in costs]

    def _entry(self, pixels: np.ndarray) -> np.ndarray:
        """(n,): of the four nodes around each pixel, the one likeliest to share its segment."""
        place = (pixels + 0.5) * self._shape / self.size - 0.5
        corners = np.floor(place).astype(int)[:, None] + [(0, 0), (0, 1), (1, 0), (1, 1)]
        nodes = corners.clip(0, np.subtract(self._shape, 1)) @ [self._shape[1], 1]
        shared = np.nan_to_num(self.same(pixels.repeat(4, axis=0), self._nodes[nodes.ravel()]))
        return nodes[np.arange(len(nodes)), shared.reshape(-1, 4).argmax(axis=1)]

    @cached_property
    def _base_rate(self) -> float:
        ends = np.random.default_rng(0).integers(0, self.size, (2, BASE_RATE_PAIRS, 2))
        joined = self.same(*ends)
        unmasked = joined[~np.isnan(joined)]
        return float(_log_odds(unmasked.mean())) if len(unmasked) else 0.0


def _log_odds(chance: np.ndarray) -> np.ndarray:
    return logit(np.clip(chance, LEAST_CHANCE, 1 - LEAST_CHANCE))
