"""A person's segmentation from their judgements, with K and smoothness by cross-validation."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from segprob.core.segmentation import Segmentation
from segprob.errors import InputError, unknown
from segprob.io.decode import load_array
from segprob.io.judgements import Judgements, read_judgements
from segprob.io.naming import is_path, naming
from segprob.numerics.groups import distinct_pairs
from segprob.numerics.resample import Size, working_size
from segprob.psychophysics.maps import Answers, Basis, Cosines, Features, fit_maps
from segprob.psychophysics.settings import ReconstructionSettings
from segprob.runtime import one_blas_thread
from segprob.schema import construct

FOLDS, LEAST_PAIRS, MOST_PAIRS = 5, 10, 200_000
COUNTS = range(1, 9)
# Each fit starts from the one before, since the smoothest maps have the fewest false optima.
SMOOTHNESSES = tuple(10.0 ** -np.arange(0, 6.1, 0.5))
STARTS, START_DEVIATION = 3, 0.5
# Even maps are a saddle, which too smooth a fit falls onto; below this size it starts afresh.
COLLAPSED = 0.3
# Roughening stops once the held-out log-likelihood is this far below its best.
WORSE_NATS = 3
# An empty segment can gain a nat or two, steadily enough to pass a standard error.
SEGMENT_NATS = 3
MOST_MAP_PIXELS = 512 * 512
EVERYONE = "all"


class Tried(NamedTuple):
    """One K at its best smoothness. held_out: (n,) each pair's log-likelihood when left out."""

    segments: int
    smoothness: float
    held_out: np.ndarray


def reconstruct(judgements: str | os.PathLike, size: Size, **settings: Any) -> Segmentation:
    """The probability maps that best explain a table of same-or-different judgements.

    size: the (H, W) of the image that was judged, which itself is not needed.
    n_segments, smoothness: left out, they are chosen by cross-validation.
    features, image, subject, and how to read the table: as docs/experiments.md describes.
    """
    checked = construct(ReconstructionSettings, settings | {"size": size})
    return reconstruct_table(Path(judgements), checked)


def reconstruct_table(path: Path, settings: ReconstructionSettings) -> Segmentation:
    if settings.size is None:
        raise InputError("give the judged image's size, as size=[height,width]")
    judged = read_judgements(path, settings)
    with naming(path):
        points, answers = _answers(judged, settings.size, settings)
    basis = _basis(points, settings.size, settings.features)
    with one_blas_thread:
        tried = list(_tried(basis, answers, settings))
        chosen = _simplest_adequate(tried)
        stages = [value for value in SMOOTHNESSES if value > chosen.smoothness]
        *_, found = _path(
            basis, answers, chosen.segments, [*stages, chosen.smoothness], settings.seed
        )
    probs = softmax(basis.everywhere(found), axis=0).astype(np.float32)
    order = np.argsort(-probs.mean(axis=(1, 2)))
    trials = (answers.same + answers.different).sum()
    report = {
        "n_segments": chosen.segments,
        "smoothness": chosen.smoothness,
        "trials": round(trials),
        "held_out_log_likelihood": {str(t.segments): t.held_out.sum() / trials for t in tried},
    }
    parameters = {"weights": found[order]} if isinstance(basis, Features) else {}
    return Segmentation(settings.size, probs[order], parameters=parameters, report=report)


def _answers(
    judged: Judgements, size: Size, settings: ReconstructionSettings
) -> tuple[np.ndarray, Answers]:
    """The (P, 2) pixels that were judged, and the answers on each distinct pair of them."""
    kept = _only("image", judged.images, settings.image)
    if settings.subject != EVERYONE or EVERYONE in judged.subjects:
        kept[kept] = _only("subject", judged.subjects[kept], settings.subject)
    rows = np.flatnonzero(kept)
    ends = judged.pixels(rows, size, settings)
    apart = (ends[0] != ends[1]).any(axis=1)
    points, numbers = np.unique(ends[:, apart].reshape(-1, 2), axis=0, return_inverse=True)
    pairs, places = distinct_pairs(numbers.reshape(2, -1).T)
    if not LEAST_PAIRS <= len(pairs) <= MOST_PAIRS:
        raise InputError(
            f"has {len(pairs):,} distinct pairs; a map needs {LEAST_PAIRS} to {MOST_PAIRS:,}"
        )
    same = judged.same[rows[apart]]
    return points, Answers(pairs.T, np.bincount(places, same), np.bincount(places, 1 - same))


