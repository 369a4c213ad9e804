"""Which model explains the judgements: cross-validated log-likelihoods, by subject and overall."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from segprob.core.decision import Course
from segprob.errors import InputError
from segprob.evaluation.judgements import PairScores, matched_results, scores_of
from segprob.io.judgements import Judgements, read_judgements
from segprob.io.settings import TableReading
from segprob.io.tables import to_terminal
from segprob.numerics.groups import distinct_pairs
from segprob.numerics.merging import sum_rows
from segprob.psychophysics.observers import Observer, fit_observer
from segprob.psychophysics.times import TimeFit, cross_validated
from segprob.schema import construct

# The distinct pairs are dealt into blocks, which folds and resamples then take whole.
BLOCKS, FOLDS, RESAMPLES = 200, 5, 2000
OVERALL = "(overall)"
LOWER_CEILING, UPPER_CEILING = "(ceiling, from the others)", "(ceiling, from everyone)"
# The others' answers on a pair are pulled to the overall mean by the best of these weights.
SHRINKAGES = 0.03, 0.1, 0.3, 1, 3, 10


class Row(NamedTuple):
    """One model for one subject, or overall. Log-likelihoods are in nats a trial.

    low, high: a 95% interval. behind: the gap to the best model, with its own paired interval.
    """

    subject: str
    rank: int | None
    job: str
    log_likelihood: float
    low: float
    high: float
    behind: float
    behind_low: float
    behind_high: float
    lapse: float | None
    bias: float | None


@dataclass(frozen=True)
class Ranking:
    """rows: overall and then by subject, the best first. The others are by the models' names.

    observers: each subject's fit. times: where the table has enough reaction times.
    """

    rows: list[Row]
    scores: Mapping[str, PairScores] = field(repr=False)
    observers: Mapping[str, Mapping[str, Observer]] = field(repr=False)
    times: Mapping[str, TimeFit] = field(repr=False)

    @property
    def best(self) -> str:
        return self.rows[0].job

    def __str__(self) -> str:
        return to_terminal(Row._fields, self.rows)


def rank_models(
    results: Mapping[str, Any], judgements: str | os.PathLike, **settings: Any
) -> Ranking:
    """Rank models by how well they predict a table of judgements.

    results: by each model's name, what ``score_pairs`` takes. settings: as for ``score_pairs``.
    """
    if not (isinstance(results, Mapping) and results):
        raise InputError("give the results as a mapping from each model's name to its own")
    reading = construct(TableReading, settings)
    return rank(results, read_judgements(Path(judgements), reading), reading)


def rank(results: Mapping[str, Any], judged: Judgements, reading: TableReading) -> Ranking:
    pairs = _pair_numbers(judged)
    blocks = np.random.default_rng(0).permutation(pairs.max() + 1)[pairs] % BLOCKS
    groups = judged.images if len(set(judged.images)) > 1 else blocks
    scores, times = {}, {}
    for job, own in results.items():
        scores[job], course = _predictions(own, judged, reading)
        if timed := cross_validated(course, judged.times, judged.same, groups):
            times[job] = timed
    subjects = {str(name): judged.subjects == name for name in dict.fromkeys(judged.subjects)}

    def fitted(chance: np.ndarray) -> dict[str, Observer]:
        return {
            name: fit_observer(chance[own], judged.same[own], blocks[own] % FOLDS)
            for name, own in subjects.items()
        }

    observers = {job: fitted(score.probability) for job, score in scores.items()}
    ceilings = {name: fitted(chance) for name, chance in _ceilings(judged, pairs).items()}
    own_blocks = {name: blocks[own] for name, own in subjects.items()}
    return Ranking(_rows(observers, ceilings, own_blocks), scores, observers, times)


def _predictions(
    results: Any, judged: Judgements, reading: TableReading
) -> tuple[PairScores, Course]:
    probability = np.empty(len(judged.same))
    course = np.zeros((len(Course._fields), len(probability)))
    for match in matched_results(results, judged, reading):
        probability[match.rows] = match.probability
        if not np.isnan(judged.times).all():
            course[:, match.rows] = match.result.spreading.course(*match.ends)
    return scores_of(probability, judged), Course(*course)


def _pair_numbers(judged: Judgements) -> np.ndarray:
    """(n,): equal for trials on the same two places of one image, in either order."""
    images = np.unique(judged.images, return_inverse=True)[1]
    places = np.r_[np.c_[images, judged.first], np.c_[images, judged.second]]
    return distinct_pairs(np.unique(places, axis=0, return_inverse=True)[1].reshape(2, -1).T)[1]


def _ceilings(judged: Judgements, pairs: np.ndarray) -> dict[str, np.ndarray]:
    """(n,) chances from the answers themselves; none if no pair was answered twice.

    The other subjects' answers are noisy, so they predict worse than the best model could.
    Everyone's include the answer itself, so they predict better. With one subject, the others are
    that subject's repeats.
    """
    subjects, same = np.unique(judged.subjects, return_inverse=True)[1], judged.same
    own = np.arange(len(same))
    if subjects.any():
        own = np.unique(subjects * (pairs.max() + 1) + pairs, return_inverse=True)[1]
    answers, sames = np.bincount(pairs)[pairs], np.bincount(pairs, same)[pairs]
    others, their_sames = answers - np.bincount(own)[own], sames - np.bincount(own, same)[own]
    if not others.any():
        return {}
    shrunk = ((their_sames + weight * same.mean()) / (others + weight) for weight in SHRINKAGES)
    lower = min(shrunk, key=lambda chance: ((chance - same) ** 2).sum())
    return {LOWER_CEILING: lower, UPPER_CEILING: sames / answers}


def _rows(
    models: Mapping[str, Mapping[str, Observer]],
    ceilings: Mapping[str, Mapping[str, Observer]],
    blocks: Mapping[str, np.ndarray],
) -> list[Row]:
    """Intervals resample the blocks of pairs, and the overall one the subjects as well."""
    fits, random = {**models, **ceilings}, np.random.default_rng(0)

    def resamples(count: int) -> np.ndarray:
        """(1 + RESAMPLES, count) weights, of which the first is the sample itself."""
        return np.r_[np.ones((1, count)), random.exponential(size=(RESAMPLES, count))]

    def ranked(subject: str, means: np.ndarray) -> list[Row]:
        order = np.argsort(-means[0, : len(models)], kind="stable").tolist()
        gaps, rows = means[:, order[:1]] - means, []
        for place, column in enumerate([*order, *range(len(models), len(fits))], start=1):
            job, is_model = list(fits)[column], column < len(models)
            own = fits[job].get(subject) if is_model else None
            estimates = *_interval(means[:, column]), *_interval(gaps[:, column])
            habits = (own.lapse, own.bias) if own else (None, None)
            rows.append(Row._make([subject, place if is_model else None, job, *estimates, *habits]))
        return rows

    weights, totals, trials = resamples(BLOCKS), [], []
    for subject, own in blocks.items():
        held_out = np.column_stack([fit[subject].held_out for fit in fits.values()])
        totals.append(weights @ sum_rows(held_out, own, BLOCKS))
        trials.append(weights @ np.bincount(own, minlength=BLOCKS)[:, None])
    each = [
        row
        for subject, total, count in zip(blocks, totals, trials, strict=True)
        for row in ranked(subject, total / count)
    ]
    if len(blocks) == 1:
        return [row._replace(subject=row.subject or OVERALL) for row in each]
    counted = resamples(len(blocks)).T[:, :, None]
    return ranked(OVERALL, (counted * totals).sum(axis=0) / (counted * trials).sum(axis=0)) + each


def _interval(means: np.ndarray) -> list[float]:
    return [float(means[0]), *np.percentile(means[1:], [2.5, 97.5]).tolist()]
