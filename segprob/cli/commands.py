"""What each subcommand takes and does. Each imports its work, and so torch, only when it runs."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from segprob.errors import InputError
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


def stimulus(paths: list[Path], model: None, options: settings.StimulusOptions, run: Run) -> str:
    from segprob.psychophysics.stimuli import draw_stimulus

    made = draw_stimulus(options)
    return _saved({f"{options.name}.png": made, f"{options.name}.npz": made.truth}, options, run)


def trials(paths: list[Path], model: None, options: settings.TrialsOptions, run: Run) -> str:
    from segprob.psychophysics.trials import design_trials

    made = design_trials(paths, options)
    return f"{len(made)} trials. {_saved({'trials.csv': made, 'trials.json': made}, options, run)}"


def simulate(paths: list[Path], model: None, options: settings.SimulateOptions, run: Run) -> str:
    from segprob.psychophysics.simulation import answer_trials

    result, table = paths
    return _saved({"judgements.csv": answer_trials(result, table, options)}, options, run)


def reconstruct(
    paths: list[Path], model: None, options: settings.ReconstructOptions, run: Run
) -> str:
    from segprob.psychophysics.reconstruction import reconstruct_table

    found = reconstruct_table(paths[0], options)
    chosen = f"{found.n_segments} segments, smoothness {found.report['smoothness']:.2g}"
    return f"{chosen}. {_saved({'map': found}, options, run)}"


def _saved(made: dict[str, Any], options: settings.WritingOptions, run: Run) -> str:
    """Save each thing under its name. Several commands may share a folder."""
    targets = {run.out / name: thing for name, thing in made.items()}
    for target in targets:
        if target.exists() and not options.overwrite:
            raise InputError(f"{target} exists; choose another out=, or pass overwrite=true")
    with run.lock():
        run.claim(*made)
    for target, thing in targets.items():
        thing.save(target, overwrite=True)
    run.changed = True
    return f"Wrote {' and '.join(map(str, targets))}"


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
    "stimulus": Command(
        "Make a texture stimulus and its truth", stimulus, settings.StimulusOptions
    ),
    "trials": Command(
        "Choose pairs of pixels to ask about", trials, settings.TrialsOptions, "PATH..."
    ),
    "simulate": Command(
        "Answer trials as simulated observers",
        simulate,
        settings.SimulateOptions,
        "RESULT TRIALS.csv",
    ),
    "reconstruct": Command(
        "Turn judgements into a segmentation",
        reconstruct,
        settings.ReconstructOptions,
        "JUDGEMENTS.csv",
    ),
    "pairs": Command(
        "Rank results against same-or-different judgements",
        pairs,
        settings.PairsOptions,
        "RESULTS JUDGEMENTS.csv",
        outputs=("pairs.json", "pairs.csv", "ranking.csv", "psychometric.png", "reliability.png"),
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
