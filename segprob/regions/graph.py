"""Regions and their borders as sums, which simply add up when regions merge.

Areas are shares of the image, and lengths are in units of its side.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from kornia.filters import spatial_gradient
from torch import Tensor

from segprob.contours.cues import DESCRIBING_BLOCKS, TOKEN_AXES, Cues
from segprob.contours.network import EMBEDDING
from segprob.numerics.groups import distinct_pairs, group_means
from segprob.numerics.merging import sum_rows
from segprob.regions.borders import Cracks

# The groups of a region's mean vector, in order, with their sizes.
PIXEL_GROUPS = {"place": 2, "lightness": 1, "chroma": 2, "texture": 3}
LEARNED_GROUPS = {"embedding": EMBEDDING} | {f"deep{n}": TOKEN_AXES for n in DESCRIBING_BLOCKS}
GROUPS = PIXEL_GROUPS | LEARNED_GROUPS
GROUP_OF_COLUMN = np.repeat(list(GROUPS), list(GROUPS.values()))
IN_GROUP = (GROUP_OF_COLUMN[:, None] == list(GROUPS)).astype(np.float32)
STRENGTH_LEVELS = np.array([0.05, 0.15, 0.3, 0.5, 0.7, 0.9], np.float32)


class RegionSums(NamedTuple):
    """area: (S,). vector: (S, V) area × mean vector.

    square: (S, groups) area × each group's mean squared length.
    frame: (S,) length on the image's frame. clutter: (S,) area × mean P(a line is near).
    """

    area: np.ndarray
    vector: np.ndarray
    square: np.ndarray
    frame: np.ndarray
    clutter: np.ndarray


class BorderSums(NamedTuple):
    """length: (E,). The rest are length × a mean along the border.

    line, near: (E,) of the probability that a line passes here, and near here.
    step: (E,) of the difference in Lab. above: (E, levels) of ``near`` passing each level.
    """

    length: np.ndarray
    line: np.ndarray
    near: np.ndarray
    step: np.ndarray
    above: np.ndarray


@dataclass(frozen=True)
class Graph:
    """pairs: (E, 2) adjacent regions, lower first, in the order of ``borders``."""

    regions: RegionSums
    pairs: np.ndarray
    borders: BorderSums

    @property
    def area(self) -> np.ndarray:
        return self.regions.area

    @cached_property
    def means(self) -> np.ndarray:
        """(S, V)."""
        return self.regions.vector / self.area[:, None]

    def mean(self, *groups: str) -> np.ndarray:
        """(S, n): the named groups of ``means``."""
        return np.ascontiguousarray(self.means[:, _columns_of(groups)])

    def merged(self, groups: np.ndarray) -> tuple["Graph", np.ndarray]:
        """The graph of (S,) groups, and each old border's new row, or −1 if it is now inside."""
        joined = groups[self.pairs]
        outer = joined[:, 0] != joined[:, 1]
        rows = np.full(len(joined), -1)
        pairs, rows[outer] = distinct_pairs(joined[outer])
        count = int(groups.max()) + 1
        regions = RegionSums(*(sum_rows(sums, groups, count) for sums in self.regions))
        borders = BorderSums(*(sum_rows(sums, rows, len(pairs)) for sums in self.borders))
        return Graph(regions, pairs, borders), rows


@cache
def _columns_of(groups: tuple[str, ...]) -> np.ndarray:
    return np.flatnonzero(np.isin(GROUP_OF_COLUMN, groups))


def group_sums(values: np.ndarray) -> np.ndarray:
    """(n, groups) from (n, V)."""
    return values @ IN_GROUP


def build_graph(sites: np.ndarray, weight: np.ndarray, lab: Tensor, cues: Cues | None) -> Graph:
    """The graph of (H, W) sites, for a (3, H, W) Lab image over 100.

    What the cues would give is 0 where they, or their deep features, are missing.
    """
    side, lab = float(np.sqrt(weight.sum())), lab.cpu()
    line = near = np.zeros(sites.shape, np.float32)
    if cues is not None:
        line, near = cues.line.numpy(), cues.near.numpy()
    maps = np.concatenate([_places(sites.shape, side), lab.numpy(), _texture(lab[0])])
    pixels = maps.reshape(len(maps), -1).T
    table = group_means(sites, weight, np.c_[pixels, pixels**2, near.ravel()])
    means, mean_squares, clutter = np.split(table, [len(maps), 2 * len(maps)], axis=1)
    learned = np.zeros((len(table), sum(LEARNED_GROUPS.values())), np.float32)
    if cues is not None:
        described = cues.region_means(sites, weight)
        learned[:, : described.shape[1]] = described
    area = (np.bincount(sites.ravel(), weight.ravel()) / side**2).astype(np.float32)
    frame = np.bincount(np.r_[sites[0], sites[-1], sites[:, 0], sites[:, -1]], minlength=len(area))
    regions = RegionSums(
        area=area,
        vector=area[:, None] * np.c_[means, learned],
        square=area[:, None] * group_sums(np.c_[mean_squares, learned**2]),
        frame=(frame / side).astype(np.float32),
        clutter=area * clutter.ravel(),
    )
    cracks = Cracks.of(sites)
    nearness = cracks.mean(near)
    per_crack = BorderSums(
        length=np.ones_like(nearness),
        line=cracks.mean(line),
        near=nearness,
        step=cracks.step(lab.numpy()),
        above=nearness[:, None] > STRENGTH_LEVELS,
    )
    borders = BorderSums(*(cracks.total(values) / np.float32(side) for values in per_crack))
    return Graph(regions, cracks.pairs, borders)


def _places(size: tuple[int, ...], side: float) -> np.ndarray:
    """(2, H, W) rows and columns, which are 0.5 at the image's centre."""
    centred = np.indices(size, np.float32) - np.array(size, np.float32)[:, None, None] / 2
    return centred / np.float32(side) + 0.5


def _texture(lightness: Tensor) -> np.ndarray:
    """(3, H, W): contrast, and its direction as a doubled angle, whose mean shows alignment."""
    gradient = spatial_gradient(lightness[None, None], "diff", normalized=False)
    across, down = gradient[0, 0].numpy()
    slope = np.sqrt(down**2 + across**2) + np.float32(1e-6)
    return np.stack([slope, (down**2 - across**2) / slope, 2 * down * across / slope])
