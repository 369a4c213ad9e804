"""One image's scores against its annotators."""

from dataclasses import astuple, dataclass, field, fields, replace
from typing import Any

import numpy as np

from segprob.errors import InputError
from segprob.evaluation.boundaries import Matches, match_boundaries
from segprob.evaluation.objects import object_precision_recall
from segprob.evaluation.regions import (
    Overlap,
    best_overlaps,
    number_by_appearance,
    overlap,
    rand_indices,
    variation_of_information,
)
from segprob.io.labels import Annotations, read_annotations
from segprob.io.settings import Scoring
from segprob.numerics.thinning import label_boundaries, thin

MEASURES = ("fb", "fop", "ari", "pri", "vi", "covering")
NAN = float("nan")


def ratio(top: Any, bottom: Any) -> Any:
    """top / bottom, and 0 for 0 / 0."""
    return top / np.where(bottom == 0, 1, bottom)


def f_measure(precision: Any, recall: Any) -> Any:
    return ratio(2 * precision * recall, precision + recall)


@dataclass(frozen=True)
class Scores:
    """The six measures, as ``fb``, ``fop``, ``ari``, ``pri``, ``vi`` and ``covering``.

    The fields are the quantities that add up: their mean over images is the data set's Scores.
    They may be arrays of one shape. A boundary map has no regions, so its other fields are NaN.
    """

    annotated_matched: Any = field(repr=False)
    annotated_pixels: Any = field(repr=False)
    predicted_matched: Any = field(repr=False)
    predicted_pixels: Any = field(repr=False)
    fop_precision: Any = NAN
    fop_recall: Any = NAN
    ari: Any = NAN
    pri: Any = NAN
    vi: Any = NAN
    covered_area: Any = NAN
    annotated_area: Any = NAN
    reverse_covering: Any = NAN

    @property
    def matches(self) -> Matches:
        return Matches(*(getattr(self, name) for name in Matches._fields))

    @property
    def fb_precision(self) -> Any:
        return ratio(self.predicted_matched, self.predicted_pixels)

    @property
    def fb_recall(self) -> Any:
        return ratio(self.annotated_matched, self.annotated_pixels)

    @property
    def fb(self) -> Any:
        return f_measure(self.fb_precision, self.fb_recall)

    @property
    def fop(self) -> Any:
        return f_measure(self.fop_precision, self.fop_recall)

    @property
    def covering(self) -> Any:
        return self.covered_area / self.annotated_area

    def to_array(self) -> np.ndarray:
        return np.array(astuple(self), float)

    @classmethod
    def from_array(cls, table: np.ndarray) -> "Scores":
        """From (..., FIELDS)."""
        return cls(*np.moveaxis(table, -1, 0))

    def __repr__(self) -> str:
        shown = (f"{name}={np.round(getattr(self, name), 4)}" for name in MEASURES)
        return f"Scores({', '.join(shown)})"


FIELDS = tuple(entry.name for entry in fields(Scores))


class Truth:
    """An image's annotations, prepared once for any number of predictions.

    Pixels to which any annotator gave the label ``ignore`` are left out of every measure.
    humans: (A, H, W) labels; None where the annotators drew only boundaries.
    """

    def __init__(self, annotations: Annotations, scoring: Scoring = Scoring()) -> None:
        self.size, self.scoring = annotations.maps[0].shape, scoring
        self.humans = None if annotations.are_lines else annotations.labels
        self.valid = None
        if self.humans is None:
            self.lines = [thin(drawn) for drawn in annotations.maps]
            return
        if scoring.ignore is not None:
            self.valid = (self.humans != scoring.ignore).all(axis=0)
            if not self.valid.any():
                raise InputError(f"all of the ground truth has the ignore label {scoring.ignore}")
        self.lines = [thin(label_boundaries(labels, self.valid)) for labels in self.humans]
        counted = np.stack([self._counted(labels) for labels in self.humans])
        self._changes = np.r_[True, (counted[:, 1:] != counted[:, :-1]).any(axis=0)]
        self._numbers = [number_by_appearance(runs) for runs in counted[:, self._changes]]
        self._starts = np.flatnonzero(self._changes)

    @classmethod
    def read(cls, source: Any, size: tuple[int, ...] | None, scoring: Scoring) -> "Truth":
        return cls(read_annotations(source, size, scoring.truth_kind), scoring)

    def _counted(self, labels: np.ndarray) -> np.ndarray:
        return labels.ravel() if self.valid is None else labels[self.valid]

    def overlaps(self, labels: np.ndarray) -> list[Overlap]:
        """The contingency tables, from runs of pixels along which no partition changes."""
        counted = self._counted(labels)
        starts = np.flatnonzero(self._changes | np.r_[True, counted[1:] != counted[:-1]])
        lengths = np.diff(starts, append=len(counted))
        predicted = number_by_appearance(counted[starts])
        run = np.searchsorted(self._starts, starts, side="right") - 1
        return [overlap(predicted, numbers[run], lengths) for numbers in self._numbers]

    def match(self, boundary: np.ndarray) -> Matches:
        """F_b's counts for an (H, W) bool map."""
        boundary = boundary if self.valid is None else boundary & self.valid
        return match_boundaries(thin(boundary), self.lines, self.size, self.scoring.tolerance)

    def score(self, labels: np.ndarray, matches: Matches | None = None) -> Scores:
        """Score (H, W) labels. ``matches`` saves the matching, where it is known or not needed."""
        if matches is None:
            matches = self.match(label_boundaries(labels, self.valid))
        if self.humans is None:
            return Scores(*matches)
        tables = self.overlaps(labels)
        pri, ari = np.mean([rand_indices(table) for table in tables], axis=0)
        ours, theirs = zip(*map(best_overlaps, tables), strict=True)
        area = np.concatenate([table.annotated_area for table in tables])
        precision, recall = object_precision_recall(tables)
        return Scores(
            *matches,
            fop_precision=precision,
            fop_recall=recall,
            ari=ari,
            pri=pri,
            vi=np.mean([variation_of_information(table) for table in tables]),
            covered_area=area @ np.concatenate(theirs),
            annotated_area=area.sum(),
            reverse_covering=np.average(np.max(ours, axis=0), weights=tables[0].predicted_area),
        )


def leave_one_out(humans: np.ndarray, scoring: Scoring) -> Scores:
    """Each of (A, H, W) annotators against the others: F_b's counts add up, the rest average."""
    if len(humans) < 2:
        raise InputError("the human score needs two annotators or more")
    rows = []
    for one, labels in enumerate(humans):
        others = Annotations(list(np.delete(humans, one, axis=0)))
        rows.append(Truth(others, scoring).score(labels).to_array())
    totals = Scores.from_array(np.sum(rows, axis=0)).matches
    return replace(Scores.from_array(np.mean(rows, axis=0)), **totals._asdict())
