"""``segprob pairs``: results, or each job of a sweep, against same-or-different judgements."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from segprob.core.decision import Timing
from segprob.evaluation.judgements import PairScores
from segprob.experiments.options import PairsOptions
from segprob.experiments.run import Run, job_name, read_run, sweep_jobs
from segprob.io.atomic import staged, write_json, write_text
from segprob.io.judgements import COORDINATES, Judgements, read_judgements
from segprob.io.tables import to_csv, to_terminal
from segprob.psychophysics import figures
from segprob.psychophysics.ranking import Ranking, Row, rank

SUMMARY = ("pairs", "brier", "baseline_brier", "log_loss", "accuracy", "not_trials", "missed")
TIME_SCORES = ("correlation", "fold_correlation", "accuracy")
ONLY_JOB = "model"


def score_pairs(results: Path, table: Path, options: PairsOptions, run: Run) -> str:
    """Write the scores, the ranking and their figures, and return the tables to print."""
    judged = read_judgements(table, options)
    is_sweep = results.is_dir() and not read_run(results).get("images")
    jobs = (
        {job_name(job["labels"]): f for f, job in sweep_jobs(results).items()} if is_sweep else {}
    )
    ranking = rank(jobs or {ONLY_JOB: results}, judged, options)
    summaries = {job: _summary(ranking, job) for job in ranking.scores}
    listed = [{"job": job} | summary for job, summary in summaries.items()]
    run.changed = True
    write_text(run.out / "pairs.csv", _trials(judged, ranking.scores, with_job=bool(jobs)))
    write_json(run.out / "pairs.json", {"jobs": listed} if jobs else summaries[ONLY_JOB])
    write_text(run.out / "ranking.csv", to_csv(Row._fields, ranking.rows))
    for draw in (figures.psychometric, figures.reliability):
        with staged(run.out / f"{draw.__name__}.png") as draft:
            draw(ranking).savefig(draft, dpi=130)
    plain = to_terminal(["job", *SUMMARY], [[r["job"], *map(r.get, SUMMARY)] for r in listed])
    caption = "Cross-validated log-likelihood, in nats a trial, with 95% intervals"
    ending = f"Tables and figures are in {run.out}"
    return "\n\n".join([plain, caption, str(ranking), *_times(ranking), ending])


def _summary(ranking: Ranking, job: str) -> dict[str, Any]:
    overall = next(row for row in ranking.rows if row.job == job)
    summary = {name: getattr(ranking.scores[job], name) for name in SUMMARY}
    summary |= {name: getattr(overall, name) for name in ("rank", "log_likelihood", "low", "high")}
    if fit := ranking.times.get(job):
        scores = {name: getattr(fit, name) for name in TIME_SCORES}
        summary["times"] = scores | {"timing": fit.timing._asdict()}
    return summary


def _times(ranking: Ranking) -> list[str]:
    rows = [
        [job, *(getattr(fit, name) for name in TIME_SCORES), *fit.timing]
        for job, fit in ranking.times.items()
    ]
    caption = "Reaction times: cross-validated scores, and parameters in the table's unit"
    return [caption, to_terminal(["job", *TIME_SCORES, *Timing._fields], rows)] if rows else []


def _trials(judged: Judgements, scores: Mapping[str, PairScores], with_job: bool) -> str:
    own = ["job"] * with_job + ["image", *COORDINATES, "same", "probability"]
    carried = [f"{name} (table)" if name in own else name for name, _ in judged.others]
    rows = ([job] * with_job + row for job in scores for row in _rows(judged, scores[job]))
    return to_csv([*own, *carried], rows)


def _rows(judged: Judgements, scores: PairScores) -> Iterator[list[Any]]:
    own = judged.images, *judged.first.T, *judged.second.T, judged.same, scores.probability
    return map(list, zip(*own, *(cells for _, cells in judged.others), strict=True))
