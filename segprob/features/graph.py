"""Regions and their borders as sums, which simply add up when regions merge."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from segprob.features.cues import DESCRIBING_BLOCKS, TOKEN_AXES, Cues, site_means
from segprob.features.network import EMBEDDING
from segprob.features.sites import Borders, distinct_pairs, sum_rows

# The groups of a region's mean vector, in order. Place is in units of the image's side.
GROUPS = {"place": 2, "lightness": 1, "chroma": 2, "texture": 3, "embedding": EMBEDDING} | {
    f"deep{block}": TOKEN_AXES for block in DESCRIBING_BLOCKS
}
STARTS = np.cumsum([0, *GROUPS.values()])
COLUMNS = {
    name: slice(start, start + GROUPS[name]) for name, start in zip(GROUPS, STARTS, strict=False)
}
STRENGTH_LEVELS = np.array([0.05, 0.15, 0.3, 0.5, 0.7, 0.9], np.float32)
BORDER_SUMS = 4 + len(STRENGTH_LEVELS)
MEASUREMENTS = 5 * len(GROUPS) + BORDER_SUMS + 19


@dataclass(frozen=True)
class Graph:
    """Areas are shares of the image, and lengths are in units of its side.

    area: (S,). sums: (S, V) area × mean vector. squares: (S, groups) area × mean squared length.
    extras: (S, 2) the length on the image's frame, and area × mean boundary strength.
    pairs: (E, 2). border: (E, BORDER_SUMS) length, then length × each mean along the border.
    """

    area: np.ndarray
    sums: np.ndarray
    squares: np.ndarray
    extras: np.ndarray
    pairs: np.ndarray
    border: np.ndarray

    @property
    def means(self) -> np.ndarray:
        return self.sums / self.area[:, None]

    def merged(self, groups: np.ndarray) -> tuple["Graph", np.ndarray]:
        """The graph of (S,) groups, and each old border's new row, or −1 if it is now inside."""
        count, pairs = int(groups.max()) + 1, groups[self.pairs]
        outer = pairs[:, 0] != pairs[:, 1]
        rows = np.full(len(pairs), -1)
        pairs, rows[outer] = distinct_pairs(pairs[outer])
        table = np.concatenate([self.area[:, None], self.sums, self.squares, self.extras], axis=1)
        area, sums, squares, extras = np.split(
            sum_rows(table, groups, count), np.cumsum([1, STARTS[-1], len(GROUPS)]), axis=1
        )
        border = sum_rows(self.border[outer], rows[outer], len(pairs))
        return Graph(area[:, 0], sums, squares, extras, pairs, border), rows

    def measure(self) -> np.ndarray:
        """(E, MEASUREMENTS): what the merge classifier knows of each pair, smaller region first."""
        order = np.argsort(self.area[self.pairs], axis=1, kind="stable")
        small, large = np.take_along_axis(self.pairs, order, axis=1).T
        means, length = self.means, self.border[:, :1]
        lengths = group_sums(means**2)
        spread = (self.squares / self.area[:, None] - lengths).clip(0)
        gap = group_sums((means[small] - means[large]) ** 2)
        cosine = (lengths[small] + lengths[large] - gap) / (
            2 * np.sqrt(lengths[small] * lengths[large]) + 1e-6
        )
        outline = sum_rows(self.border[:, :3].repeat(2, axis=0), self.pairs.ravel(), len(self.area))
        perimeter, area = outline[:, :1] + self.extras[:, :1], self.area[:, None]
        regions = np.concatenate(
            [
                np.log(area),
                np.log(perimeter**2 / area),
                self.extras[:, :1] / perimeter,
                np.sqrt(self.extras[:, 1:] / area),
                outline[:, 1:] / outline[:, :1],
                means[:, :1] - 0.5,
            ],
            axis=1,
        )
        columns = [
            np.sqrt(gap),
            np.sqrt(spread[small]),
            np.sqrt(spread[large]),
            np.log((gap + 1e-5) / (spread[small] + spread[large] + 1e-4)),
            cosine,
            np.log(length),
            self.border[:, 1:] / length,
            np.log(self.border[:, 1:3] / length + 1e-3),
            regions[small],
            regions[large],
            length / perimeter[small],
            length / perimeter[large],
            np.full_like(length, self.extras[:, 1].sum()),
        ]
        return np.concatenate(columns, axis=1, dtype=np.float32)


def group_sums(values: np.ndarray) -> np.ndarray:
    """(n, groups) from (n, V)."""
    return values @ np.repeat(
        np.eye(len(GROUPS), dtype=values.dtype), list(GROUPS.values()), axis=0
    )


def build_graph(sites: np.ndarray, weight: np.ndarray, lab: Tensor, cues: Cues | None) -> Graph:
    """The graph of (H, W) sites, for a (3, H, W) Lab image over 100.

    What the cues would give is 0 where they, or their deep features, are missing.
    """
    side, colour = float(np.sqrt(weight.sum())), lab.cpu().numpy()
    boundary = np.zeros((2, *sites.shape), "f4") if cues is None else cues.boundary.cpu().numpy()
    place = np.indices(sites.shape, np.float32) - np.array(sites.shape, "f4")[:, None, None] / 2
    padded = np.pad(colour[0], 1, "edge")
    down, across = padded[2:, 1:-1] - padded[:-2, 1:-1], padded[1:-1, 2:] - padded[1:-1, :-2]
    # Contrast, and its direction as a doubled angle, whose mean says how aligned a region is.
    slope = np.sqrt(down**2 + across**2) + np.float32(1e-6)
    texture = np.stack([slope, (down**2 - across**2) / slope, 2 * down * across / slope])
    maps = np.concatenate([place / np.float32(side) + 0.5, colour, texture]).reshape(8, -1).T
    table = site_means(sites, weight, np.c_[maps, maps**2, boundary[1].ravel()])
    learned = np.zeros((len(table), STARTS[-1] - 8), np.float32)
    if cues is not None:
        learned[:, :EMBEDDING] = cues.mean_embedding(sites, weight)
        if cues.deep is not None:
            learned[:, EMBEDDING:] = cues.mean_deep(sites, weight)
    area = (np.bincount(sites.ravel(), weight.ravel()) / side**2).astype(np.float32)[:, None]
    frame = np.bincount(np.r_[sites[0], sites[-1], sites[:, 0], sites[:, -1]], minlength=len(area))
    borders = Borders.of(sites)
    strength = borders.along(boundary)
    step = np.linalg.norm(np.diff(colour.reshape(3, -1)[:, borders.pixels], axis=1)[:, 0], axis=0)
    cracks = np.c_[np.ones_like(step), strength, step, strength[:, 1:] > STRENGTH_LEVELS]
    return Graph(
        area=area[:, 0],
        sums=area * np.c_[table[:, :8], learned],
        squares=area * group_sums(np.c_[table[:, 8:16], learned**2]),
        extras=np.c_[frame / side, area * table[:, 16:]].astype(np.float32),
        pairs=borders.pairs,
        border=borders.total(cracks.astype(np.float32)) / np.float32(side),
    )
