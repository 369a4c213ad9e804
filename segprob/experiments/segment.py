"""``segprob segment``: files and folders in, one result folder each out."""

import errno
import json
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from segprob import storage
from segprob.atomic import staged
from segprob.data.decode import IMAGE_SUFFIXES, naming
from segprob.data.folders import RESULT_FILE, by_stem, walk
from segprob.errors import InputError
from segprob.experiments.board import Board
from segprob.experiments.options import SegmentOptions
from segprob.experiments.run import Run, digest, model_digest
from segprob.experiments.stream import stream
from segprob.pipeline import HINTS, Job, read_job
from segprob.segmentation import Segmentation

RESERVED_NAMES = ("run.json", "tensorboard", "multirun.yaml")
HINT_SUFFIXES = IMAGE_SUFFIXES | {".npz", ".mat"}


@dataclass(frozen=True)
class Task:
    """fingerprint: of the image, its hints and the settings, by which its result is known."""

    name: str
    path: Path
    hints: dict[str, Path]
    fingerprint: str


def list_images(inputs: Sequence[Path], out: Path, hints: Mapping[str, Path]) -> list[Path]:
    """The files named and the images in the folders named, once each, without their hints."""
    found: dict[str, Path] = {}
    for source in inputs:
        inside = walk(source, IMAGE_SUFFIXES, skip=out.resolve()) if source.is_dir() else ()
        paths = [path for path in inside if not _is_hint(path, source, hints)]
        for path in paths or [source]:
            found.setdefault(os.path.abspath(path), path)
    return list(found.values())


def _is_hint(path: Path, source: Path, hints: Mapping[str, Path]) -> bool:
    """Hints may lie in a folder of their own among the images, or beside them as ``cat_mask``."""
    for kind, place in ((kind, place.resolve()) for kind, place in hints.items()):
        beside = source.resolve().is_relative_to(place)
        if path.resolve().is_relative_to(place) and (
            not beside or path.stem.endswith((f"_{kind}", f"-{kind}"))
        ):
            return True
    return False


def output_names(paths: Sequence[Path]) -> list[str]:
    """Each file's stem, with as much of its suffix and folder as it takes to be unique."""
    longer = (
        lambda path: f"{path.stem}-{path.suffix[1:]}",
        lambda path: f"{path.absolute().parent.name}-{path.stem}-{path.suffix[1:]}",
        lambda path: f"{path.stem}-{digest(os.path.abspath(path))[:8]}",
    )
    names = [path.stem.strip(". ") or "image" for path in paths]
    for lengthen in longer:
        counts = Counter(name.casefold() for name in (*names, *RESERVED_NAMES))
        names = [
            name if counts[name.casefold()] == 1 else lengthen(path)
            for name, path in zip(names, paths, strict=True)
        ]
    return names


