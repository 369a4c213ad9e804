"""A distribution over the label maps of a working grid, and the summaries of it.

It has two stages. A partition of the sites is drawn: one of the model's stored draws, or else a
label for each site by its probabilities. Then, if borders wander, the map of sites is displaced
by a smooth random field.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch.nn import functional

from segprob.numerics.partitions import pair_shares, pivot_partitions

# A displacement field is white noise at this spacing in pixels, enlarged bicubically, which
# leaves it this share of its deviation.
WANDER_SPACING, BICUBIC_GAIN = 20, 0.86
# Standard normal (row, column) offsets that stand in for the field in averages.
OFFSETS = np.array([(0.4, 0.3), (-0.6, 0.75), (1.3, -0.25), (0.3, 1.85), (1.7, 0.6)])
OFFSETS = np.concatenate([OFFSETS, -OFFSETS])
# Format 1's tables of pairs are read at these offsets in pixels.
TABLE_OFFSETS = np.array([(0, 0), (-2, -1), (1, -2), (2, 1), (-1, 2), (0, 0)])
TABLE_DRAWS = 256
# A pixel's partners are this many points, weighted as pairs at log-uniform distances would be.
PARTNERS = 600


@dataclass(frozen=True)
class Distribution:
    """sites: (h, w). probs: (K, S). valid: (h, w) bool.

    stored_draws: (N, S), equally likely partitions. stored_pairs: (S, S), in their absence.
    wander: (h, w), the displacement's deviation in pixels.
    """

    sites: np.ndarray
    probs: np.ndarray
    valid: np.ndarray
    stored_draws: np.ndarray | None = None
    stored_pairs: np.ndarray | None = None
    wander: np.ndarray | None = None

    @cached_property
    def area(self) -> np.ndarray:
        return np.bincount(self.sites[self.valid], minlength=self.probs.shape[1])

    @cached_property
    def draws(self) -> np.ndarray | None:
        if self.stored_draws is not None or self.stored_pairs is None:
            return self.stored_draws
        random = np.random.default_rng(0)
        return pivot_partitions(self.stored_pairs, self.area + 1, TABLE_DRAWS, random)

    @cached_property
    def pairs(self) -> np.ndarray | None:
        """(S, S) chances that two sites are joined; None where sites are independent."""
        return self.stored_pairs if self.stored_draws is None else pair_shares(self.stored_draws)

    def together(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The chances that the (n,) sites ``first`` are joined with the (n,) ``second``."""
        if self.pairs is not None:
            return self.pairs[first, second]
        independent = sum(plane[first] * plane[second] for plane in self.probs)
        return np.where(first == second, 1, independent)

    def partitions(self, count: int, random: np.random.Generator) -> Iterator[np.ndarray]:
        """(S,) labels. No stored draw comes twice until all have come."""
        if self.draws is None:
            below = self.probs.cumsum(axis=0)[:-1]
            for _ in range(count):
                yield (random.random(below.shape[1], np.float32) >= below).sum(axis=0)
            return
        rounds = [random.permutation(len(self.draws)) for _ in range(0, count, len(self.draws))]
        for index in np.ravel(rounds)[:count]:
            yield self.draws[index]

    def sample(self, count: int, random: np.random.Generator) -> Iterator[np.ndarray]:
        """(h, w) label maps."""
        for partition in self.partitions(count, random):
            labels = partition[self._displaced(random)]
            if self.wander is not None:  # No segment is lost to the displacement.
                shown = np.bincount(labels[self.valid], minlength=int(partition.max()) + 1)
                if (lost := shown[partition] == 0).any():
                    labels = np.where(lost[self.sites], partition[self.sites], labels)
                    labels = (
                        labels
                        if _same_labels(labels[self.valid], partition)
                        else partition[self.sites]
                    )
            yield labels

    def _displaced(self, random: np.random.Generator) -> np.ndarray:
        if self.wander is None:
            return self.sites
        coarse = [side // WANDER_SPACING + 2 for side in self.sites.shape]
        noise = torch.from_numpy(random.standard_normal((1, 2, *coarse), np.float32))
        field = functional.interpolate(noise / BICUBIC_GAIN, self.sites.shape, mode="bicubic")
        return self._sites_at(self._places, field[0].numpy() * self._deviation)

    @cached_property
    def _places(self) -> np.ndarray:
        return np.indices(self.sites.shape, np.int32)

    @cached_property
    def _deviation(self) -> np.ndarray:
        assert self.wander is not None
        return self.wander.astype(np.float32)

    def _sites_at(self, places: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """The sites at (2, ...) rows and columns, each moved by its shift."""
        height, width = self.sites.shape
        rows, columns = places + np.rint(shift).astype(np.int32)
        return self.sites.take(rows.clip(0, height - 1) * width + columns.clip(0, width - 1))

    def same(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """(n,) chances that a sample joins the pixels of (2, n) ``first`` and ``second``."""
        shifts = list(self._shifts(first, second))
        chances = [
            self.together(self._sites_at(first, a), self._sites_at(second, b)) for a, b in shifts
        ]
        return np.mean(chances, axis=0, dtype=float)

    def _shifts(self, first: np.ndarray, second: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """Displacements of both ends, which move together the more, the nearer they are."""
        if self.wander is None:
            offsets = TABLE_OFFSETS if self.stored_pairs is not None else np.zeros((1, 2))
            yield from ((offset[:, None], offset[:, None]) for offset in offsets)
            return
        correlation = np.exp(-((first - second) ** 2).sum(axis=0) / WANDER_SPACING**2)
        ours, theirs = self._deviation[tuple(first)], self._deviation[tuple(second)]
        for common, opposed in zip(OFFSETS, np.roll(OFFSETS, 2, axis=0), strict=True):
            both = np.sqrt((1 + correlation) / 2) * common[:, None]
            apart = np.sqrt((1 - correlation) / 2) * opposed[:, None]
            yield ours * (both + apart), theirs * (both - apart)
            yield ours * (both - apart), theirs * (both + apart)

    def uncertainty(self) -> np.ndarray:
        """(h, w): the chance that two samples disagree on whether a pixel goes with a partner.

        With s the chance that a sample joins the two, that is the mean of 2 s (1 − s).
        """
        if self.wander is None:
            doubt = [
                (2 * joined * (1 - joined) * weight).sum(1) for joined, weight in self._partners()
            ]
            return torch.cat(doubt).numpy()[self.sites]
        joined, weight = map(torch.cat, zip(*self._partners(), strict=True))
        # One sample finds the pixel in the row's site, and the other in the column's.
        joins_alone = (joined * weight) @ (1 - joined).T
        leaves_alone = ((1 - joined) * weight) @ joined.T
        disagree = (joins_alone + leaves_alone).numpy()
        found = [
            self._sites_at(self._places, o[:, None, None] * self._deviation)
            for o in OFFSETS.astype("f4")
        ]
        turns = [(one, found[n - step]) for n, one in enumerate(found) for step in (1, 3)]
        each = [disagree.take(one * len(disagree) + other) for one, other in turns]
        return np.mean(each, axis=0)

    def _partners(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """For runs of sites, (n, T): the chance of joining each partner, and its weight."""
        step = max(1, round((self.valid.sum() / PARTNERS) ** 0.5))
        rows, columns = self._places[:, self.valid]
        chosen = (rows % step == step // 2) & (columns % step == step // 2)
        chosen = (
            np.flatnonzero(chosen) if chosen.sum() > PARTNERS / 4 else slice(None, None, step**2)
        )
        points = torch.from_numpy(np.c_[rows[chosen], columns[chosen]]).float()
        partners, members = self.sites[rows[chosen], columns[chosen]], self.sites[self.valid]
        sums = [np.bincount(members, places, len(self.area)) for places in (rows, columns)]
        centres = torch.from_numpy(np.transpose(sums) / self.area.clip(1)[:, None]).float()
        probs = torch.from_numpy(self.probs)
        for start in range(0, len(centres), 1024):
            run = slice(start, start + 1024)
            if self.pairs is None:
                joined = (probs[:, run].T @ probs[:, partners]).clamp_(0, 1)
            else:
                joined = torch.from_numpy(self.pairs[run][:, partners]).float()
            weight = torch.cdist(centres[run], points).square_().add_((step / 2) ** 2).reciprocal_()
            yield joined, weight.div_(weight.sum(1, keepdim=True))

    def lines(self) -> np.ndarray:
        """(h, w): at each border between sites, the chance that a sample parts them."""
        lines = np.zeros(self.sites.shape, np.float32)
        for here, there in ((np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:])):
            crack = self.sites[here] != self.sites[there]
            apart = 1 - self.together(self.sites[here][crack], self.sites[there][crack])
            lines[here][crack] = np.maximum(lines[here][crack], apart)
        return lines


def _same_labels(shown: np.ndarray, partition: np.ndarray) -> bool:
    return np.array_equal(np.bincount(shown) > 0, np.bincount(partition) > 0)