def _only(role: str, names: np.ndarray, chosen: str | None) -> np.ndarray:
    """(n,) bool: the trials of the one image, or subject, that is meant."""
    known = np.unique(names).tolist()
    if chosen is None and len(known) > 1:
        pooled = f", or to {EVERYONE}" * (role == "subject")
        raise InputError(f"has several {role}s; set {role}= to one of {known[:20]}{pooled}")
    if chosen is not None and chosen not in known:
        raise unknown(role, chosen, known[:20])
    return names == (known[0] if chosen is None else chosen)


def _basis(points: np.ndarray, size: Size, features: Any) -> Basis:
    if features is None:
        return Cosines.at(points, size, working_size(size, MOST_MAP_PIXELS))
    with naming(features):
        maps = np.asarray(load_array(Path(features)) if is_path(features) else features, float)
        if maps.shape[1:] != size or not np.isfinite(maps).all():
            raise InputError(f"features should be finite, of shape (D, {size[0]}, {size[1]})")
    return Features.at(points, maps)


def _path(
    basis: Basis, answers: Answers, count: int, smoothnesses: Sequence[float], seed: int
) -> Iterator[np.ndarray]:
    """The coefficients at each smoothness in turn, from the best of some random starts."""
    fresh = np.random.default_rng(seed).normal(0, START_DEVIATION, (STARTS, count, *basis.shape))
    starts = fresh
    for smoothness in smoothnesses:
        fits = [fit_maps(start, basis, answers, smoothness) for start in starts]
        yield (found := min(fits, key=lambda fit: fit.cost).coefficients)
        starts = fresh if abs(found).max() < COLLAPSED else found[None]


def _tried(basis: Basis, answers: Answers, settings: ReconstructionSettings) -> Iterator[Tried]:
    """Each K in turn. Unless listed, they stop once another segment predicts no better."""
    best = -np.inf
    for count in sorted(settings.n_segments or COUNTS):
        yield (trial := _cross_validated(basis, answers, count, settings))
        if not settings.n_segments and count > 2 and trial.held_out.sum() <= best + SEGMENT_NATS:
            return
        best = max(best, trial.held_out.sum())


def _cross_validated(
    basis: Basis, answers: Answers, count: int, settings: ReconstructionSettings
) -> Tried:
    """All answers on one pair are held out together."""
    given = settings.smoothness
    smoothnesses = [*(s for s in SMOOTHNESSES if s > given), given] if given else SMOOTHNESSES
    folds = np.random.default_rng(settings.seed).permutation(len(answers.same)) % FOLDS
    paths = [
        _path(basis, answers.select(folds != fold), count, smoothnesses, settings.seed)
        for fold in range(FOLDS)
    ]
    trials: list[Tried] = []
    for smoothness, *fits in zip(smoothnesses, *paths, strict=True):
        chances = [answers.chances(softmax(basis.logits(fit), axis=0)) for fit in fits]
        trial = Tried(count, float(smoothness), answers.log_likelihoods(np.choose(folds, chances)))
        trials.append(trial)
        best = trial if given else max(trials, key=lambda each: each.held_out.sum())
        if trial.held_out.sum() < best.held_out.sum() - WORSE_NATS:
            break
    return best


def _simplest_adequate(tried: Sequence[Tried]) -> Tried:
    """The least K that predicts within SEGMENT_NATS and one standard error of the best."""
    best = max(tried, key=lambda trial: trial.held_out.sum())
    shortfalls = ((trial, best.held_out - trial.held_out) for trial in tried)
    return next(
        trial
        for trial, gap in shortfalls
        if gap.sum() - SEGMENT_NATS <= gap.std() * len(gap) ** 0.5
    )
