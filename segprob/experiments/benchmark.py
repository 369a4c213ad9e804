"""``segprob benchmark``: a model on a data set, one stored record an image."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from segprob.data.datasets import find_root, list_samples
from segprob.data.decode import naming
from segprob.data.labels import read_label_maps
from segprob.errors import InputError
from segprob.evaluation.predictions import Prediction, read_prediction
from segprob.evaluation.scores import Truth, leave_one_out
from segprob.evaluation.uncertainty import score_uncertainty
from segprob.experiments import compare, summary
from segprob.experiments.board import Board
from segprob.experiments.options import BenchmarkOptions, Data
from segprob.experiments.records import Record
from segprob.experiments.run import Run, digest, model_digest
from segprob.experiments.stream import attempt_each, stream, usable_cores
from segprob.models.baselines import Reference
from segprob.pipeline import read_job, run_batch
from segprob.registry import build_model
from segprob.segmentation import Segmentation
from segprob.types import Sample

OUTPUTS = (*summary.OUTPUTS, *compare.OUTPUTS)
SUMMARY_EVENTS = ".summary"


def samples_of(data: Data) -> list[Sample]:
    if data.root is None:
        raise InputError(
            "data.root is not set; give the folder that holds images/ and groundTruth/"
        )
    return list_samples(Path(data.root), data.split, data.limit)


def benchmark(model: Any, options: BenchmarkOptions, run: Run) -> dict[str, Any]:
    """Score this shard's images that have no record yet, then summarise all that do."""
    samples, key = (
        samples_of(options.data),
        digest(model_digest(model, options.seed), options.data.ignore),
    )
    store = Path(options.store or run.out / "store") / key
    own = samples[options.shard :: options.shards]
    run.cumulative = options.shards > 1
    with run.recorded(*OUTPUTS):
        clear_stale(run, key)
        paths = dict(
            attempt_each(lambda s: _record_path(store, s, model, options.data), samples, 0)
        )
        pending = []
        for sample in own:
            if isinstance(paths[sample], Exception):
                run.fail(sample.id, sample.image, paths[sample])
            elif record := Record.load(paths[sample]):
                run.succeed(sample.id, record.report, resumed=True)
            else:
                pending.append(sample)
        with Board(run.out / "tensorboard", f".key-{key}") as board:
            outcomes = _records(
                model, pending, set(samples[: options.log_images]), options, run, board
            )
            for sample, outcome in tqdm(
                outcomes, run.out.name, len(pending), delay=2, disable=None
            ):
                if isinstance(outcome, Exception):
                    run.fail(sample.id, sample.image, outcome)
                else:
                    outcome.save(paths[sample])
                    run.succeed(sample.id, outcome.report)
        with run.lock():
            stored = {s.id: Record.load(p) for s, p in paths.items() if isinstance(p, Path)}
            records = {name: record for name, record in stored.items() if record}
            return report(run, records, [s.id for s in samples if s.id not in records])


def report(run: Run, records: dict[str, Record], missing: list[str]) -> dict[str, Any]:
    """Write the summary's files and events in place of any earlier ones."""
    result = summary.write_summary(run.out, records, missing)
    _drop_events(run, SUMMARY_EVENTS)
    if records:
        with Board(run.out / "tensorboard", SUMMARY_EVENTS) as board:
            board.log_summary(records, result, run.labels or {"job": run.out.name})
    return result


def clear_stale(run: Run, key: str = "") -> None:
    """Drop the last summary and other settings' pictures, which would outlive a failed run."""
    with run.lock():
        for name in OUTPUTS:
            (run.out / name).unlink(missing_ok=True)
        _drop_events(run, SUMMARY_EVENTS)
        _drop_events(run, ".key-*", keep=f".key-{key}")


def _drop_events(run: Run, ending: str, keep: str = "") -> None:
    for path in (run.out / "tensorboard").glob(f"events.out.*{ending}"):
        if path.suffix != keep:
            path.unlink()


def _ucm_path(sample: Sample, data: Data) -> Path:
    return find_root(Path(str(data.root))) / "ucm2" / (data.split or "") / f"{sample.id}.mat"


def _record_path(store: Path, sample: Sample, model: Any, data: Data) -> Path:
    """A record goes by the contents of its image and truths, so an edited file is done again."""
    if not sample.truths:
        raise InputError(
            f"{sample.image}: no ground truth of this name; add it or remove the image"
        )
    files = [sample.image, *sample.truths]
    if isinstance(model, Reference) and model.source == "gpb":
        with naming(ucm := _ucm_path(sample, data)):
            files.append(ucm.resolve(strict=True))
    return store / f"{digest(files=files)}.npz"


def _records(
    model: Any,
    samples: list[Sample],
    shown: set[Sample],
    options: BenchmarkOptions,
    run: Run,
    board: Board,
) -> Iterator[tuple[Sample, Any]]:
    if isinstance(model, Reference):
        return attempt_each(lambda s: _reference(model, s, options.data), samples, usable_cores())
    device = torch.device(run.device)

    def score(sample: Sample, result: Segmentation) -> Record:
        truth = Truth(read_label_maps(sample.truths, result.size), options.data.ignore)
        valid = (result.labels >= 0) & (True if truth.valid is None else truth.valid)
        extras = score_uncertainty(result.same_segment, result.entropy, truth.humans, valid)
        return Record.of(Prediction.of(result), truth, report=dict(result.report), extras=extras)

    def logged() -> Iterator[tuple[Sample, Any]]:
        def finish(sample: Sample, result: Segmentation) -> tuple[Record, Segmentation | None]:
            return score(sample, result), result if sample in shown else None

        def read(sample: Sample) -> Any:
            return read_job(model, sample.image)

        for sample, outcome in stream(
            model, samples, read, finish, options.seed, device, options.workers
        ):
            if not isinstance(outcome, Exception):
                outcome, result = outcome
                if result is not None:
                    board.log_result(
                        sample.id, _with_history(model, sample, result, options.seed, device)
                    )
            yield sample, outcome

    return logged()


def _with_history(
    model: Any, sample: Sample, result: Segmentation, seed: int, device: torch.device
) -> Segmentation:
    """A mixture's chosen fit once more, keeping the maps of every iteration."""
    if "projection" not in result.parameters or "history" in result.parameters:
        return result
    model = build_model(model, history=True, n_segments=result.report["scale"])
    return run_batch(model, [read_job(model, sample.image)], seed, device)[0]


def _reference(model: Reference, sample: Sample, data: Data) -> Record:
    if model.source == "gpb":
        prediction = read_prediction(_ucm_path(sample, data))
        return Record.of(
            prediction, Truth(read_label_maps(sample.truths, prediction.size), data.ignore)
        )
    table = leave_one_out(read_label_maps(sample.truths), data.ignore).to_array()[None]
    return Record(np.ones(1), 0, table, table)
