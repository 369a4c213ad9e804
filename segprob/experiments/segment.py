"""``segprob segment``: files and folders in, one result folder each out."""

import errno
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from segprob.core.segmentation import Segmentation, Writer, load
from segprob.errors import InputError, printable
from segprob.experiments.board import Board
from segprob.experiments.inputs import HintFinder, list_images, output_names
from segprob.experiments.keys import digest, model_digest
from segprob.experiments.options import SegmentOptions
from segprob.experiments.run import ACCOUNT, ERRORS, Run, read_run
from segprob.experiments.stream import stream
from segprob.io.atomic import staged
from segprob.io.folders import BESIDE_RESULT, MAT_FILE, ON_REQUEST, RESULT_FILE, SAMPLES_FILE, Found
from segprob.io.naming import naming
from segprob.io.results import count_pages, read_report, write_label_tiff
from segprob.io.settings import Reading
from segprob.pipeline import HINTS, Job, read_job
from segprob.runtime import on_threads
from segprob.schema import values_of

RESERVED_NAMES = (ACCOUNT, ERRORS, "tensorboard", "multirun.yaml")
# These take the most memory, so they are written one after another.
COLOUR_PICTURES = "overlay.png", "entropy.png", "uncertainty.png"


@dataclass(frozen=True)
class Task:
    """fingerprint: of the image, its hints and the settings, by which its result is known."""

    name: str
    image: Found
    hints: dict[str, Path]
    fingerprint: str


def segment_files(model: Any, inputs: Sequence[Path], options: SegmentOptions, run: Run) -> None:
    given = {name: Path(value) for name in HINTS if (value := getattr(options, name))}
    for name, path in given.items():
        if not path.exists():
            raise InputError(f"{path}: no such file or folder; check {name}=")
    images = list_images(inputs, run.out, given)
    names = output_names([image.path for image in images], RESERVED_NAMES)
    own = list(zip(names, images, strict=True))[options.shard :: options.shards]
    run.cumulative = True
    with (
        Board(run.out / "tensorboard") as board,
        tqdm(total=len(own), unit="image", delay=2, disable=None) as progress,
    ):
        shown = {name for name, _ in own[: options.log_images]} if options.shard == 0 else set()
        segmenter = _Segmenter(model, options, run, board, shown, progress)
        segmenter.segment(segmenter.pending(own, HintFinder(given, images)))


