"""How well probabilities predict what people do."""

import numpy as np

from segprob.numerics.pairs import draw_pairs

RELIABILITY_BINS = 10


def judgements(humans: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(A, n) bool: whether each of (A, H, W) annotations joins each pair."""
    return humans[:, first[:, 0], first[:, 1]] == humans[:, second[:, 0], second[:, 1]]


def brier(probability: np.ndarray, same: np.ndarray) -> float:
    return float(np.mean((probability - same) ** 2))


def human_brier(same: np.ndarray) -> float:
    """The Brier score of the other annotators' mean, for (A, n) judgements."""
    if len(same) < 2:
        return float("nan")
    return brier((same.sum(axis=0) - same) / (len(same) - 1), same)


def reliability(probability: np.ndarray, same: np.ndarray) -> np.ndarray:
    """(3, bins): the pairs in each bin, and their sums of predicted and observed probability."""
    bins = np.minimum(probability * RELIABILITY_BINS, RELIABILITY_BINS - 1).astype(int)
    weights = (np.ones(len(bins)), probability, same.mean(axis=0))
    return np.stack([np.bincount(bins, weight, RELIABILITY_BINS) for weight in weights])


def human_reliability(same: np.ndarray) -> np.ndarray:
    """``reliability`` of the other annotators' mean, for (A, n) judgements."""
    if len(same) < 2:
        return np.zeros((3, RELIABILITY_BINS))
    others = (same.sum(axis=0) - same) / (len(same) - 1)
    return reliability(others.ravel(), same.reshape(1, -1)) / len(same)


def calibration_error(bins: np.ndarray) -> float:
    """The mean gap between predicted and observed probability, from sums of ``reliability``."""
    pairs, predicted, observed = bins
    return float(np.abs(predicted - observed).sum() / pairs.sum()) if pairs.any() else np.nan


def disagreement(humans: np.ndarray, points: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(n,): how often two annotators answer differently about pairs that start at each point."""
    size = humans.shape[1:]
    origins, ends = draw_pairs(size, 512, random)
    partners = points[:, None] + (ends - origins)
    inside = ((partners >= 0) & (partners < size)).all(axis=2)
    partners = np.where(inside[..., None], partners, points[:, None]).reshape(-1, 2)
    share = judgements(humans, points.repeat(len(ends), axis=0), partners).mean(axis=0)
    return (2 * share * (1 - share)).reshape(inside.shape).sum(axis=1) / inside.sum(axis=1).clip(1)


def rank_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Spearman's, and NaN where either side is constant."""
    from scipy.stats import spearmanr

    return float(spearmanr(first, second).statistic) if np.ptp(first) and np.ptp(second) else np.nan
