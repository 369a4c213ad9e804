"""What each subcommand takes and does. Each imports its work, and so torch, only when it runs."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from segprob.experiments import options as settings
from segprob.experiments.run import SCORES, TRAINING_LOG, Run


def segment(paths: list[Path], model: Any, options: settings.SegmentOptions, run: Run) -> str:
    from segprob.experiments.segment import segment_files

    segment_files(model, paths, options, run)
    done = [name for name, image in run.images.items() if not image["error"]]
    where = run.out / done[0] if len(run.images) == len(done) == 1 else run.out
    return f"{len(done)} of {len(run.images)} images segmented; results and pictures are in {where}"


def benchmark(paths: list[Path], model: Any, options: settings.BenchmarkOptions, run: Run) -> None:
    from segprob.experiments.benchmark import benchmark

    benchmark(model, options, run)


def score(paths: list[Path], model: None, options: settings.ScoreOptions, run: Run) -> None:
    from segprob.experiments.score import score_files

    predictions, truths = paths
    score_files(predictions, truths, options, run)


def pairs(paths: list[Path], model: None, options: settings.PairsOptions, run: Run) -> str:
    from segprob.experiments.pairs import score_pairs

    results, table = paths
    return score_pairs(results, table, options, run)


def train(paths: list[Path], model: Any, options: settings.TrainOptions, run: Run) -> str:
    from segprob.training.command import train

    return train(model, options, run)


def reproduce(paths: list[Path], model: None, options: settings.ReproduceOptions, run: Run) -> str:
    from segprob.reproduction.report import reproduce

    return f"Tables and figures are in {reproduce(options, run)}"


def download(paths: list[Path], model: None, options: settings.DownloadOptions, run: Run) -> str:
    from segprob.io.download import download_bsds500

    checked = download_bsds500(options.url, run.out)
    return f"{checked}\nBSDS500, for non-commercial research and education: data.root={run.out}"


@dataclass(frozen=True)
class Command:
    """work: does the job, and may return a line to print.

    operands: the positional arguments, as the usage shows them.
    outputs: what it writes beside ``run.json``; None for a command that keeps no account.
    """

    purpose: str
    work: Callable[..., str | None]
    options: type
    operands: str = ""
    outputs: tuple[str, ...] | None = ()
    takes_model: bool = False


COMMANDS = {
    "segment": Command(
        "Segment images and folders", segment, settings.SegmentOptions, "PATH...", takes_model=True
    ),
    "benchmark": Command(
        "Score a model on a data set",
        benchmark,
        settings.BenchmarkOptions,
        outputs=SCORES,
        takes_model=True,
    ),
    "score": Command(
        "Score any method's results", score, settings.ScoreOptions, "PREDICTIONS TRUTHS", SCORES
    ),
    "pairs": Command(
        "Score results against same-or-different judgements",
        pairs,
        settings.PairsOptions,
        "RESULTS JUDGEMENTS.csv",
        outputs=("pairs.json", "pairs.csv"),
    ),
    "train": Command(
        "Learn a model's weights",
        train,
        settings.TrainOptions,
        outputs=("weights", "cache", TRAINING_LOG),
        takes_model=True,
    ),
    "reproduce": Command(
        "Make the papers' tables and figures",
        reproduce,
        settings.ReproduceOptions,
        outputs=("report.md", "statistics.json", "figures", "benchmarks"),
    ),
    "download": Command("Fetch the data set", download, settings.DownloadOptions, "bsds500", None),
}
