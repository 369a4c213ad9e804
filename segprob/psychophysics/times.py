"""Fitting the decision process to people's reaction times."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares
from scipy.stats import rankdata

from segprob.core.decision import Course, Timing

FOLDS, LEAST_TRIALS = 10, 30
# The fit counts time in deviations of the data, from their mean. In those units these are a weak
# normal prior, which keeps a few dozen trials from bending the process, and its bounds.
TYPICAL = Timing(base=0, pace=1, patience=0.5, denial=0.5, criterion=0, adaptation=1)
LEEWAY = Timing(base=100, pace=10, patience=1, denial=1, criterion=0.5, adaptation=0.5)
LOWEST = Timing(base=-np.inf, pace=0, patience=0, denial=0, criterion=-np.inf, adaptation=0)


@dataclass(frozen=True)
class TimeFit:
    """timing: fitted to every timed trial, in the table's own unit of time.

    correlation: Spearman's, of all held-out predictions with the times.
    fold_correlation: its mean within folds, which their differing mean times cannot lower.
    accuracy: of the process's likelier answer on held-out trials.
    """

    timing: Timing
    correlation: float
    fold_correlation: float
    accuracy: float


def fit_timing(course: Course, times: np.ndarray) -> Timing:
    """Least squares on (n,) times, under the prior."""
    centre, unit = float(times.mean()), float(times.std()) or 1.0

    def residuals(values: np.ndarray) -> np.ndarray:
        misses = Timing(*values).time(course) - (times - centre) / unit
        return np.r_[misses, (values - TYPICAL) / LEEWAY]

    found = Timing(*least_squares(residuals, TYPICAL, bounds=(LOWEST, np.inf)).x.tolist())
    durations = {name: unit * getattr(found, name) for name in ("pace", "patience", "denial")}
    return found._replace(base=centre + unit * found.base, **durations)


def cross_validated(
    course: Course, times: np.ndarray, same: np.ndarray, groups: np.ndarray
) -> TimeFit | None:
    """Trials of one of (n,) ``groups`` are held out together. None if too few have a time."""
    timed = ~np.isnan(times)
    course, times, same = _rows(course, timed), times[timed], same[timed]
    folds = np.unique(groups[timed], return_inverse=True)[1] % FOLDS
    if len(times) < LEAST_TRIALS or not folds.any():
        return None
    predicted, says_same, within = np.empty(len(times)), np.empty(len(times), bool), []
    for held in folds == np.unique(folds)[:, None]:
        timing = fit_timing(_rows(course, ~held), times[~held])
        predicted[held] = timing.time(_rows(course, held))
        says_same[held] = timing.drift(_rows(course, held)) > 0
        within.append(_rank_correlation(predicted[held], times[held]))
    return TimeFit(
        fit_timing(course, times),
        correlation=_rank_correlation(predicted, times),
        fold_correlation=float(np.mean(within)),
        accuracy=float(np.where(says_same, same, 1 - same).mean()),
    )


def _rows(course: Course, chosen: np.ndarray) -> Course:
    return Course(*(values[chosen] for values in course))


def _rank_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """0 where either side is constant."""
    varies = np.ptp(first) and np.ptp(second)
    return float(np.corrcoef(rankdata(first), rankdata(second))[0, 1]) if varies else 0.0
