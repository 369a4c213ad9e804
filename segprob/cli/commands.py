"""What each subcommand takes and does. Each imports its work only when it runs."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from segprob.experiments import options as settings

if TYPE_CHECKING:
    from segprob.experiments.run import Run


def segment(paths: list[Path], model: Any, options: settings.SegmentOptions, run: "Run") -> None:
    from segprob.experiments.segment import segment_files

    segment_files(model, paths, options, run)
    done = [name for name, image in run.images.items() if not image["error"]]
    where = run.out / done[0] if len(run.images) == len(done) == 1 else run.out
    print(f"{len(done)} of {len(run.images)} images segmented; results and pictures are in {where}")


def benchmark(
    paths: list[Path], model: Any, options: settings.BenchmarkOptions, run: "Run"
) -> None:
    from segprob.experiments.benchmark import benchmark

    benchmark(model, options, run)


def score(paths: list[Path], model: None, options: settings.ScoreOptions, run: "Run") -> None:
    from segprob.experiments.score import score_files

    score_files(paths[0], paths[1], options, run)


def pairs(paths: list[Path], model: None, options: settings.PairsOptions, run: "Run") -> None:
    from segprob.experiments.score import score_judgements

    for name, value in score_judgements(paths[0], paths[1], options, run).items():
        print(f"{name:15} {value:.6g}")


def train(paths: list[Path], model: Any, options: settings.TrainOptions, run: "Run") -> None:
    from segprob.training.recipes import train

    print(f"Trained. Use the weights with model.weights={train(model, options, run)}")


def reproduce(
    paths: list[Path], model: None, options: settings.ReproduceOptions, run: "Run"
) -> None:
    from segprob.reproduction.report import reproduce

    print(f"Tables and figures are in {reproduce(options, run)}")


def download(paths: list[Path], model: None, options: settings.DownloadOptions, run: "Run") -> None:
    from segprob.data.download import download_bsds500

    download_bsds500(options.url, run.out)
    print(f"BSDS500, for non-commercial research and education, is ready: data.root={run.out}")


@dataclass(frozen=True)
class Command:
    """operands: the positional arguments as the usage shows them. tabulated: whether it scores."""

    work: Callable[..., None]
    options: type
    operands: str
    purpose: str
    tabulated: bool = False


COMMANDS = {
    "segment": Command(segment, settings.SegmentOptions, "PATH...", "Segment images and folders"),
    "benchmark": Command(
        benchmark, settings.BenchmarkOptions, "", "Score a model on a data set", True
    ),
    "score": Command(
        score, settings.ScoreOptions, "PREDICTIONS TRUTHS", "Score any method's results", True
    ),
    "pairs": Command(
        pairs,
        settings.PairsOptions,
        "RESULTS JUDGEMENTS.csv",
        "Score results against same-or-different judgements",
    ),
    "train": Command(train, settings.TrainOptions, "", "Learn a model's weights"),
    "reproduce": Command(
        reproduce, settings.ReproduceOptions, "", "Make the papers' tables and figures"
    ),
    "download": Command(download, settings.DownloadOptions, "bsds500", "Fetch the data set"),
}
