"""Simulated observers, who answer each trial from a sample of a result."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from segprob.core.segmentation import Segmentation, load
from segprob.errors import InputError
from segprob.io.judgements import COORDINATES, read_trials
from segprob.io.naming import is_path
from segprob.psychophysics.settings import MOST_TRIALS, ObserverSettings
from segprob.psychophysics.trials import Trials
from segprob.schema import construct

SAMPLES = 256
# The deviation of a simulated time's logarithm.
TIME_NOISE = 0.1


def simulate(result: Any, trials: Any, **settings: Any) -> Trials:
    """The trials of one image as simulated observers answer them, with subject, same and rt.

    result: a Segmentation or its file. trials: from ``make_trials``, or its CSV file.
    subjects, lapse, bias, seed: as docs/experiments.md describes.
    """
    return answer_trials(result, trials, construct(ObserverSettings, settings))


def answer_trials(result: Any, trials: Any, settings: ObserverSettings) -> Trials:
    result = load(result) if is_path(result) else result
    trials = Trials(read_trials(Path(trials))) if is_path(trials) else trials
    if len(set(trials.columns["image"])) > 1:
        raise InputError("the trials are of several images; simulate one image at a time")
    if len(trials) * settings.subjects > MOST_TRIALS:
        raise InputError(f"that is past the limit of {MOST_TRIALS:,} answers; ask for fewer")
    times = result.decision_time(*trials.ends)
    if np.isnan(times).any():
        raise InputError("a trial has a masked pixel; drop it")
    random, shape = np.random.default_rng(settings.seed), (settings.subjects, len(trials))
    joined = _joined_in_samples(result, trials.ends, random)
    # Weighing the samples that join a pair by e^bias adds that much to its log-odds.
    with np.errstate(divide="ignore"):
        chance = expit(np.log(joined) - np.log(SAMPLES - joined) + settings.bias)
    chance = settings.lapse / 2 + (1 - settings.lapse) * chance
    subjects = [f"simulated{number + 1}" for number in range(settings.subjects)]
    asked = {name: np.tile(trials.columns[name], shape[0]) for name in ("image", *COORDINATES)}
    answers = {
        "subject": np.repeat(subjects, len(trials)),
        "same": (random.random(shape) < chance).astype(int).ravel(),
        "rt": np.rint(times * random.lognormal(0, TIME_NOISE, shape)).ravel(),
    }
    return Trials(asked | answers)


def _joined_in_samples(
    result: Segmentation, ends: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """(n,) counts among SAMPLES, which are drawn one at a time since an image may be large."""
    joined = np.zeros(ends.shape[1])
    for seed in random.integers(2**31, size=SAMPLES):
        first, second = result.sample(1, seed)[0][ends[..., 0], ends[..., 1]]
        joined += first == second
    return joined
