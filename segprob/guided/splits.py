"""The hierarchy as a sequence of splits from the top, each with what a seating needs to know.

A split parts a smaller *side* from the rest of its parent. The side's *head* is the region found
by following larger children down; every region but the root's head is the head of one split.
Regions are renumbered here so that each side is a range of them, which begins with its head.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from segprob.guided.regions import Regions
from segprob.regions.hierarchy import Hierarchy

# Each head is compared with this many of the likest heads before it.
KIN = 8
SPLIT_INPUTS = 17


class Plan(NamedTuple):
    """What the compiled seating reads, for T = S − 1 splits of S regions.

    start, stop: (T,) each side's range. height: (T,). expected: (T,) the sum of earlier heights².
    area: (S,). same: (S, S) log-odds of pairs. kin: (T, KIN) heads, the likest first.
    The sides' outlines are lists of borders, those of split t from ``first[t]`` to ``first[t+1]``:
    outside: the region beyond each. share: its part of the outline's length.
    line, near: mean strengths along it. tie: the log-odds that the side goes with that region.
    """

    start: np.ndarray
    stop: np.ndarray
    height: np.ndarray
    expected: np.ndarray
    area: np.ndarray
    same: np.ndarray
    kin: np.ndarray
    first: np.ndarray
    outside: np.ndarray
    share: np.ndarray
    line: np.ndarray
    near: np.ndarray
    tie: np.ndarray


@dataclass(frozen=True)
class Splits:
    """order: (S,) the regions' own numbers. inputs: (T, SPLIT_INPUTS). side_area: (T,)."""

    order: np.ndarray
    plan: Plan
    inputs: np.ndarray
    side_area: np.ndarray

    @classmethod
    def of(cls, regions: Regions, same: np.ndarray) -> "Splits":
        """same: (S, S), the pair classifier's probabilities."""
        graph = regions.graph
        order, host, start, stop, height = _ranges(regions.hierarchy, graph.area)
        place, steps = np.argsort(order), np.arange(len(start))
        area, same = graph.area[order], same[order][:, order]

        def over(values: np.ndarray, begin: np.ndarray, end: np.ndarray) -> np.ndarray:
            """Sums of (S, ...) values over ranges of regions."""
            running = np.cumsum(values, axis=0, dtype=float)
            return running[end - 1] - running[begin] + values[begin]

        side_area, rest_area = over(area, start, stop), over(area, host, start)
        tie = over(area[:, None] * same, start, stop) / side_area[:, None]
        numbers = np.arange(len(area))
        in_side = (numbers >= start[:, None]) & (numbers < stop[:, None])
        in_rest = (numbers >= host[:, None]) & (numbers < start[:, None])

        lower, upper = place[graph.pairs].T
        split, border = np.nonzero(in_side[:, lower] != in_side[:, upper])
        outside = np.where(in_side[split, lower[border]], upper[border], lower[border])
        length = graph.borders.length[border]
        line, near = graph.borders.line[border] / length, graph.borders.near[border] / length
        outline = np.bincount(split, length, len(steps))
        share = length / outline[split]
        shared = share * in_rest[split, outside]

        def along(weight: np.ndarray, values: np.ndarray | float = 1.0) -> np.ndarray:
            return np.bincount(split, weight * values, len(steps))

        # Heads not yet seated rank last, behind the root's, which stands in where there are few.
        seated_at = np.full(len(area), -1)
        seated_at[start] = steps
        likeness = np.where(seated_at < steps[:, None], same[start], -1)
        kin = np.argsort(-likeness, axis=1, kind="stable")[:, :KIN]
        kin = np.where(np.take_along_axis(likeness, kin, axis=1) < 0, 0, kin)
        expected = np.cumsum(height**2) - height**2
        frame = over(graph.regions.frame[order], start, stop)
        columns = [
            height,
            _log_odds(height),
            np.log1p(expected),
            np.log(side_area),
            np.log(rest_area),
            np.log(area[start] / side_area),
            np.log((outline + frame) ** 2 / side_area),
            frame / (outline + frame),
            along(shared),
            along(shared, line) / along(shared),
            along(shared, near) / along(shared),
            along(share, near),
            _log_odds((tie * in_side) @ area / side_area),
            _log_odds((tie * in_rest) @ area / rest_area),
            _log_odds((tie * ~in_side).max(axis=1, initial=0)),
            np.sqrt(over(graph.regions.clutter[order], start, stop).clip(0) / side_area),
            np.full(len(steps), graph.regions.clutter.sum()),
        ]
        plan = Plan(
            start=start,
            stop=stop,
            height=height.astype(np.float32),
            expected=expected.astype(np.float32),
            area=area,
            same=_log_odds(same),
            kin=np.ascontiguousarray(kin),
            first=np.searchsorted(split, np.arange(len(steps) + 1)),
            outside=outside,
            share=share.astype(np.float32),
            line=line,
            near=near,
            tie=_log_odds(tie[split, outside]),
        )
        return cls(order, plan, np.column_stack(columns).astype(np.float32), side_area)


def _log_odds(probability: np.ndarray) -> np.ndarray:
    """Scaled to lie within about ±2."""
    return np.ascontiguousarray(logit(probability.clip(0.002, 0.998)) / 3, np.float32)


class _Ranges(NamedTuple):
    """order: (S,) regions. For each split, the highest first: its parent's head, its side."""

    order: np.ndarray
    host: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    height: np.ndarray


def _ranges(hierarchy: Hierarchy, area: np.ndarray) -> _Ranges:
    members = {region: [region] for region in range(len(area))}
    head, total = np.arange(len(area)), area.tolist()
    upwards = np.argsort(hierarchy.height, kind="stable")
    merges = []
    for link in hierarchy.links[upwards]:
        smaller, larger = sorted(head[link].tolist(), key=total.__getitem__)
        side = members.pop(smaller)
        merges.append((larger, smaller, len(side)))
        members[larger] += side
        head[side], total[larger] = larger, total[larger] + total[smaller]
    (order,) = map(np.array, members.values())
    larger_heads, smaller_heads, sizes = np.array(merges[::-1], int).reshape(-1, 3).T
    place = np.argsort(order)
    start = place[smaller_heads]
    return _Ranges(
        order, place[larger_heads], start, start + sizes, hierarchy.height[upwards[::-1]]
    )
