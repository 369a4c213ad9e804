"""Stochastic search for probable partitions."""

from collections.abc import Collection, Sequence

import numpy as np

from segprob.errors import MAX_SEGMENTS
from segprob.layered.moves import Moves
from segprob.layered.posterior import Posterior, Scored
from segprob.numerics.groups import overlaps

PROPOSALS_AT_ONCE = 10
DRAWS_PER_PROPOSAL = 6
LEAST_GAIN = 0.05
LEAST_DIFFERENCE = 0.04


def search(
    posterior: Posterior,
    starts: Sequence[np.ndarray],
    pieces: np.ndarray,
    affinity: np.ndarray,
    proposals: int,
    random: np.random.Generator,
    chains: int = 1,
    counts: Collection[int] | None = None,
) -> list[Scored]:
    """Every partition scored while climbing from the best ``chains`` starts, best first.

    Each round scores a batch of unseen proposals and moves to the best, if it gains. With
    ``counts``, only partitions of that many layers are proposed.
    """
    seen = {start.labels.tobytes(): start for start in posterior.score(starts)}
    allowed = counts or range(1, MAX_SEGMENTS + 1)
    for start in distinct(_ranked(seen), posterior.appearance.mass, chains):
        moves = Moves(start, posterior, pieces, affinity, random)
        for done in range(0, proposals, PROPOSALS_AT_ONCE):
            batch = _unseen(moves, min(PROPOSALS_AT_ONCE, proposals - done), seen, allowed)
            scored = {s.labels.tobytes(): s for s in posterior.score(batch, near=moves.current)}
            seen |= scored
            if scored and (best := _ranked(scored)[0]).score > moves.current.score + LEAST_GAIN:
                moves = Moves(best, posterior, pieces, affinity, random)
    return _ranked(seen)


def _unseen(
    moves: Moves, count: int, seen: Collection[bytes], allowed: Collection[int]
) -> list[np.ndarray]:
    """Up to ``count`` new proposals, each with an ``allowed`` number of layers."""
    batch = {}
    for _ in range(DRAWS_PER_PROPOSAL * count):
        labels = moves.propose()
        if labels.tobytes() not in seen and labels.max() + 1 in allowed:
            batch[labels.tobytes()] = labels
        if len(batch) == count:
            break
    return list(batch.values())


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
