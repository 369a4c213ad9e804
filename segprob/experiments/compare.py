"""One table across the jobs of a sweep, with bootstrap intervals and paired differences."""

import re
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from segprob.atomic import write_text
from segprob.evaluation import pooling
from segprob.evaluation.scores import MEASURES
from segprob.experiments.run import Run, read_run
from segprob.experiments.tables import to_csv, to_markdown, to_terminal

OUTPUTS = ("comparison.md", "comparison.csv")
CSV_HEADER = "job protocol measure value low high difference difference_low difference_high images"


def compare_invocation(out: Path, invocation: str) -> str:
    """Compare the jobs that one command ran into ``out``."""
    runs = {folder: read_run(folder) for folder in (out, *out.iterdir()) if folder.is_dir()}
    ours = [
        f
        for f, run in runs.items()
        if run.get("invocation") == invocation and (f / "counts.npz").exists()
    ]
    jobs = {}
    for folder in sorted(ours, key=lambda folder: runs[folder]["job"]):
        labels = runs[folder]["labels"]
        name = " ".join(
            value if key == "model" else f"{key}={value}" for key, value in labels.items()
        )
        jobs[name or Path(runs[folder]["config"]["inputs"][0]).name] = folder
    if not jobs:
        return ""
    with nullcontext() if out in ours else Run(out, invocation=invocation).recorded(*OUTPUTS):
        return f"{compare(jobs, out)}\n\nResults are in {out}\n"


def compare(jobs: Mapping[str, Path], out: Path) -> str:
    """Write OUTPUTS for jobs' folders by name, and return the table for the terminal.

    Only images that every job finished count. Differences are from the first job.
    """
    counts = {name: dict(np.load(folder / "counts.npz")) for name, folder in jobs.items()}
    common = set.intersection(*(set(count["images"]) for count in counts.values()))
    if not common:
        return "The jobs have no image in common; each folder has its own summary.json."
    rows, differences, records = [], [], []
    for protocol in ("auto", "ods", "ois"):
        reference = None
        for name, count in counts.items():
            table = count["auto" if protocol == "auto" else "scales"]
            table = table[np.isin(count["images"], list(common))]
            if np.isnan(table[..., 0]).any() or (protocol != "auto" and table.shape[1] == 1):
                continue
            pooled = (pooling.ois if protocol == "ois" else pooling.ods)(table)
            values = np.array([pooled[measure] for measure in MEASURES])
            draws = np.stack([pooling.bootstrap(table, measure, protocol) for measure in MEASURES])
            reference = reference or (name, values, draws)
            own, change = (
                _intervals(values, draws),
                _intervals(values - reference[1], draws - reference[2]),
            )
            rows.append([name, protocol, *(_cell(x) for x in own)])
            if name != reference[0]:
                differences.append(
                    [f"{name} − {reference[0]}", protocol, *(_cell(x, "+") for x in change)]
                )
            for measure, *parts in zip(MEASURES, own, change, strict=True):
                records.append([name, protocol, measure, *parts[0], *parts[1], len(common)])
    caption = f"{len(common)} images; 95% bootstrap intervals over images"
    header = ["job", "protocol", *MEASURES]
    sections = [(header, rows)] + [(["paired difference", *header[1:]], differences)] * bool(
        differences
    )
    write_text(out / OUTPUTS[0], "\n".join([caption + "\n", *(to_markdown(*s) for s in sections)]))
    write_text(out / OUTPUTS[1], to_csv(CSV_HEADER.split(), records))
    return "\n\n".join([caption, *(to_terminal(*section) for section in sections)])


def _intervals(values: np.ndarray, draws: np.ndarray) -> np.ndarray:
    return np.c_[values, np.percentile(draws, [2.5, 97.5], axis=1).T]


def _cell(interval: np.ndarray, sign: str = "") -> str:
    value, low, high = interval
    text = f"{value:{sign}.3f} [{low:{sign}.3f}, {high:{sign}.3f}]"
    return "" if np.isnan(value) else re.sub(r"\b0\.", ".", text)
