"""Anyone's results, in the forms that the field saves them in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from segprob.core.maps import connected_regions
from segprob.core.segmentation import Segmentation, load
from segprob.errors import InputError
from segprob.evaluation import hierarchies
from segprob.evaluation.scores import Scores, Truth
from segprob.io import strengths
from segprob.io.labels import StoredMap, stored_maps, to_labels
from segprob.io.naming import is_path, naming
from segprob.io.results import is_result
from segprob.io.settings import PredictionKind, PredictionReading


@dataclass(frozen=True)
class Prediction:
    """One image's result at one scale or several.

    kind: ``labels`` with one map a scale, or ``ucm2`` or ``boundaries`` with one map in all.
    answer: the scale that the method chose without ground truth, if it chose one.
    """

    kind: str
    maps: Sequence[np.ndarray]
    scales: np.ndarray
    answer: int | None = None

    @classmethod
    def of(cls, result: Segmentation) -> "Prediction":
        every = [result, *result.alternatives]
        scales = np.array([part.report.get("scale", n) for n, part in enumerate(every, start=1)])
        order = np.argsort(scales, kind="stable")
        return cls("labels", [every[n].labels for n in order], scales[order], int(order.argmin()))

    @classmethod
    def of_maps(cls, maps: Sequence[np.ndarray]) -> "Prediction":
        """Label maps; a single one is the method's answer."""
        if len({labels.shape for labels in maps}) > 1:
            raise InputError("holds maps of several sizes")
        return cls("labels", maps, np.arange(1, len(maps) + 1), 0 if len(maps) == 1 else None)

    @property
    def size(self) -> tuple[int, ...]:
        shape = self.maps[0].shape
        return tuple(side // 2 for side in shape) if self.kind == "ucm2" else shape

    def score(self, truth: Truth) -> np.ndarray:
        """(scales, FIELDS)."""
        if self.kind == "labels":
            return _once_each(self.maps, lambda n: truth.score(self.maps[n]).to_array())
        score = hierarchies.score_ucm if self.kind == "ucm2" else hierarchies.score_contours
        return np.stack([scores.to_array() for scores in score(truth, self.maps[0], self.scales)])

    def score_regions(self, truth: Truth, table: np.ndarray) -> np.ndarray:
        """``table`` as it is once labels are split into connected regions, which keeps F_b."""

        def score(n: int) -> np.ndarray:
            return truth.score(
                connected_regions(self.maps[n]), Scores.from_array(table[n]).matches
            ).to_array()

        return _once_each(self.maps, score) if self.kind == "labels" else table


def _once_each(maps: Sequence[np.ndarray], score: Callable[[int], np.ndarray]) -> np.ndarray:
    """A map that repeats the one before it repeats its row."""
    rows: list[np.ndarray] = []
    for n, labels in enumerate(maps):
        rows.append(rows[-1] if n and np.array_equal(labels, maps[n - 1]) else score(n))
    return np.stack(rows)


def read_prediction(source: Any, reading: PredictionReading) -> Prediction:
    """Label maps, a ``ucm2`` hierarchy, a soft boundary map or a segprob result."""
    levels = hierarchies.thresholds(reading.thresholds)
    with naming(source):
        if is_path(source) and is_result(Path(source)):
            return Prediction.of(load(source))
        found = stored_maps(source, prefer_lines=reading.kind == "boundaries")
        kind = _kind_of(found[0], reading.kind)
        if kind == "labels":
            if found[0].decoded.lossy:
                raise InputError("JPEG changes label values; save as PNG, or set kind=boundaries")
            return Prediction.of_maps([to_labels(stored.decoded) for stored in found])
        if len(found) > 1:
            raise InputError(f"holds {len(found)} boundary maps; keep one, or set kind=labels")
        values = found[0].decoded.coloured().values.max(axis=2)
        if kind == "ucm2":
            return Prediction(kind, [_checked_ucm(values)], levels)
        return Prediction("boundaries", [_bright_lines(values, kind == "dark_boundaries")], levels)


def _kind_of(stored: StoredMap, asked: PredictionKind) -> str:
    """What the file declares, or else the user. Whole numbers are labels, unless in doubt."""
    if stored.kind == "ucm2" or (stored.kind and asked == "auto"):
        return stored.kind
    if asked != "auto":
        return asked
    if stored.grey is not None and strengths.are_plainly_strengths(stored.grey):
        return "boundaries"
    if stored.may_be_boundaries:
        raise InputError(
            "this prediction could be an edge map or labels; set kind=boundaries, "
            "kind=dark_boundaries for dark lines on white, or kind=labels"
        )
    return "labels"


def _checked_ucm(ucm2: np.ndarray) -> np.ndarray:
    if not (all(side % 2 for side in ucm2.shape) and 0 <= ucm2.min() <= ucm2.max() <= 1):
        raise InputError("ucm2 must be (2H+1)×(2W+1), with strengths from 0 to 1")
    return np.ascontiguousarray(ucm2, float)


def _bright_lines(values: np.ndarray, dark: bool) -> np.ndarray:
    strength = strengths.to_strengths(values)
    strength = 1 - strength if dark else strength
    if np.median(strength) > strengths.MOST_MEDIAN:
        other = "boundaries" if dark else "dark_boundaries"
        raise InputError(f"read this way, nearly all of the map is boundary; set kind={other}")
    return strength
