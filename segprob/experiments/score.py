"""``segprob score``: any method's results against annotations."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from segprob.errors import InputError
from segprob.evaluation.predictions import read_prediction
from segprob.evaluation.scores import Truth
from segprob.experiments.options import ScoreOptions
from segprob.experiments.publish import publish
from segprob.experiments.records import Record
from segprob.experiments.run import Run
from segprob.experiments.stream import attempt_each, usable_cores
from segprob.io.datasets import MAP_SUFFIXES, annotation_files, match_truths
from segprob.io.folders import RESULT_FILE, Found, by_stem, find_files
from segprob.io.naming import naming
from segprob.io.results import as_its_image


def score_files(predictions: Path, truths: Path, options: ScoreOptions, run: Run) -> dict[str, Any]:
    """Match two folders by name, or take two files. A file without its partner is an error."""
    for path in (predictions, truths):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder; check the path")
    found = by_stem(_prediction_files(predictions))
    if not found:
        raise InputError(f"{predictions}: holds no results; give label maps, .mat or .npz files")
    if truths.is_dir():
        annotated = match_truths(annotation_files(truths), {n: found[n][0] for n in found})
    else:
        annotated = {_name_for(truths, list(found)): [truths]}
    is_one = not predictions.is_dir() or (predictions / RESULT_FILE).exists()
    names = sorted(found if is_one else {*found, *(name for name in annotated if annotated[name])})

    def score(name: str) -> Record:
        if name not in found:
            raise InputError(f"{annotated[name][0]}: no prediction of this name in {predictions}")
        file, *others = (one.path for one in found[name])
        if not annotated.get(name):
            raise InputError(f"{file}: no ground truth of this name and subfolder in {truths}")
        if others:
            raise InputError(f"{file} and {others[0]} share a name; score their folders one by one")
        prediction = read_prediction(file, options)
        with naming(file):
            truth = Truth.read(annotated[name], prediction.size, options)
        return Record.of(prediction, truth, report={"kind": prediction.kind})

    records = {}
    outcomes = attempt_each(score, names, usable_cores())
    for name, outcome in tqdm(outcomes, "score", len(names), delay=2, disable=None):
        if isinstance(outcome, Exception):
            run.fail(name, found[name][0].path if name in found else annotated[name][0], outcome)
        else:
            records[name] = outcome
            run.succeed(name, {}, **outcome.report)
    kinds = Counter(record.report["kind"] for record in records.values())
    if len(kinds) > 1:
        raise InputError(
            f"{predictions} mixes kinds of result ({dict(kinds)}); "
            "keep one kind, or set kind=labels or kind=boundaries"
        )
    with run.lock():
        return publish(run, records, [name for name in names if name not in records])


def _prediction_files(source: Path) -> list[Found]:
    """segprob's own results keep their folders' names, and take their images' subfolders."""
    files = (
        find_files(source, MAP_SUFFIXES)
        if source.is_dir()
        else [Found.below(source.parent, source)]
    )
    return [replace(file, subfolders=as_its_image(file).subfolders) for file in files]


def _name_for(truth: Path, names: list[str]) -> str:
    """The prediction that a single truth file is for."""
    return names[0] if len(names) == 1 else truth.stem
