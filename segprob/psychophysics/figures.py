"""Figures of a ranking. Users' names are drawn as text, never as formulas."""

from typing import Any

import numpy as np
from scipy.special import expit

from segprob.plotting.figures import panels
from segprob.psychophysics.ranking import Ranking

BINS, MOST_SUBJECTS, MOST_JOBS = 10, 10, 10
CURVE = expit(np.linspace(-7, 7, 200))


def psychometric(ranking: Ranking) -> Any:
    """Each subject's answers against the best model's chance, with the fitted curve."""
    figure, (axes,) = panels(1)
    scores, lines = ranking.scores[ranking.best], {}
    for name, observer in list(ranking.observers[ranking.best].items())[:MOST_SUBJECTS]:
        own = scores.judgements.subjects == name
        (line,) = axes.plot(CURVE, observer.chance_of_same(CURVE), linewidth=1)
        _binned(axes, scores.probability[own], scores.judgements.same[own], "o", line.get_color())
        lines[f"{name} (lapse {observer.lapse:.2f}, bias {observer.bias:+.1f})"] = line
    axes.set_title(ranking.best, parse_math=False, fontsize=10)
    _finish(axes, lines)
    return figure


def reliability(ranking: Ranking) -> Any:
    """The best models' own chances against everyone's answers."""
    figure, (axes,) = panels(1)
    axes.plot([0, 1], [0, 1], color="grey", linewidth=1)
    jobs = list(dict.fromkeys(row.job for row in ranking.rows if row.rank))[:MOST_JOBS]
    lines = {}
    for job in jobs:
        scores = ranking.scores[job]
        lines[job] = _binned(axes, scores.probability, scores.judgements.same, "o-", None)
    _finish(axes, lines)
    return figure


def _binned(axes: Any, chance: np.ndarray, same: np.ndarray, style: str, colour: Any) -> Any:
    """Bin means, with standard errors by the rule of succession, which never vanish."""
    bins = np.unique((chance * BINS).astype(int).clip(max=BINS - 1), return_inverse=True)[1]
    trials, sames = np.bincount(bins), np.bincount(bins, same)
    share = (sames + 1) / (trials + 2)
    errors = np.sqrt(share * (1 - share) / trials)
    means = np.bincount(bins, chance) / trials, sames / trials
    return axes.errorbar(*means, errors, fmt=style, color=colour, markersize=3, linewidth=1)


def _finish(axes: Any, lines: dict[str, Any]) -> None:
    axes.set(xlabel="the model's chance of same", ylabel="share answered same", ylim=(-0.03, 1.03))
    if any(lines):
        for text in axes.legend(lines.values(), lines, fontsize=7).get_texts():
            text.set_parse_math(False)
