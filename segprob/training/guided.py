"""Learning the guided model's classifiers and its seating from out-of-fold boundaries."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from segprob.contours.cues import Cues
from segprob.core.picture import Picture
from segprob.guided.regions import LearnedGuidance, Regions, find_basins
from segprob.guided.seating import Seating
from segprob.guided.splits import Splits
from segprob.numerics.groups import overlaps
from segprob.numerics.merging import sum_rows
from segprob.regions.graph import Graph
from segprob.regions.hierarchy import Judge, mean_strength, merge_rounds
from segprob.regions.measurements import measure_borders
from segprob.training.classifier import fit_classifier
from segprob.training.course import Course
from segprob.training.pairs import majority_labels, sample_pairs
from segprob.training.seating import Lesson, fit_seating

BORDERS_PER_ROUND = 60
PAIRS_PER_IMAGE, FAR_SHARE = 3000, 0.15
CLASSIFIER_STEPS, MERGE_DECAY, PAIR_DECAY = 6000, 1.0, 0.3


class Seen(NamedTuple):
    """A picture, the cues of a network that never saw it, and its (A, H, W) annotations."""

    picture: Picture
    cues: Cues | None
    humans: np.ndarray


class Case(NamedTuple):
    """One picture's finest sites, and its annotations."""

    basins: np.ndarray
    graph: Graph
    humans: np.ndarray


def case_of(seen: Seen, random: np.random.Generator) -> Case:
    assert seen.cues is not None
    return Case(*find_basins(seen.picture, seen.cues), seen.humans)


def train_seating(
    seating: Seating, cases: Sequence[Case], learned: LearnedGuidance, course: Course
) -> None:
    lessons = course.each(partial(_lesson, learned), cases, "seating/lessons")
    course.log("seating/loss", fit_seating(seating, lessons, course), 0)


def _lesson(learned: LearnedGuidance, case: Case, random: np.random.Generator) -> Lesson:
    regions = Regions.of(case.basins, case.graph, learned.judge)
    splits = Splits.of(regions, learned.same_segment(regions))
    return Lesson.of(splits, majority_labels(regions.sites, case.humans))


def train_guidance(learned: LearnedGuidance, cases: Sequence[Case], course: Course) -> None:
    """The merge classifier sees the borders that plain merging meets, then those that it does."""
    rows = []
    for turn, judge in enumerate((mean_strength, learned.judge)):
        rows += course.each(partial(_borders, judge), cases, "guided/merges")
        table, kept, weight = map(np.concatenate, zip(*rows, strict=True))
        loss = fit_classifier(
            learned.merge, table, kept, weight, CLASSIFIER_STEPS, MERGE_DECAY, course
        )
        course.log("guided/merge loss", loss, turn)
    rows = course.each(partial(_pairs, learned.judge), cases, "guided/pairs")
    table, same = map(np.concatenate, zip(*rows, strict=True))
    loss = fit_classifier(learned.pairs, table, same, None, CLASSIFIER_STEPS, PAIR_DECAY, course)
    course.log("guided/pair loss", loss, 0)


def _pairs(judge: Judge, case: Case, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Some pairs of regions: their measurements, and the share of annotators who join each."""
    regions = Regions.of(case.basins, case.graph, judge)
    pairs, same = sample_pairs(regions.sites, case.humans, PAIRS_PER_IMAGE, random, FAR_SHARE)
    return regions.pair_table()[pairs], same


def _borders(judge: Judge, case: Case, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Borders met while merging: measurements, the share of annotators who keep each, weights."""
    tables, rows = [overlaps(case.basins, labels) for labels in case.humans], []
    for step in merge_rounds(case.graph, judge):
        chosen = random.permutation(len(step.scores))[:BORDERS_PER_ROUND]
        pairs = step.graph.pairs[chosen]
        sides = np.stack([table.argmax(axis=1)[pairs] for table in tables])
        kept = (sides[..., 0] != sides[..., 1]).mean(axis=0)
        weight = np.sqrt(step.graph.area[pairs].min(axis=1), dtype=float)
        rows.append((measure_borders(step.graph)[chosen], kept, weight))
        tables = [sum_rows(table, step.groups, step.groups.max() + 1) for table in tables]
    return tuple(map(np.concatenate, zip(*rows, strict=True)))
