"""``segprob benchmark``: a model on a data set, one stored record an image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from segprob.baselines.model import Reference
from segprob.core.segmentation import Segmentation
from segprob.errors import InputError
from segprob.evaluation.classes import score_classes
from segprob.evaluation.posterior import score_posterior
from segprob.evaluation.predictions import Prediction, read_prediction
from segprob.evaluation.scores import Truth, leave_one_out
from segprob.experiments.board import Board
from segprob.experiments.inputs import HintFinder
from segprob.experiments.keys import digest, model_digest
from segprob.experiments.options import BenchmarkOptions, Data
from segprob.experiments.publish import picture_label, publish
from segprob.experiments.records import Record
from segprob.experiments.run import Run
from segprob.experiments.stream import attempt_each, stream, usable_cores
from segprob.io.datasets import Sample, find_root, list_samples
from segprob.io.folders import Found
from segprob.io.hints import read_scribbles
from segprob.io.naming import naming
from segprob.io.settings import ImageReading, PredictionReading, Reading, Scoring
from segprob.pipeline import Job, read_job, run_batch
from segprob.registry import build_model
from segprob.schema import values_of


def samples_of(data: Data) -> list[Sample]:
    if data.root is None:
        raise InputError(
            "data.root is not set; give the folder that holds images/ and groundTruth/"
        )
    return list_samples(Path(data.root), data.split, data.truth_kind)[: data.limit]


def benchmark(model: Any, options: BenchmarkOptions, run: Run) -> dict[str, Any]:
    """Score this shard's images that have no record yet, then summarise all that do."""
    samples = samples_of(options.data)
    scorer = _Scorer(model, options, run, _hint_finder(model, options, samples))
    run.cumulative = options.shards > 1
    paths = dict(attempt_each(scorer.record_path, samples, 0))
    pending = []
    for sample in samples[options.shard :: options.shards]:
        if isinstance(paths[sample], Exception):
            run.fail(sample.id, sample.image, paths[sample])
        elif record := Record.load(paths[sample]):
            run.succeed(sample.id, record.report, resumed=True)
        else:
            pending.append(sample)
    outcomes = scorer.records(pending, shown=samples[: options.log_images])
    for sample, outcome in tqdm(outcomes, run.out.name, len(pending), delay=2, disable=None):
        if isinstance(outcome, Exception):
            run.fail(sample.id, sample.image, outcome)
        else:
            outcome.save(paths[sample])
            run.succeed(sample.id, outcome.report)
    with run.lock():
        stored = {s.id: Record.load(path) for s, path in paths.items() if isinstance(path, Path)}
        records = {name: record for name, record in stored.items() if record}
        return publish(run, records, [s.id for s in samples if s.id not in records], scorer.key)


def _hint_finder(model: Any, options: BenchmarkOptions, samples: list[Sample]) -> HintFinder:
    """For the folder ``scribbles`` beside ``images``, which may have the same splits."""
    folder = find_root(Path(str(options.data.root))) / "scribbles"
    if not (options.scribbles and folder.is_dir()) or isinstance(model, Reference):
        return HintFinder({}, [])
    if "scribbles" not in model.hints:
        raise InputError(f"this model cannot use {folder}; pass scribbles=false, or model=guided")
    of_split = folder / (options.data.split or "")
    images = [_as_found(sample) for sample in samples]
    return HintFinder({"scribbles": of_split if of_split.is_dir() else folder}, images)


def _as_found(sample: Sample) -> Found:
    return Found(sample.image, sample.image.stem, sample.image.suffix.lower())


@dataclass(frozen=True)
class _Scorer:
    """Makes and finds one model's records."""

    model: Any
    options: BenchmarkOptions
    run: Run
    finder: HintFinder

    @cached_property
    def key(self) -> str:
        model = model_digest(self.model, self.options.seed, self.run.device)
        reading = values_of(self.options, ImageReading), values_of(self.options.data, Scoring)
        return digest(model, reading, self.options.samples)

    def record_path(self, sample: Sample) -> Path:
        """It goes by the contents of the image and truths, so an edited file is done again."""
        if not sample.truths:
            raise InputError(
                f"{sample.image}: no ground truth of this name; add it or remove the image"
            )
        files = [sample.image, *sample.truths, *self._hints(sample).values()]
        if isinstance(self.model, Reference) and self.model.source == "gpb":
            with naming(ucm := self._ucm_path(sample)):
                files.append(ucm.resolve(strict=True))
        store = Path(self.options.store or self.run.out / "store")
        return store / self.key / f"{digest(files=files)}.npz"

    def records(
        self, samples: list[Sample], shown: Sequence[Sample]
    ) -> Iterator[tuple[Sample, Any]]:
        """Each sample with its Record or its exception. Those ``shown`` go to TensorBoard."""
        if isinstance(self.model, Reference):
            yield from attempt_each(self._reference, samples, usable_cores())
            return
        results = {}

        def score(sample: Sample, result: Segmentation) -> Record:
            if sample in shown:
                results[sample] = result
            return self._score(sample, result)

        options, device = self.options, torch.device(self.run.device)
        scored = stream(
            self.model, samples, self._read, score, options.seed, device, options.workers
        )
        with Board(self.run.out / "tensorboard", picture_label(self.key)) as board:
            for sample, outcome in scored:
                if sample in results and isinstance(outcome, Record):
                    board.log_result(sample.id, self._with_history(sample, results.pop(sample)))
                yield sample, outcome

    def _hints(self, sample: Sample) -> dict[str, Path]:
        return self.finder.hints_for(_as_found(sample))

    @cached_property
    def _reading(self) -> Reading:
        return Reading(**values_of(self.options, ImageReading))

    def _read(self, sample: Sample) -> Job:
        return read_job(self.model, sample.image, self._reading, **self._hints(sample))

    def _score(self, sample: Sample, result: Segmentation) -> Record:
        truth = Truth(sample.annotations(result.size), self.options.data)
        extras = score_posterior(result, truth, self.options.samples, self.options.seed)
        if path := self._hints(sample).get("scribbles"):
            scribbles = read_scribbles(path, result.size, result.valid, self._reading)
            extras |= score_classes(result.labels, truth, scribbles)
        elif getattr(self.model, "n_segments", None):
            extras |= score_classes(result.labels, truth, None)
        return Record.of(Prediction.of(result), truth, report=dict(result.report), extras=extras)

    def _with_history(self, sample: Sample, result: Segmentation) -> Segmentation:
        """A mixture's chosen fit once more, keeping the maps of every iteration."""
        if "projection" not in result.parameters or "history" in result.parameters:
            return result
        model = build_model(self.model, history=True, n_segments=result.report["scale"])
        device = torch.device(self.run.device)
        return run_batch(model, [self._read(sample)], self.options.seed, device)[0]

    def _ucm_path(self, sample: Sample) -> Path:
        data = self.options.data
        return find_root(Path(str(data.root))) / "ucm2" / (data.split or "") / f"{sample.id}.mat"

    def _reference(self, sample: Sample) -> Record:
        if self.model.source == "gpb":
            prediction = read_prediction(self._ucm_path(sample), PredictionReading())
            return Record.of(
                prediction, Truth(sample.annotations(prediction.size), self.options.data)
            )
        table = leave_one_out(sample.annotations().labels, self.options.data).to_array()[None]
        return Record(np.ones(1), 0, table, table)
