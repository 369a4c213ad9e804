"""A distribution over partitions: a Chinese restaurant process whose seating is learned.

The splits are taken from the top. Each side, which so far has its parent's segment, stays there,
joins a segment that it touches or resembles, or opens one. The choice is a softmax in which
opening scores 0 and segment c scores v·relu(g(split) + W x_c) + u·x_c, so a partition's
probability is a product of the choices that lead to it.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from segprob.errors import MAX_SEGMENTS
from segprob.guided.splits import SPLIT_INPUTS, Plan, Splits
from segprob.numerics.compiled import compiled, inlined
from segprob.runtime import on_threads

HIDDEN = 32
# The inputs x_c for a segment c that a side could take.
(
    IS_HOST,  # whether the side has c now
    TOUCHES,  # whether it borders on c
    SHARE,  # the part of its outline that does
    LINE,  # the mean boundary strengths along that part,
    NEAR,
    TIE,  # and the mean log-odds of going with the regions there
    LIKEST,  # the greatest log-odds between its head and a head in c
    KINSHIP,  # the share of its likest heads that are in c
    FOUNDER,  # the log-odds with the head that opened c
    FOUNDING,  # the height of the split that did
    MASS,  # the root of c's area
    SURPLUS,  # how many more segments have opened than the heights foretold, as a log ratio
) = range(OPTION_INPUTS := 12)
UNLIKE = -2.0
GREED = 5
LEAST_CHOICES_PER_THREAD = 5000
# Scores are kept within ±MOST_SCORE, so that an opening score of ±CERTAIN decides the matter.
MOST_SCORE, CERTAIN = 100, 200
OPENS = NOT_OFFERED = -1


class Seating(nn.Module):
    """g, W, v and u."""

    centre: Tensor
    spread: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(SPLIT_INPUTS))
        self.register_buffer("spread", torch.ones(SPLIT_INPUTS))
        self.split = nn.Sequential(nn.Linear(SPLIT_INPUTS, 48), nn.SiLU(), nn.Linear(48, HIDDEN))
        self.option = nn.Linear(OPTION_INPUTS, HIDDEN, bias=False)
        self.output = nn.Linear(HIDDEN, 1, bias=False)
        self.direct = nn.Linear(OPTION_INPUTS, 1, bias=False)

    def context(self, inputs: Tensor) -> Tensor:
        """(T, HIDDEN): g of (T, SPLIT_INPUTS)."""
        return self.split(((inputs - self.centre) / self.spread).clamp(-6, 6))

    def forward(self, context: Tensor, options: Tensor) -> Tensor:
        """(n,) scores of (n, OPTION_INPUTS) options, each with its split's context."""
        hidden = (context + self.option(options)).relu()
        return (self.output(hidden) + self.direct(options))[:, 0]


class _Scorer(NamedTuple):
    """``Seating`` for one image, as arrays. option: (OPTION_INPUTS, HIDDEN). sharpness: (T,)."""

    context: np.ndarray
    option: np.ndarray
    output: np.ndarray
    direct: np.ndarray
    sharpness: np.ndarray


