"""One table across the jobs of a sweep, with bootstrap intervals and paired differences."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from segprob.evaluation import pooling
from segprob.evaluation.posterior import HEADLINE, headline
from segprob.evaluation.scores import MEASURES, Scores
from segprob.experiments.run import COMPARISONS, Run, job_name, read_run, sweep_jobs
from segprob.io.atomic import write_text
from segprob.io.tables import to_csv, to_markdown, to_terminal

CSV_HEADER = "job protocol measure value low high difference difference_low difference_high images"


class _Estimate(NamedTuple):
    """One job under one protocol. values: (measures,). draws: (measures, resamples)."""

    job: str
    values: np.ndarray
    draws: np.ndarray

    def minus(self, other: "_Estimate") -> "_Estimate":
        name = f"{self.job} − {other.job}"
        return _Estimate(name, self.values - other.values, self.draws - other.draws)

    @property
    def intervals(self) -> np.ndarray:
        """(measures, 3): the value, and the ends of its 95% interval."""
        return np.c_[self.values, np.percentile(self.draws, [2.5, 97.5], axis=1).T]


def compare_invocation(out: Path, invocation: str, failed: bool) -> str:
    """The table of the jobs that one command ran into ``out``, which also gets it as files."""
    runs = {out: read_run(out)} | sweep_jobs(out)
    jobs = {
        job_name(run["labels"]) or Path(run["config"]["inputs"][0]).name: folder
        for folder, run in runs.items()
        if run.get("invocation") == invocation and (folder / "counts.npz").exists()
    }
    if not jobs:
        return ""
    table, files = _compare(jobs)
    if not (failed and any((out / name).exists() for name in files)):
        Run(out).claim(*files)
        for name, text in files.items():
            write_text(out / name, text)
    return f"{table}\n\nResults are in {out}\n"


def _compare(jobs: Mapping[str, Path]) -> tuple[str, dict[str, str]]:
    """The table for the terminal, and the text of each file, for jobs' folders by name.

    Only images that every job finished count. Differences are from the first job.
    """
    counts = {name: dict(np.load(folder / "counts.npz")) for name, folder in jobs.items()}
    common = set.intersection(*(set(count["images"]) for count in counts.values()))
    if not common:
        return "The jobs have no image in common; each folder has its own summary.json.", {}
    images, records = list(common), list[list]()
    by_protocol = {p: list(_estimates(counts, images, p)) for p in ("auto", "ods", "ois")}
    sections = _sections(MEASURES, by_protocol, records)
    if posteriors := list(_posteriors(counts, images)):
        sections += _sections(HEADLINE, {"posterior": posteriors}, records)
    if classes := list(_class_scores(counts, images)):
        sections += _sections(["iou"], {"classes": classes}, records)
    caption = f"{len(common)} images; 95% bootstrap intervals over images"
    markdown = "\n".join([caption + "\n", *(to_markdown(*section) for section in sections)])
    files = dict(
        zip(
            COMPARISONS,
            (markdown, to_csv(CSV_HEADER.split(), ([*row, len(images)] for row in records))),
            strict=True,
        )
    )
    return "\n\n".join([caption, *(to_terminal(*section) for section in sections)]), files


def _sections(
    measures: Sequence[str], estimates: Mapping[str, list[_Estimate]], records: list[list]
) -> list[tuple[list[str], list]]:
    """Values and differences, each with its header. ``records`` gets the CSV's rows."""
    rows, differences = [], []
    for protocol, jobs in estimates.items():
        for estimate in jobs:
            change = estimate.minus(jobs[0])
            own, moved = estimate.intervals, change.intervals
            rows.append([estimate.job, protocol, *map(_cell, own)])
            if estimate is not jobs[0]:
                differences.append([change.job, protocol, *(_cell(x, "+") for x in moved)])
            for measure, value, difference in zip(measures, own, moved, strict=True):
                records.append([estimate.job, protocol, measure, *value, *difference])
    tables = {"job": rows, "paired difference": differences}
    return [([title, "protocol", *measures], table) for title, table in tables.items() if table]


def _posteriors(counts: Mapping[str, dict], images: list[str]) -> Iterator[_Estimate]:
    """Those of the jobs whose probabilities were scored."""
    for job, count in counts.items():
        rows = np.flatnonzero(np.isin(count["images"], images))
        if "reliability" in count and count["reliability"][rows].any():
            drawn = (rows.repeat(times) for times in pooling.resamples(len(rows)))
            values, *draws = (list(headline(count, chosen).values()) for chosen in (rows, *drawn))
            yield _Estimate(job, np.array(values), np.transpose(draws))


def _class_scores(counts: Mapping[str, dict], images: list[str]) -> Iterator[_Estimate]:
    """Those of the jobs that have a mean IoU for every image."""
    for job, count in counts.items():
        iou = count["iou"][np.isin(count["images"], images)]
        if not np.isnan(iou).any():
            draws = pooling.resamples(len(iou)) @ iou / len(iou)
            yield _Estimate(job, iou.mean(keepdims=True), draws[None])


def _estimates(counts: Mapping[str, dict], images: list[str], protocol: str) -> Iterator[_Estimate]:
    """Those of the jobs to which the protocol applies."""
    for job, count in counts.items():
        table = count["auto" if protocol == "auto" else "scales"][np.isin(count["images"], images)]
        lacks_answer = np.isnan(Scores.from_array(table).annotated_pixels).any()
        if lacks_answer or (protocol != "auto" and table.shape[1] == 1):
            continue
        pooled = (pooling.ois if protocol == "ois" else pooling.ods)(table)
        draws = np.stack([pooling.bootstrap(table, measure, protocol) for measure in MEASURES])
        yield _Estimate(job, np.array([pooled[measure] for measure in MEASURES]), draws)


def _cell(interval: np.ndarray, sign: str = "") -> str:
    value, low, high = interval
    text = f"{value:{sign}.3f} [{low:{sign}.3f}, {high:{sign}.3f}]"
    return "" if np.isnan(value) else re.sub(r"\b0\.", ".", text)