class _Segmenter:
    """One job's images on their way from files to result folders."""

    def __init__(
        self,
        model: Any,
        options: SegmentOptions,
        run: Run,
        board: Board,
        shown: set,
        progress: tqdm,
    ) -> None:
        self.model, self.options, self.run = model, options, run
        self.board, self.shown, self.progress = board, shown, progress
        self.key = digest(
            model_digest(model, options.seed, run.device), values_of(options, Reading)
        )
        self.had_events = any(board.folder.glob("events.out.*"))
        earlier = read_run(run.out).get("images", ())
        self.made_before = {image["name"] for image in earlier if not image["error"]}

    def pending(self, images: Sequence[tuple[str, Found]], finder: HintFinder) -> Iterator[Task]:
        """The images that have no result yet. The others get whatever files they lack."""
        previous: dict[str, Path] = {}
        for name, image in images:
            try:
                task = self._task(name, image, finder.hints_for(image) | previous)
                report = self._finished(task)
                if report is not None:
                    self._complete(task)
            except InputError as error:
                self._settle(name, image, error)
                continue
            if report is None:
                yield task
            else:
                self._settle(name, image, report, resumed=True)
            if self.options.warm_start and not self.run.images[name]["error"]:
                previous = {"start": self.run.out / name / RESULT_FILE}

    def segment(self, tasks: Iterator[Task]) -> None:
        options, device = self.options, torch.device(self.run.device)
        # A warm start needs each result before the next image is even read.
        groups: Iterable = ([task] for task in tasks) if options.warm_start else [tasks]
        streams = (
            stream(
                self.model, group, self._read, self._write, options.seed, device, options.workers
            )
            for group in groups
        )
        for task, outcome in chain.from_iterable(streams):
            if isinstance(outcome, OSError) and outcome.errno in (errno.ENOSPC, errno.EDQUOT):
                raise InputError(f"{self.run.out}: the disk is full; free space and repeat")
            self._settle(task.name, task.image, outcome)
            if not isinstance(outcome, Exception) and "note" in outcome:
                tqdm.write(printable(f"{task.image.path}: {outcome['note']}"), sys.stderr)

    def _settle(self, name: str, image: Found, outcome: Any, **more: Any) -> None:
        if isinstance(outcome, Exception):
            self.run.fail(name, image.path, outcome)
        else:
            self.run.succeed(name, outcome, path=str(image.path), **more)
        self.progress.update()

    def _task(self, name: str, image: Found, hints: dict[str, Path]) -> Task:
        with naming(image.path):
            if image.path.is_dir():
                raise InputError("holds no images; check the folder")
            fingerprint = digest(self.key, list(hints), files=[image.path, *hints.values()])
        return Task(name, image, hints, fingerprint)

    def _finished(self, task: Task) -> dict[str, Any] | None:
        """The report of this very result, if it is there already."""
        folder = self.run.out / task.name
        if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
            return None
        report = read_report(folder / RESULT_FILE)
        if report is None and task.name not in self.made_before:
            raise InputError(f"{folder} exists and is not a result; choose another out=")
        if report is None:
            return None
        if report.get("fingerprint") == task.fingerprint:
            return report if report["alternatives"] or not self.options.alternatives else None
        if not self.options.overwrite:
            raise InputError(
                f"{folder} holds a result of another image, setting, device or version; "
                "choose another out=, or pass overwrite=true"
            )
        return None

    def _complete(self, task: Task) -> None:
        folder = self.run.out / task.name
        wanted = BESIDE_RESULT | ({MAT_FILE} if self.options.mat else set())
        lacking = {name for name in wanted if not (folder / name).exists()}
        if self.options.samples not in (0, count_pages(folder / SAMPLES_FILE)):
            lacking.add(SAMPLES_FILE)
        lacks_events = task.name in self.shown and not self.had_events
        if lacking or lacks_events:
            result = load(folder)
            for name in lacking:
                with staged(folder / name) as draft:
                    self._writers(result)[name](draft)
            if lacks_events:
                self.board.log_result(task.name, result)

    def _read(self, task: Task) -> Job:
        return read_job(self.model, task.image.path, self.options, **task.hints)

    def _write(self, task: Task, result: Segmentation) -> dict[str, Any]:
        report = {
            **result.report,
            "source": task.image.path.name,
            "path": Path(os.path.abspath(task.image.path)).as_posix(),
            "subfolders": task.image.subfolders,
            "fingerprint": task.fingerprint,
            "model": self.run.config.get("model"),
            "seed": self.options.seed,
            "alternatives": self.options.alternatives,
        }
        alternatives = result.alternatives if self.options.alternatives else ()
        result = replace(result, report=report, alternatives=alternatives)
        self._store(result, self.run.out / task.name)
        self.run.changed = True
        if task.name in self.shown:
            self.board.log_result(task.name, result)
        return report

    def _writers(self, result: Segmentation) -> dict[str, Writer]:
        writers, options = result.folder_writers(), self.options
        if options.mat:
            writers[MAT_FILE] = result.file_writers()[".mat"]
        if options.samples:
            draw = partial(result.sample, options.samples, options.seed)
            writers[SAMPLES_FILE] = lambda path: write_label_tiff(path, draw())
        return writers

    def _write_files(self, result: Segmentation, folder: Path) -> None:
        """In two lanes, since compressing frees Python's lock. Both need the labels."""
        writers, _ = self._writers(result), result.labels

        def write(names: Iterable[str]) -> None:
            for name in names:
                writers[name](folder / name)

        lanes = COLOUR_PICTURES, [name for name in writers if name not in COLOUR_PICTURES]
        list(on_threads(write, lanes, len(lanes) if torch.get_num_threads() > 1 else 0))

    def _store(self, result: Segmentation, folder: Path) -> None:
        """A new folder appears whole. In an old one, the pictures go before ``result.npz`` does."""
        is_old = folder.is_dir() and any(folder.iterdir())
        try:
            with staged(folder, folder=True) as draft:
                draft.mkdir()
                self._write_files(result, draft)
                if is_old:
                    for name in BESIDE_RESULT | ON_REQUEST:
                        (folder / name).unlink(missing_ok=True)
                    for path in sorted(draft.iterdir(), key=lambda path: path.name != RESULT_FILE):
                        path.replace(folder / path.name)
                    draft.rmdir()
        except OSError:
            # Another job on the same folder may have got there first.
            found = read_report(folder / RESULT_FILE) or {}
            if is_old or found.get("fingerprint") != result.report["fingerprint"]:
                raise
