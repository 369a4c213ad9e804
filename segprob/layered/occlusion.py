"""What a partition's shapes say of which of two touching segments is in front."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from segprob.numerics.compiled import compiled
from segprob.numerics.merging import sum_rows
from segprob.numerics.resample import pick, working_size
from segprob.regions.borders import Cracks
from segprob.regions.graph import Graph

MOST_PIXELS, MOST_PROBES = 50_000, 20_000
# Around points of a border, rings of these radii, as shares of the image's side, show its shape.
RADII = np.array([0.015, 0.035, 0.08, 0.18])
# Half of a ring. A point counts only together with its opposite, so the frame favours neither side.
ANGLES = np.pi * (np.arange(10) + 0.25) / 10
BORDER_CUES, SEGMENT_CUES = 4 * len(RADII) + 2, 14
CUES = BORDER_CUES + 2 * SEGMENT_CUES


class Sides(NamedTuple):
    """Sums along the border of segment a with b, at [a, b]; rings add a last axis of radii.

    below: how far the border's normal points down into a. share: of each ring, that lies in a.
    plain, forked: how many rings meet no third segment, and how many do.
    """

    length: np.ndarray
    below: np.ndarray
    plain: np.ndarray
    plain_share: np.ndarray
    forked: np.ndarray
    forked_share: np.ndarray

    @classmethod
    def blank(cls, count: int) -> "Sides":
        return cls(*np.zeros((2, count, count)), *np.zeros((4, count, count, len(RADII))))


class Touching(NamedTuple):
    """pairs: (n, 2) segments, both ways round. cues: (n, CUES) that the first is nearer."""

    pairs: np.ndarray
    cues: np.ndarray


@dataclass(frozen=True)
class Outlines:
    """Points on the borders between sites, from which any partition's shapes are read.

    ends: (n, 2) the sites on either side, the upper or left first. level: (n,) whether the border
    runs across. rings: (n, radii, 2·angles) sites, of which the first (n, radii) ``inside_image``
    count.
    spacing: the length that each point stands for. sums: (S, ·) what adds up within a segment.
    """

    ends: np.ndarray
    level: np.ndarray
    rings: np.ndarray
    inside_image: np.ndarray
    spacing: float
    sums: np.ndarray

    @classmethod
    def of(cls, sites: np.ndarray, graph: Graph) -> "Outlines":
        small = pick(sites, working_size((len(sites), len(sites.T)), MOST_PIXELS))
        cracks, side = Cracks.of(small), np.sqrt(small.size)
        kept = np.random.default_rng(0).permutation(len(cracks.before))[:MOST_PROBES]
        pixels = np.c_[cracks.before, cracks.after][kept]
        rows, columns = np.divmod(pixels, small.shape[1])
        reach = side * RADII[:, None, None] * [1, -1]
        down, across = (
            np.rint(along.mean(axis=1)[:, None, None, None] + reach * turn(ANGLES)[:, None])
            for along, turn in ((rows, np.sin), (columns, np.cos))
        )
        down, across = down.clip(-1, len(small)), across.clip(-1, len(small.T))
        framed = np.pad(small.astype(np.int16), (0, 1), constant_values=-1)
        rings = framed[down.astype(np.int32), across.astype(np.int32)]
        counts = (rings >= 0).all(axis=3, keepdims=True)
        rings = -np.sort(np.where(counts, -rings, 1).reshape(*rings.shape[:2], 2 * len(ANGLES)))
        inside_image = 2 * counts.sum(axis=(2, 3))
        spacing = len(cracks.before) / max(1, len(kept)) / side
        return cls(
            small.flat[pixels],
            rows[:, 0] != rows[:, 1],
            rings.view(np.uint16),
            inside_image,
            spacing,
            _sums(sites, graph),
        )

    def touching(self, labels: np.ndarray) -> Touching:
        """For (S,) labels from 0."""
        sides = Sides.blank(count := int(labels.max()) + 1)
        _add_borders(
            self.ends, self.level, self.rings, self.inside_image, labels.astype(np.int64), sides
        )
        first, second = np.nonzero(sides.length)
        ours, theirs = (
            Sides(*(x[a, b] for x in sides)) for a, b in ((first, second), (second, first))
        )
        length = self.spacing * ours.length
        segments, perimeter = _shapes(
            sum_rows(self.sums, labels, count), self.spacing * sides.length.sum(axis=1)
        )
        # A convex side holds less than half of a ring. At a T-junction, the nearer holds half.
        convexity = (theirs.plain_share - ours.plain_share) / (ours.plain + 1)
        junctions = (ours.forked_share - theirs.forked_share) / (ours.forked + 1)
        nearer_half = ours.forked_share / (ours.forked + 1)
        forked = ours.forked / ours.length[:, None]
        border = [
            convexity,
            junctions,
            nearer_half,
            forked,
            ours.below / ours.length,
            np.log(length),
        ]
        each = [(segments[k], length / perimeter[k]) for k in (first, second)]
        cues = np.column_stack([*border, *each[0], *each[1]])
        return Touching(np.c_[first, second], cues.astype(np.float32))


def _sums(sites: np.ndarray, graph: Graph) -> np.ndarray:
    """(S, ·) in the order in which ``_shapes`` names them."""
    count, side = len(graph.area), np.sqrt(sites.size)
    edges = sites[0], sites[-1], np.r_[sites[:, 0], sites[:, -1]]
    contact = [np.bincount(edge, minlength=count) / side for edge in edges]
    rows, columns = ((np.arange(length) - length / 2) / side for length in sites.shape)
    squared = np.bincount(sites.ravel(), (rows[:, None] ** 2 + columns**2).ravel(), count)
    contrast, _, _ = graph.mean("texture").T
    places = graph.mean("place") - 0.5
    moment = squared / np.bincount(sites.ravel(), minlength=count)
    looks = graph.mean("lightness"), graph.mean("chroma"), contrast
    means = np.column_stack([np.ones(count), places, moment, *looks])
    return np.column_stack([*contact, graph.area[:, None] * means])


def _shapes(sums: np.ndarray, outline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(K, SEGMENT_CUES − 1) facts about each segment alone, and its (K,) perimeter."""
    top, bottom, flanks, area, *weighted = sums.T
    area, frame = area.clip(1e-6), top + bottom + flanks
    row, column, squared, lightness, redness, yellowness, contrast = weighted / area
    looks = lightness, np.hypot(redness, yellowness), np.log(contrast + 0.01)
    perimeter = (outline + frame).clip(1e-3)
    inertia = (squared - row**2 - column**2).clip(1e-7)
    columns = [
        np.log(area),
        np.log(perimeter**2 / area),
        np.log(inertia / area),
        frame / perimeter,
        *(np.sqrt(contact / np.sqrt(area)) for contact in (top, bottom, flanks)),
        row,
        abs(column),
        np.sqrt(squared),
        *(look - area @ look for look in looks),
    ]
    return np.column_stack(columns), perimeter


@compiled
def _add_borders(
    ends: np.ndarray,
    level: np.ndarray,
    rings: np.ndarray,
    inside_image: np.ndarray,
    labels: np.ndarray,
    sides: Sides,
) -> None:
    for point in range(len(ends)):
        upper, lower = labels[ends[point, 0]], labels[ends[point, 1]]
        if upper == lower:
            continue
        for a, b, downward in ((upper, lower, -1), (lower, upper, 1)):
            sides.length[a, b] += 1
            sides.below[a, b] += downward * level[point]
        for radius in range(rings.shape[1]):
            seen, in_upper, in_lower = inside_image[point, radius], 0, 0
            for place in range(seen):
                label = labels[rings[point, radius, place]]
                in_upper += label == upper
                in_lower += label == lower
            for a, b, inside in ((upper, lower, in_upper), (lower, upper, in_lower)):
                if in_upper + in_lower < seen:
                    sides.forked[a, b, radius] += 1
                    sides.forked_share[a, b, radius] += inside / seen
                elif seen:
                    sides.plain[a, b, radius] += 1
                    sides.plain_share[a, b, radius] += inside / seen
