"""From a model's chance s to a subject's: P(same) = λ/2 + (1 − λ) σ(logit s + b).

λ is the subject's lapse rate and b their bias. Both are found on a grid, so there is no false
optimum, and every fold of a cross-validation comes from one table.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from segprob.numerics.merging import sum_rows

LAPSES, BIASES = (
    values.ravel() for values in np.meshgrid(np.linspace(0.03, 1, 60) ** 2, np.linspace(-5, 5, 101))
)
# A weak prior, for subjects with few trials: as if so many had lapsed or not, and b's deviation.
LAPSED, ATTENDED, BIAS_DEVIATION = 0.5, 2, 3
LOG_PRIOR = (
    LAPSED * np.log(LAPSES) + ATTENDED * np.log(1.001 - LAPSES) - (BIASES / BIAS_DEVIATION) ** 2 / 2
)
# A model is never surer than this, and its log-odds are rounded to this step.
LEAST_CHANCE, STEP = 1e-3, 0.02


class Observer(NamedTuple):
    """held_out: (n,) each trial's log-likelihood under the λ and b of the other folds."""

    lapse: float
    bias: float
    held_out: np.ndarray

    def chance_of_same(self, chance: np.ndarray) -> np.ndarray:
        return _answered(_log_odds(chance), self.lapse, self.bias)


def fit_observer(chance: np.ndarray, same: np.ndarray, folds: np.ndarray) -> Observer:
    """For one subject's (n,) trials: the model's chances, the answers, and the folds from 0."""
    levels, level = np.unique(np.rint(_log_odds(chance) / STEP) * STEP, return_inverse=True)
    said = _answered(levels[:, None], LAPSES, BIASES)
    log_same, log_different = np.log(said), np.log1p(-said)
    shape = folds.max() + 1, len(levels), 2
    counts = sum_rows(np.c_[same, 1 - same], folds * len(levels) + level, shape[0] * shape[1])
    sames, differents = counts.reshape(shape).transpose(2, 0, 1)
    by_fold = sames @ log_same + differents @ log_different
    total = by_fold.sum(axis=0) + LOG_PRIOR
    best, without = total.argmax(), (total - by_fold).argmax(axis=1)[folds]
    held_out = same * log_same[level, without] + (1 - same) * log_different[level, without]
    return Observer(float(LAPSES[best]), float(BIASES[best]), held_out)


def _log_odds(chance: np.ndarray) -> np.ndarray:
    return logit(chance.clip(LEAST_CHANCE, 1 - LEAST_CHANCE))


def _answered(
    log_odds: np.ndarray, lapse: np.ndarray | float, bias: np.ndarray | float
) -> np.ndarray:
    return lapse / 2 + (1 - lapse) * expit(log_odds + bias)
