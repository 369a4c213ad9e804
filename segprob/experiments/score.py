"""``segprob score`` and ``segprob pairs``: anyone's results against annotations or judgements."""

from collections import Counter
from pathlib import Path
from typing import Any

from tqdm import tqdm

from segprob.atomic import write_json, write_text
from segprob.data.datasets import TRUTH_SUFFIXES, find_truths
from segprob.data.decode import naming
from segprob.data.folders import by_stem
from segprob.data.labels import read_label_maps
from segprob.errors import InputError
from segprob.evaluation.judgements import score_pairs
from segprob.evaluation.predictions import read_prediction
from segprob.evaluation.scores import Truth
from segprob.experiments.benchmark import OUTPUTS, clear_stale, report
from segprob.experiments.options import PairsOptions, ScoreOptions
from segprob.experiments.records import Record
from segprob.experiments.run import Run
from segprob.experiments.stream import attempt_each, usable_cores
from segprob.experiments.tables import to_csv


def score_files(predictions: Path, truths: Path, options: ScoreOptions, run: Run) -> dict[str, Any]:
    """Match two folders by name, or take two files. A file without its partner is an error."""
    for path in (predictions, truths):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder; check the path")
    if predictions.is_dir():
        found = by_stem(predictions, TRUTH_SUFFIXES - {".xml"})
    else:
        found = {
            predictions.parent.name if predictions.stem == "result" else predictions.stem: [
                predictions
            ]
        }
    if not found:
        raise InputError(f"{predictions}: holds no results; give label maps, .mat or .npz files")
    annotated = _truth_files(truths, found) if truths.is_dir() else {min(found): [truths]}
    names = sorted({*found, *annotated} if predictions.is_dir() else found)

    def score(name: str) -> Record:
        if name not in found:
            raise InputError(f"{annotated[name][0]}: no prediction of this name in {predictions}")
        if name not in annotated:
            raise InputError(f"{found[name][0]}: no ground truth of this name in {truths}")
        if len(found[name]) > 1:
            raise InputError(f"{found[name][0]} and {found[name][1]} share a name; keep one")
        prediction = read_prediction(found[name][0], options.kind, options.thresholds)
        with naming(found[name][0]):
            humans = read_label_maps(annotated[name], prediction.size)
        return Record.of(
            prediction, Truth(humans, options.ignore), report={"kind": prediction.kind}
        )

    with run.recorded(*OUTPUTS):
        clear_stale(run)
        records = {}
        outcomes = attempt_each(score, names, usable_cores())
        for name, outcome in tqdm(outcomes, "score", len(names), delay=2, disable=None):
            if isinstance(outcome, Exception):
                run.fail(name, (found.get(name) or annotated[name])[0], outcome)
            else:
                records[name] = outcome
                run.succeed(name, {}, **outcome.report)
        kinds = Counter(record.report["kind"] for record in records.values())
        if len(kinds) > 1:
            raise InputError(
                f"{predictions} mixes kinds of result ({dict(kinds)}); "
                "keep one kind, or set kind=labels or kind=boundaries"
            )
        return report(run, records, [name for name in names if name not in records])


def _truth_files(folder: Path, names: dict[str, list[Path]]) -> dict[str, list[Path]]:
    """A LabelMe folder also holds photographs and masks, which are not annotators."""
    return by_stem(folder, {".xml"}) or find_truths(folder, names)


def score_judgements(results: Path, table: Path, options: PairsOptions, run: Run) -> dict[str, Any]:
    scores = score_pairs(results, table, options.origin)
    judged = scores.judgements
    summary = {
        n: getattr(scores, n) for n in ("pairs", "brier", "baseline_brier", "log_loss", "accuracy")
    }
    ends = (*(judged.first + options.origin).T, *(judged.second + options.origin).T)
    rows = zip(judged.images, *ends, judged.same, scores.probability, strict=True)
    with run.recorded("pairs.json", "pairs.csv"):
        write_json(run.out / "pairs.json", summary)
        header = ["image", "row1", "col1", "row2", "col2", "same", "probability"]
        write_text(run.out / "pairs.csv", to_csv(header, rows))
    return summary