class Sampler:
    """Draws partitions of one image's regions. ``sharpness`` multiplies each split's scores."""

    def __init__(
        self, splits: Splits, seating: Seating, sharpness: np.ndarray | float = 1.0
    ) -> None:
        self.splits = splits
        self._scorer = _Scorer(
            context=seating.context(torch.from_numpy(splits.inputs)).numpy(),
            option=seating.option.weight.T.contiguous().numpy(),
            output=seating.output.weight[0].numpy(),
            direct=seating.direct.weight[0].numpy(),
            sharpness=np.full(len(splits.inputs), sharpness, np.float32),
        )

    def draw(self, opening: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """(..., n, S) uint8 labels. opening: (..., n, T), each split's score for a new segment.

        Along leading axes, the draws share their random numbers.
        """
        rows = opening.reshape(math.prod(opening.shape[:-1]), opening.shape[-1])
        chances = np.broadcast_to(random.random(opening.shape[-2:], np.float32), opening.shape)
        labels = self._run(self._scorer, rows, chances.reshape(rows.shape))
        return labels.reshape(*opening.shape[:-1], len(self.splits.order))

    def likeliest(self, opening: np.ndarray) -> np.ndarray:
        """As ``draw``, but each side takes its median choice under much sharper scores."""
        sharp = self._scorer._replace(sharpness=GREED * self._scorer.sharpness)
        return self._run(sharp, opening, np.full(opening.shape, 0.5, np.float32))

    def _run(self, scorer: _Scorer, opening: np.ndarray, chances: np.ndarray) -> np.ndarray:
        def draw(rows: np.ndarray) -> np.ndarray:
            return _draw(self.splits.plan, scorer, opening[rows].astype(np.float32), chances[rows])

        threads = min(torch.get_num_threads(), opening.size // LEAST_CHOICES_PER_THREAD)
        parts = np.array_split(np.arange(len(opening)), max(1, threads))
        labels = np.concatenate(list(on_threads(draw, parts, threads if threads > 1 else 0)))
        return labels.take(np.argsort(self.splits.order), axis=1)


class Choices(NamedTuple):
    """The choices that lead to one partition.

    options: (n, OPTION_INPUTS). split: (n,) whose option each is. taken: (n,) bool.
    possible: (T,) false where the partition needs a segment that was not on offer.
    """

    options: np.ndarray
    split: np.ndarray
    taken: np.ndarray
    possible: np.ndarray


def choices_for(splits: Splits, labels: np.ndarray) -> Choices:
    """For (S,) labels from 0, of which there are at most MAX_SEGMENTS."""
    return Choices(*_replay(splits.plan, labels[splits.order].astype(np.int64)))


class _Room(NamedTuple):
    """A partition in the making. labels: (S,); a region not yet seated has its side's.

    mass, founder, founding: for each segment, its area, and the head and height that opened it.
    offered: the segments on offer to a side. slot: each segment's place there, or NOT_OFFERED.
    options: their inputs.
    """

    labels: np.ndarray
    mass: np.ndarray
    founder: np.ndarray
    founding: np.ndarray
    offered: np.ndarray
    slot: np.ndarray
    options: np.ndarray


@compiled
def _empty_room(regions: int) -> _Room:
    mass, founding = np.zeros(MAX_SEGMENTS, np.float32), np.ones(MAX_SEGMENTS, np.float32)
    mass[0] = 1
    return _Room(
        np.zeros(regions, np.uint8),
        mass,
        np.zeros(MAX_SEGMENTS, np.int64),
        founding,
        np.zeros(MAX_SEGMENTS, np.int64),
        np.full(MAX_SEGMENTS, NOT_OFFERED),
        np.zeros((MAX_SEGMENTS, OPTION_INPUTS), np.float32),
    )


@inlined
def _offer(room: _Room, segment: int, count: int) -> int:
    """Put a segment on offer unless it is already, and return how many now are."""
    if room.slot[segment] == NOT_OFFERED:
        room.slot[segment], room.offered[count] = count, segment
        for column in range(OPTION_INPUTS):
            room.options[count, column] = 0
        room.options[count, LIKEST] = UNLIKE
        count += 1
    return count


@inlined
def _describe_options(plan: Plan, room: _Room, split: int, segments: int) -> int:
    """Fill ``room.options`` for a split, with the host first, and return their number."""
    head, options = plan.start[split], room.options
    count = _offer(room, room.labels[head], 0)
    options[0, IS_HOST] = 1
    for border in range(plan.first[split], plan.first[split + 1]):
        segment, share = room.labels[plan.outside[border]], plan.share[border]
        count = _offer(room, segment, count)
        slot = room.slot[segment]
        options[slot, SHARE] += share
        options[slot, LINE] += share * plan.line[border]
        options[slot, NEAR] += share * plan.near[border]
        options[slot, TIE] += share * plan.tie[border]
    count = _offer(room, room.labels[plan.kin[split, 0]], count)
    for rank in range(plan.kin.shape[1]):
        other = plan.kin[split, rank]
        slot = room.slot[room.labels[other]]
        if slot != NOT_OFFERED:
            options[slot, LIKEST] = max(options[slot, LIKEST], plan.same[head, other])
            options[slot, KINSHIP] += 1 / plan.kin.shape[1]
    surplus = np.log(np.float32(1 + segments) / (2 + plan.expected[split]))
    for slot in range(count):
        segment, share = room.offered[slot], options[slot, SHARE]
        if share > 0:
            options[slot, TOUCHES] = 1
            for column in (LINE, NEAR, TIE):
                options[slot, column] /= share
        options[slot, FOUNDER] = plan.same[head, room.founder[segment]]
        options[slot, FOUNDING] = room.founding[segment]
        options[slot, MASS] = np.sqrt(max(room.mass[segment], 0))
        options[slot, SURPLUS] = surplus
        room.slot[segment] = NOT_OFFERED
    return count


@inlined
def _seat(plan: Plan, room: _Room, split: int, segment: int, segments: int) -> int:
    """Give a side to a segment, or to a new one if that is OPENS, and return how many there are."""
    head = plan.start[split]
    if segment == OPENS:
        segment, segments = segments, segments + 1
        room.founder[segment], room.founding[segment] = head, plan.height[split]
    host = room.labels[head]
    if segment != host:
        for region in range(head, plan.stop[split]):
            room.labels[region] = segment
            room.mass[segment] += plan.area[region]
            room.mass[host] -= plan.area[region]
    return segments


@inlined
def _score(scorer: _Scorer, split: int, options: np.ndarray, slot: int) -> np.float32:
    """``Seating.forward`` for one option."""
    score = np.float32(0)
    for unit in range(HIDDEN):
        hidden = scorer.context[split, unit]
        for column in range(OPTION_INPUTS):
            hidden += scorer.option[column, unit] * options[slot, column]
        score += scorer.output[unit] * max(hidden, np.float32(0))
    for column in range(OPTION_INPUTS):
        score += scorer.direct[column] * options[slot, column]
    return score


@partial(compiled, fastmath=True, error_model="numpy")
def _draw(plan: Plan, scorer: _Scorer, opening: np.ndarray, chances: np.ndarray) -> np.ndarray:
    drawn = np.empty((len(opening), len(plan.area)), np.uint8)
    odds = np.empty(MAX_SEGMENTS)
    for sample in range(len(opening)):
        room, segments = _empty_room(len(plan.area)), 1
        for split in range(len(plan.start)):
            count, total = _describe_options(plan, room, split, segments), 0.0
            for slot in range(count):
                score = scorer.sharpness[split] * _score(scorer, split, room.options, slot)
                total += np.exp(np.float64(min(max(score, -MOST_SCORE), MOST_SCORE)))
                odds[slot] = total
            if segments < MAX_SEGMENTS:
                total += np.exp(np.float64(opening[sample, split]))
            point, slot = (1 - np.float64(chances[sample, split])) * total, 0
            while slot < count and odds[slot] < point:
                slot += 1
            segment = room.offered[slot] if slot < count else OPENS
            segments = _seat(plan, room, split, segment, segments)
        drawn[sample] = room.labels
    return drawn


@partial(compiled, fastmath=True, error_model="numpy")
def _replay(plan: Plan, labels: np.ndarray) -> tuple[np.ndarray, ...]:
    most = 2 * len(plan.start) + len(plan.outside)
    options, splits = np.empty((most, OPTION_INPUTS), np.float32), np.empty(most, np.int64)
    taken, possible = np.empty(most, np.bool_), np.empty(len(plan.start), np.bool_)
    room, segments, used = _empty_room(len(plan.area)), 1, 0
    segment_of = np.full(labels.max() + 1, OPENS)
    segment_of[labels[0]] = 0
    for split, head in enumerate(plan.start):
        count, segment = _describe_options(plan, room, split, segments), segment_of[labels[head]]
        own = slice(used, used + count)
        options[own], splits[own] = room.options[:count], split
        taken[own] = room.offered[:count] == segment
        possible[split], used = segment == OPENS or taken[own].any(), used + count
        segments = _seat(plan, room, split, segment, segments)
        segment_of[labels[head]] = room.labels[head]
    return options[:used], splits[:used], taken[:used], possible
