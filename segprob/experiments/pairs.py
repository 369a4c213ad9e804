"""``segprob pairs``: results, or each job of a sweep, against same-or-different judgements."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from segprob.evaluation.judgements import PairScores, score_judgements
from segprob.experiments.options import PairsOptions
from segprob.experiments.run import Run, job_name, read_run, sweep_jobs
from segprob.io.atomic import write_json, write_text
from segprob.io.judgements import COORDINATES, Judgements, read_judgements
from segprob.io.tables import to_csv, to_terminal

SUMMARY = ("pairs", "brier", "baseline_brier", "log_loss", "accuracy", "not_trials", "missed")


def score_pairs(results: Path, table: Path, options: PairsOptions, run: Run) -> str:
    """Write ``pairs.json`` and ``pairs.csv``, and return the scores as a table."""
    judged = read_judgements(table, options)
    is_sweep = results.is_dir() and not read_run(results).get("images")
    jobs = (
        {job_name(job["labels"]): f for f, job in sweep_jobs(results).items()} if is_sweep else {}
    )
    scores = {
        job: score_judgements(folder, judged, options)
        for job, folder in (jobs or {"": results}).items()
    }
    summaries = {job: {name: getattr(one, name) for name in SUMMARY} for job, one in scores.items()}
    own = ["job"] * bool(jobs) + ["image", *COORDINATES, "same", "probability"]
    carried = [f"{name} (table)" if name in own else name for name, _ in judged.others]
    rows = ([job] * bool(jobs) + row for job in scores for row in _rows(judged, scores[job]))
    run.changed = True
    write_text(run.out / "pairs.csv", to_csv([*own, *carried], rows))
    if jobs:
        listed = [{"job": job} | summary for job, summary in summaries.items()]
        write_json(run.out / "pairs.json", {"jobs": listed})
        return to_terminal(["job", *SUMMARY], [list(row.values()) for row in listed])
    write_json(run.out / "pairs.json", summaries[""])
    return "\n".join(f"{name:15} {value:.6g}" for name, value in summaries[""].items())


def _rows(judged: Judgements, scores: PairScores) -> Iterator[list[Any]]:
    own = judged.images, *judged.first.T, *judged.second.T, judged.same, scores.probability
    return map(list, zip(*own, *(cells for _, cells in judged.others), strict=True))
