"""Simulated observers: recovering their maps, and the setting of the model that they follow."""

from collections.abc import Callable
from functools import partial
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np

from segprob.core.segmentation import Segmentation
from segprob.mixture.sample import sample_image
from segprob.psychophysics.ranking import rank_models
from segprob.psychophysics.reconstruction import reconstruct
from segprob.psychophysics.simulation import simulate
from segprob.psychophysics.stimuli import make_stimulus
from segprob.psychophysics.trials import make_trials
from segprob.reproduction.workbench import Workbench

GRID, SEGMENTS, REPEATS, MAPS = (20, 20), 3, 5, 5
IMAGES = 3
HABITS = {"subjects": 2, "lapse": 0.05, "bias": 0.3}
# Each setting's values, and the model that has it.
SWEEPS: dict[str, tuple[tuple[float, ...], dict[str, Any]]] = {
    "sigma": ((2, 4, 8), {"model": "student", "n_segments": 3}),
    "n_segments": ((2, 3, 4), {"model": "student"}),
    "detail": ((0.3, 0.5, 0.7), {"model": "guided"}),
}


def _cells(softness: float, seed: int) -> np.ndarray:
    return make_stimulus(size=GRID, n_segments=SEGMENTS, softness=softness, seed=seed).truth.probs


# True (K, H, W) maps, from a seed.
LAYOUTS: dict[str, Callable[[int], np.ndarray]] = {
    "hard cells": partial(_cells, 0),
    "cells blurred by a grid step": partial(_cells, 1),
    "sample_image, certainty 6": lambda seed: sample_image(GRID, certainty=6, seed=seed).probs,
    "sample_image, certainty 2": lambda seed: sample_image(GRID, certainty=2, seed=seed).probs,
}


def maps(bench: Workbench) -> None:
    """About 1,200 pairs, each answered five times, with K and smoothness left to the fit."""

    rows = []
    for name, layout in LAYOUTS.items():
        errors, counts = [], []
        for seed in range(min(MAPS, len(bench.samples))):
            truth = Segmentation(GRID, layout(seed))
            table = _answers(bench, truth, REPEATS, seed=seed)
            counts.append(reconstruct(table, GRID).n_segments)
            found = reconstruct(table, GRID, n_segments=SEGMENTS).probs
            orders = permutations(range(SEGMENTS))
            errors.append(min(abs(found[[*order]] - truth.probs).mean() for order in orders))
        rows.append([name, np.mean(errors), np.mean(np.equal(counts, SEGMENTS))])
    header = ["true map", "mean absolute error", "share with K chosen rightly"]
    bench.add_table("Maps reconstructed from simulated observers", header, rows)


def settings(bench: Workbench) -> None:
    """Observers follow each value of a setting in turn, and the ranking has to find it."""
    rows = []
    for setting, (values, model) in SWEEPS.items():
        found = []
        for sample in bench.samples[:IMAGES]:
            results = {str(x): bench.segment(sample.image, **model, **{setting: x}) for x in values}
            for value, result in results.items():
                found.append(
                    rank_models(results, _answers(bench, result, 1, **HABITS)).best == value
                )
        rows.append([setting, ", ".join(map(str, values)), sum(found), len(found)])
    header = ["setting", "values", "recovered", "experiments"]
    bench.add_table("Settings recovered from simulated observers", header, rows)


def _answers(bench: Workbench, result: Segmentation, repeats: int, **observers: Any) -> Path:
    trials = make_trials(result.size, repeats=repeats)
    return simulate(result, trials, **observers).save(bench.run.out / "answers.csv", overwrite=True)
