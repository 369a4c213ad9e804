"""Scoring results against a user's own judgements of pixel pairs."""

import filecmp
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from segprob.core.segmentation import Segmentation, load
from segprob.errors import InputError
from segprob.evaluation.uncertainty import brier
from segprob.io.folders import IMAGE_SUFFIXES
from segprob.io.judgements import Judgements
from segprob.io.naming import is_path, naming
from segprob.io.results import find_results, read_report
from segprob.io.settings import TableReading


@dataclass(frozen=True)
class PairScores:
    """baseline_brier: the Brier score of always answering the mean judgement.

    not_trials, missed: the table's rows that were skipped for want of pixels, or of an answer.
    probability: (n,) the model's answer to each row of ``judgements``.
    """

    pairs: int
    not_trials: int
    missed: int
    brier: float
    baseline_brier: float
    log_loss: float
    accuracy: float
    probability: np.ndarray = field(repr=False)
    judgements: Judgements = field(repr=False)


@dataclass(frozen=True)
class _Name:
    """An image's name, as a table spells it or a result records it, without letter case."""

    folders: tuple[str, ...]
    stem: str
    suffix: str

    @classmethod
    def of(cls, text: str) -> "_Name":
        path = PurePosixPath(text.replace("\\", "/").casefold())
        suffix = path.suffix if path.suffix in IMAGE_SUFFIXES else ""
        folders = tuple(part for part in path.parts[:-1] if part != "..")
        return cls(folders, path.name.removesuffix(suffix), suffix)

    def closeness(self, other: "_Name") -> tuple[int, bool]:
        """How many of the last folders agree, and whether the suffix does."""
        agree = [a == b for a, b in zip(self.folders[::-1], other.folders[::-1], strict=False)]
        return [*agree, False].index(False), self.suffix == other.suffix != ""

    def differs_from(self, other: "_Name") -> bool:
        """Whether the two cannot be spellings of one file."""
        shared = min(len(self.folders), len(other.folders))
        return self.closeness(other)[0] < shared or len({self.suffix, other.suffix} - {""}) > 1


@dataclass(frozen=True)
class _Candidate:
    """A result. key: its folder's or its mapping's name. source: the image that it records."""

    result: Segmentation | Path
    key: str
    report: Mapping[str, Any]

    @property
    def source(self) -> _Name:
        return _Name.of(self.report.get("path") or self.report.get("source") or self.key)

    def excludes(self, name: _Name) -> bool:
        """Whether the table's folder for an image of this stem is that of another image."""
        if not name.folders or name.closeness(self.source)[0] or "path" not in self.report:
            return False
        image = Path(self.report["path"])
        sibling = image.parent.parent / name.folders[-1] / image.name
        is_copy = sibling.is_file() and image.is_file() and filecmp.cmp(sibling, image, False)
        return bool(self.report.get("subfolders")) or (sibling.is_file() and not is_copy)


class Match(NamedTuple):
    """One image's result and trials. rows: (n,). ends: (2, n, 2) pixels. probability: (n,)."""

    result: Segmentation
    rows: np.ndarray
    ends: np.ndarray
    probability: np.ndarray


def matched_results(results: Any, judged: Judgements, reading: TableReading) -> Iterator[Match]:
    """results: a Segmentation, a mapping from names to them, a result's file, or a folder."""
    candidates = _candidates(results)
    with naming(judged.path):
        matched = _match([str(name) for name in np.unique(judged.images)], candidates)
    for name, candidate in matched.items():
        result = candidate.result
        result = result if isinstance(result, Segmentation) else load(result)
        rows = np.flatnonzero(judged.images == name)
        with naming(judged.path):
            ends = judged.pixels(rows, result.size, reading)
            probability = result.same_segment(*ends)
            if (masked := np.isnan(probability)).any():
                line = judged.lines[rows][masked][0]
                raise InputError(f"line {line}: a pixel is masked; drop the line")
        yield Match(result, rows, ends, probability)


def score_judgements(results: Any, judged: Judgements, reading: TableReading) -> PairScores:
    probability = np.empty(len(judged.same))
    for match in matched_results(results, judged, reading):
        probability[match.rows] = match.probability
    return scores_of(probability, judged)


def scores_of(probability: np.ndarray, judged: Judgements) -> PairScores:
    same, safe = judged.same, probability.clip(1e-6, 1 - 1e-6)
    return PairScores(
        pairs=len(same),
        not_trials=judged.not_trials,
        missed=judged.missed,
        brier=brier(probability, same),
        baseline_brier=float(same.var()),
        log_loss=float(-np.mean(same * np.log(safe) + (1 - same) * np.log1p(-safe))),
        accuracy=float(np.mean(np.where(probability > 0.5, same, 1 - same))),
        probability=probability,
        judgements=judged,
    )


def _candidates(results: Any) -> list[_Candidate]:
    if isinstance(results, Mapping):
        return [_Candidate(result, str(key), {}) for key, result in results.items()]
    if is_path(results) and Path(results).is_dir():
        files = find_results(Path(results))
        return [_Candidate(file.path, file.stem, read_report(file.path) or {}) for file in files]
    result = results if isinstance(results, Segmentation) else load(results)
    return [_Candidate(result, "", result.report)]


def _match(names: Sequence[str], candidates: Sequence[_Candidate]) -> dict[str, _Candidate]:
    """Each name's own result. No result serves two names that cannot be one file."""
    if len(names) == len(candidates) == 1 and not (names[0] and candidates[0].source.stem):
        return {names[0]: candidates[0]}
    by_stem = defaultdict(list)
    for candidate in candidates:
        for stem in {candidate.source.stem, _Name.of(candidate.key).stem}:
            by_stem[stem].append(candidate)
    matched, served = {}, dict[int, list[str]]()
    for text in names:
        found = _closest(text, by_stem[_Name.of(text).stem] if text else [], len(candidates))
        for other in served.setdefault(id(found), []):
            if _Name.of(other).differs_from(_Name.of(text)):
                raise InputError(f"images '{other}' and '{text}' have one result; segment both")
        served[id(found)].append(text)
        matched[text] = found
    return matched


def _closest(text: str, namesakes: Sequence[_Candidate], total: int) -> _Candidate:
    name = _Name.of(text)
    possible = [candidate for candidate in namesakes if not candidate.excludes(name)]
    if not possible:
        raise InputError(
            f"no result for image '{text}' among {total}; "
            "the image column must name a segmented file in every trial"
        )

    def closeness(candidate: _Candidate) -> tuple:
        same_case = candidate.key in text or candidate.report.get("source", "/") in text
        return *name.closeness(candidate.source), same_case

    best = [c for c in possible if closeness(c) == max(map(closeness, possible))]
    if len({candidate.report.get("fingerprint", id(candidate)) for candidate in best}) > 1:
        raise InputError(
            f"image '{text}' has {len(best)} results; give its folder in the image column, or "
            "score one folder of results at a time"
        )
    return best[0]