def segment_files(model: Any, inputs: Sequence[Path], options: SegmentOptions, run: Run) -> None:
    given = {name: Path(value) for name in HINTS if (value := getattr(options, name))}
    for name, path in given.items():
        if not path.exists():
            raise InputError(f"{path}: no such file or folder; check {name}=")
    paths = list_images(inputs, run.out, given)
    named = list(zip(output_names(paths), paths, strict=True))[options.shard :: options.shards]
    settings = model_digest(model, options.seed)
    folders = {name: by_stem(path, HINT_SUFFIXES) for name, path in given.items() if path.is_dir()}
    progress = tqdm(total=len(named), unit="image", delay=2, disable=None)
    shown = {name for name, _ in named[: options.log_images]} if options.shard == 0 else set()

    def pending() -> Iterator[Task]:
        previous: dict[str, Path] = {}
        for name, path in named:
            try:
                hints = given | {key: _match(key, path, folders[key]) for key in folders} | previous
                with naming(path):
                    if path.is_dir():
                        raise InputError("holds no images; check the folder")
                    fingerprint = digest(settings, list(hints), files=[path, *hints.values()])
                report = _finished(run.out / name, fingerprint, options.overwrite)
            except InputError as error:
                run.fail(name, path, error)
                progress.update()
            else:
                if report is None:
                    yield Task(name, path, hints, fingerprint)
                else:
                    run.succeed(name, report, path=str(path), resumed=True)
                    progress.update()
                if options.warm_start and not run.images[name]["error"]:
                    previous = {"start": run.out / name / RESULT_FILE}

    def read(task: Task) -> Job:
        return read_job(model, task.path, **task.hints)

    def write(task: Task, result: Segmentation) -> dict[str, Any]:
        report = {**result.report, "source": task.path.name, "fingerprint": task.fingerprint}
        report |= {"model": run.config.get("model"), "seed": options.seed}
        alternatives = result.alternatives if options.alternatives else ()
        result = replace(result, report=report, alternatives=alternatives)
        _store(result, run.out / task.name, options)
        if task.name in shown:
            board.log_result(task.name, result)
        return report

    run.cumulative = True
    with run.recorded(), Board(run.out / "tensorboard") as board, progress:
        device = torch.device(run.device)
        # A warm start needs each result before the next image is even read.
        groups: Iterable = ([task] for task in pending()) if options.warm_start else [pending()]
        streams = (
            stream(model, g, read, write, options.seed, device, options.workers) for g in groups
        )
        for task, outcome in chain.from_iterable(streams):
            if isinstance(outcome, OSError) and outcome.errno in (errno.ENOSPC, errno.EDQUOT):
                raise InputError(f"{run.out}: the disk is full; free space and repeat the command")
            if isinstance(outcome, Exception):
                run.fail(task.name, task.path, outcome)
            else:
                run.succeed(task.name, outcome, path=str(task.path))
                if "note" in outcome:
                    tqdm.write(f"{task.path}: {outcome['note']}", sys.stderr)
            progress.update()


def _match(kind: str, image: Path, files: dict[str, list[Path]]) -> Path:
    """The file of the image's name, or of its name and the hint's, as in ``cat_mask.png``."""
    stems = (f"{image.stem}_{kind}", f"{image.stem}-{kind}", image.name, image.stem)
    found = next((files[stem] for stem in stems if stem in files), [])
    found = [path for path in found if path.resolve() != image.resolve()]
    if len(found) > 1:
        found = [path for path in found if path.parent.name == image.parent.name] or found
        found = [path for path in found if path.name == image.name] or found
    if len(found) != 1:
        raise InputError(f"{image}: the {kind} folder has {len(found)} files of its name; keep one")
    return found[0]


def _finished(folder: Path, fingerprint: str, overwrite: bool) -> dict[str, Any] | None:
    """The report of this very result, if it is there already."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return None
    try:
        with np.load(folder / RESULT_FILE, allow_pickle=False) as archive:
            report = json.loads(archive["report"].item())
    except Exception:  # Whatever is there, it is not a result.
        raise InputError(f"{folder} exists and is not a result; choose another out=") from None
    if report.get("fingerprint") == fingerprint:
        return report
    if not overwrite:
        raise InputError(
            f"{folder} holds a result of another image, setting or version; "
            "choose another out=, or pass overwrite=true"
        )
    return None


def _store(result: Segmentation, folder: Path, options: SegmentOptions) -> None:
    """The folder appears whole. In one being overwritten, ``result.npz`` is replaced last."""
    try:
        with staged(folder, folder=True) as draft:
            storage.save(result, draft)
            if options.mat:
                storage.save(result, draft / "result.mat")
            if options.overwrite and (folder / RESULT_FILE).exists():
                (folder / "result.mat").unlink(missing_ok=True)
                for path in sorted(draft.iterdir(), key=lambda path: path.name == RESULT_FILE):
                    path.replace(folder / path.name)
                draft.rmdir()
    except OSError:
        # Another job on the same folder may have got there first.
        if _finished(folder, result.report["fingerprint"], overwrite=True) is None:
            raise
