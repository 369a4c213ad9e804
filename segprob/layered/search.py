"""Stochastic search for probable partitions."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from segprob.errors import MAX_SEGMENTS
from segprob.layered.moves import Moves
from segprob.layered.posterior import Posterior, Scored
from segprob.numerics.groups import overlaps

# A round tries the ranked transfers until so many have failed, then so many shifts and swaps.
FAILURES, SHIFTS, SWAPS = 8, 2, 2
LEAST_GAIN = 0.05
LEAST_DIFFERENCE = 0.04


def search(
    posterior: Posterior,
    starts: Sequence[np.ndarray],
    pieces: np.ndarray,
    proposals: int,
    random: np.random.Generator,
    chains: int = 1,
    counts: Collection[int] | None = None,
    scatters: bool = True,
) -> list[Scored]:
    """Every partition scored while climbing from the best ``chains`` starts, best first.

    With ``counts``, only partitions of that many layers are proposed.
    scatters: whether a move may leave the layers in more stray pieces than it found them.
    """
    seen: dict[bytes, Scored] = {}
    near = None
    for labels in starts:
        seen[labels.tobytes()] = near = posterior.score(labels, near)
    moves, allowed = Moves(posterior, pieces, random), counts or range(1, MAX_SEGMENTS + 1)
    for start in distinct(_ranked(seen), posterior.appearance.mass, chains):
        chain, left_before = _Chain(moves, start, proposals, seen, allowed, scatters), None
        while chain.left and chain.left != left_before:
            left_before = chain.left
            chain.take_round()
    return _ranked(seen)


@dataclass
class _Chain:
    """left: how many more proposals it may score. seen: those of every chain, by their labels."""

    moves: Moves
    current: Scored
    left: int
    seen: dict[bytes, Scored]
    allowed: Collection[int]
    scatters: bool

    def take_round(self) -> None:
        """Once a layer has changed, the ranking of its other transfers no longer holds."""
        changed, failures = np.zeros(len(self.current.labels), bool), 0
        for transfer in self.moves.transfers(self.current):
            if failures == FAILURES or not self.left:
                break
            if not changed[touched := transfer.source | transfer.target].any():
                gained = self.attempt(self.moves.apply(transfer, self.current.labels))
                changed[touched] = bool(gained)
                failures += gained is False
        for move in [self.moves.shift] * SHIFTS + [self.moves.swap] * SWAPS:
            self.attempt(move(self.current))

    def attempt(self, labels: np.ndarray) -> bool | None:
        """Move there if that gains, and say whether it did; None if it was not worth scoring."""
        if not self.left or labels.tobytes() in self.seen or labels.max() + 1 not in self.allowed:
            return None
        appearance = self.moves.posterior.appearance
        if not self.scatters and appearance.wholeness(labels) < self.current.terms.wholeness:
            return None
        self.left -= 1
        self.seen[labels.tobytes()] = scored = self.moves.posterior.score(labels, self.current)
        if gained := scored.score > self.current.score + LEAST_GAIN:
            self.current = scored
        return gained


def _ranked(partitions: dict[bytes, Scored]) -> list[Scored]:
    return sorted(partitions.values(), key=lambda partition: -partition.score)


def distinct(ranked: Sequence[Scored], mass: np.ndarray, count: int) -> list[Scored]:
    """The best ``count`` partitions that each group LEAST_DIFFERENCE of the image otherwise."""
    chosen: list[Scored] = []
    for candidate in ranked:
        differences = (_difference(candidate.labels, other.labels, mass) for other in chosen)
        if len(chosen) < count and all(value > LEAST_DIFFERENCE for value in differences):
            chosen.append(candidate)
    return chosen


def _difference(first: np.ndarray, second: np.ndarray, mass: np.ndarray) -> float:
    """The share of the image outside each segment's best match, whichever way round is larger."""
    table = overlaps(first, second, mass)
    return 1 - min(table.max(axis=0).sum(), table.max(axis=1).sum()) / mass.sum()
