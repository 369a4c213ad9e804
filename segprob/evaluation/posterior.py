"""One image's scores for everything that a result says beyond its single answer."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from segprob.core.segmentation import Segmentation
from segprob.evaluation import hierarchies, pooling, samples, uncertainty
from segprob.evaluation.scores import Truth, f_measure
from segprob.io.labels import Annotations
from segprob.numerics.pairs import draw_pairs
from segprob.numerics.resample import pick

PAIRS, POINTS = 20_000, 1000
BOUNDARY_LEVELS = hierarchies.thresholds(49)
# Samples of a larger image are scored on a copy of this many pixels.
MOST_SAMPLED_PIXELS = 1_000_000
# The scores that are means over images.
MEANS = (
    *("brier", "human_brier", "probs_brier", "entropy_correlation", "uncertainty_correlation"),
    *("energy_distance", "sample_brier", "area_coverage"),
)
# Those that stand beside the six measures in tables.
HEADLINE = "brier", "calibration_error", "energy_distance", "human_brier", "human_calibration_error"
Extras = dict[str, np.ndarray]


def score_posterior(result: Segmentation, truth: Truth, count: int, seed: int) -> Extras:
    """With a ``count`` of 0 samples, they and ``boundaries`` are not scored."""
    scores: dict[str, Any] = {}
    if count:
        each = hierarchies.score_contours(truth, result.boundaries, BOUNDARY_LEVELS)
        scores["boundaries"] = [level.to_array() for level in each]
    if truth.humans is not None:
        valid = (result.labels >= 0) & (True if truth.valid is None else truth.valid)
        random = np.random.default_rng(0)
        first, second = draw_pairs(truth.size, PAIRS, random)
        kept = valid[tuple(first.T)] & valid[tuple(second.T)]
        if kept.any():
            ends = first[kept], second[kept]
            scores |= _of_pairs(result, truth.humans, *ends)
            scores |= _of_maps(result, truth.humans, valid, random)
            scores |= _of_samples(result, truth, valid, ends, count, seed) if count else {}
    return {name: np.array(value) for name, value in scores.items()}


def _of_pairs(
    result: Segmentation, humans: np.ndarray, first: np.ndarray, second: np.ndarray
) -> dict[str, Any]:
    probability, same = (
        result.same_segment(first, second),
        uncertainty.judgements(humans, first, second),
    )
    independent = sum(plane[tuple(first.T)] * plane[tuple(second.T)] for plane in result.planes())
    return {
        "brier": uncertainty.brier(probability, same),
        "human_brier": uncertainty.human_brier(same),
        "probs_brier": uncertainty.brier(np.asarray(independent), same),
        "reliability": uncertainty.reliability(probability, same),
        "human_reliability": uncertainty.human_reliability(same),
    }


def _of_maps(
    result: Segmentation, humans: np.ndarray, valid: np.ndarray, random: np.random.Generator
) -> dict[str, Any]:
    points = np.argwhere(valid)[random.integers(valid.sum(), size=POINTS)]
    dissent = uncertainty.disagreement(humans, points, random)
    return {
        f"{name}_correlation": uncertainty.rank_correlation(values[tuple(points.T)], dissent)
        for name, values in (("entropy", result.entropy), ("uncertainty", result.uncertainty))
    }


def _of_samples(
    result: Segmentation,
    truth: Truth,
    valid: np.ndarray,
    ends: tuple[np.ndarray, np.ndarray],
    count: int,
    seed: int,
) -> dict[str, Any]:
    assert truth.humans is not None
    table, humans = result.measure(), truth.humans
    inside = samples.areas_inside(
        result.labels[valid], table["area_low"], table["area_high"], list(humans[:, valid])
    )
    same = uncertainty.judgements(humans, *ends)
    if (small := result.at_most(MOST_SAMPLED_PIXELS)).size != result.size:
        ends = ends[0] * small.size // result.size, ends[1] * small.size // result.size
        humans, valid = pick(humans, small.size), pick(valid, small.size) & (small.labels >= 0)
        truth = Truth(Annotations(list(humans)), truth.scoring)
    # Each image takes other draws, or the luck of a few would not average out over a data set.
    drawn = small.sample(count, seed + zlib.crc32(humans[0].tobytes()))
    return {
        "area_coverage": inside,
        "energy_distance": samples.energy_distance(list(drawn[:, valid]), list(humans[:, valid])),
        "sample_brier": uncertainty.brier(uncertainty.judgements(drawn, *ends).mean(axis=0), same),
        "sample_fop": samples.objects_and_parts(drawn, truth),
    }


def stack_headline(extras: Sequence[Extras]) -> Extras:
    """What HEADLINE is computed from, with one row an image; NaN or no pairs where it lacks."""
    no_pairs = np.zeros((3, uncertainty.RELIABILITY_BINS))
    blanks: dict[str, Any] = {name: np.nan for name in HEADLINE if name in MEANS}
    blanks |= dict.fromkeys(("reliability", "human_reliability"), no_pairs)
    return {name: np.array([extra.get(name, blanks[name]) for extra in extras]) for name in blanks}


def headline(stacked: Mapping[str, np.ndarray], images: Any = slice(None)) -> dict[str, float]:
    """HEADLINE for some rows of ``stack_headline`` together."""
    scores = {name: _mean(stacked[name][images]) for name in HEADLINE if name in MEANS}
    for prefix in ("", "human_"):
        bins = stacked[f"{prefix}reliability"][images].sum(axis=0)
        scores[f"{prefix}calibration_error"] = uncertainty.calibration_error(bins)
    return {name: scores[name] for name in HEADLINE}


def summarise_posterior(extras: Sequence[Extras]) -> dict[str, Any]:
    """The sections of ``summary.json`` that these scores fill."""
    sections: dict[str, Any] = {}
    if paired := [extra for extra in extras if "reliability" in extra]:
        pairs, predicted, observed = np.sum([extra["reliability"] for extra in paired], axis=0)
        fop = [extra["sample_fop"] for extra in paired if "sample_fop" in extra]
        sections["uncertainty"] = {
            name: _mean(np.array([extra.get(name, np.nan) for extra in paired])) for name in MEANS
        } | headline(stack_headline(paired))
        sections["uncertainty"]["sample_fop"] = (
            float(f_measure(*np.mean(fop, axis=0))) if fop else None
        )
        sections["uncertainty"]["reliability"] = {
            "pairs": pairs.tolist(),
            "predicted": (predicted / pairs.clip(1)).tolist(),
            "observed": (observed / pairs.clip(1)).tolist(),
        }
    if tables := [extra["boundaries"] for extra in extras if "boundaries" in extra]:
        table = np.stack(tables)
        curve = pooling.pooled(table)
        sections["boundaries"] = {
            "ods": pooling.interpolated_best(BOUNDARY_LEVELS, curve).fb,
            "ois": float(pooling.pooled(pooling.at_best_per_image(table, "fb")).fb),
            "ap": pooling.average_precision(curve.fb_precision, curve.fb_recall),
        }
    return sections


def _mean(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan
