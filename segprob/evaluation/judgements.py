"""Scoring results against a user's own judgements of pixel pairs."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

import numpy as np

from segprob import storage
from segprob.data.decode import naming
from segprob.data.folders import by_stem
from segprob.data.pairs import Judgements, read_judgements
from segprob.errors import InputError
from segprob.evaluation.uncertainty import brier
from segprob.segmentation import Segmentation


@dataclass(frozen=True)
class PairScores:
    """baseline_brier: the Brier score of always answering the mean judgement.

    probability: (n,) the model's answer to each row of ``judgements``.
    """

    pairs: int
    brier: float
    baseline_brier: float
    log_loss: float
    accuracy: float
    probability: np.ndarray = field(repr=False)
    judgements: Judgements = field(repr=False)


def score_pairs(
    results: Segmentation | Mapping[str, Segmentation] | str | os.PathLike,
    judgements: str | os.PathLike,
    origin: int = 0,
) -> PairScores:
    """Score ``same_segment`` against a CSV file of judgements.

    results: one result or its file; or, when the CSV has an ``image`` column, results by name
        or the folder that ``segprob segment`` wrote.
    origin: the number of the first row and column; 1 for MATLAB's coordinates.
    """
    judged = read_judgements(Path(judgements), origin)
    names = np.unique(judged.images)
    known: Mapping = results if isinstance(results, Mapping) else {"": results}
    if isinstance(results, str | os.PathLike) and Path(results).is_dir():
        known = {name: paths[0] for name, paths in by_stem(Path(results), {".npz"}).items()}
    probability = np.empty(len(judged.same))
    for name in names:
        rows = np.flatnonzero(judged.images == name)
        with naming(judgements):
            result = _result_for(str(name), known, len(names))
        result = result if isinstance(result, Segmentation) else storage.load(result)
        with naming(judgements):
            probability[rows] = _answers(result, judged, rows)
    same, safe = judged.same, probability.clip(1e-6, 1 - 1e-6)
    return PairScores(
        pairs=len(same),
        brier=brier(probability, same),
        baseline_brier=float(same.var()),
        log_loss=float(-np.mean(same * np.log(safe) + (1 - same) * np.log1p(-safe))),
        accuracy=float(np.mean(np.where(probability > 0.5, same, 1 - same))),
        probability=probability,
        judgements=judged,
    )


def _result_for(name: str, known: Mapping, images: int) -> Segmentation | Path:
    if len(known) == images == 1 and (not name or "" in known):
        return next(iter(known.values()))
    by_name = {key.casefold(): value for key, value in known.items()} | dict(known)
    path = PureWindowsPath(name)
    for key in (name, path.name, path.stem, path.name.casefold(), path.stem.casefold()):
        if key and key in by_name:
            return by_name[key]
    raise InputError(
        f"no result for image '{name}' among {len(known)}; "
        "the image column must name a segmented file on every line"
    )


def _answers(result: Segmentation, judged: Judgements, rows: np.ndarray) -> np.ndarray:
    ends = np.stack([judged.first[rows], judged.second[rows]])
    outside = ((ends < 0) | (ends >= result.size)).any(axis=(0, 2))
    if outside.any():
        raise InputError(
            f"line {judged.lines[rows][outside][0]}: a pixel is outside the image of "
            f"{result.size[0]} rows and {result.size[1]} columns; set origin=1 if they count from 1"
        )
    probability = result.same_segment(*ends)
    if (masked := np.isnan(probability)).any():
        raise InputError(f"line {judged.lines[rows][masked][0]}: a pixel is masked; drop the line")
    return probability
