"""Anyone's results, in the forms that the field saves them in."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from segprob import storage
from segprob.data.decode import naming
from segprob.data.images import full_strength, split_alpha, to_array
from segprob.data.labels import maps_in, read_label_maps, read_mat
from segprob.errors import InputError
from segprob.evaluation import hierarchies
from segprob.evaluation.scores import Truth
from segprob.segmentation import Segmentation, connected_regions

FEWEST_STRENGTHS = 32
LINE_SHARE = 0.7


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
            return truth.score(connected_regions(self.maps[n]), table[n, :4]).to_array()

        return _once_each(self.maps, score) if self.kind == "labels" else table


def _once_each(maps: Sequence[np.ndarray], score: Any) -> np.ndarray:
    rows: list[np.ndarray] = []
    for n, labels in enumerate(maps):
        rows.append(rows[-1] if n and np.array_equal(labels, maps[n - 1]) else score(n))
    return np.stack(rows)


def read_prediction(
    path: str | os.PathLike, kind: str = "auto", thresholds: int = 99
) -> Prediction:
    """Read label maps, a ``ucm2`` hierarchy, a soft boundary map or a segprob result."""
    path, levels = Path(path), hierarchies.thresholds(thresholds)
    with naming(path):
        if path.suffix.lower() == ".mat":
            return _from_variables(read_mat(path), levels)
        if path.suffix.lower() == ".npz":
            with np.load(path, allow_pickle=False) as archive:
                if "format_version" in archive:
                    return Prediction.of(storage.load(path))
                return _from_variables(archive, levels)
        if kind != "labels" and (strength := _strengths(path, kind == "boundaries")) is not None:
            return Prediction("boundaries", [strength], levels)
        return _from_maps(read_label_maps(path))


def _from_maps(maps: Sequence[np.ndarray]) -> Prediction:
    if not maps or len({labels.shape for labels in maps}) > 1:
        raise InputError("holds no label map, or maps of several sizes")
    prediction = Prediction("labels", maps, np.arange(1, len(maps) + 1))
    return replace(prediction, answer=0) if len(maps) == 1 else prediction


def _from_variables(variables: Any, levels: np.ndarray) -> Prediction:
    if "ucm2" not in variables:
        return _from_maps(maps_in(variables, None))
    ucm2 = np.ascontiguousarray(variables["ucm2"], float)
    if (
        ucm2.ndim != 2
        or not all(n % 2 for n in ucm2.shape)
        or not 0 <= ucm2.min() <= ucm2.max() <= 1
    ):
        raise InputError("ucm2 must be (2H+1)×(2W+1), with strengths from 0 to 1")
    return Prediction("ucm2", [ucm2], levels)


def _strengths(path: Path, certain: bool) -> np.ndarray | None:
    """An (H, W) map in [0, 1], if the file is a boundary map and not a label map.

    Labels fill areas. In a boundary map nearly every marked pixel has an unlike neighbour.
    """
    if path.suffix.lower() == ".npy" and np.load(path, mmap_mode="r").ndim != 2 and not certain:
        return None
    values, _ = split_alpha(to_array(path, indices=not certain))
    grey, top = values[..., 0], values.max()
    fractional = grey.dtype.kind == "f" and (grey != np.round(grey)).any()
    if not (certain or fractional):
        alike = np.ones(grey.shape, bool)
        for here, there in ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])):
            alike[here] &= grey[here] == grey[there]
            alike[there] &= grey[here] == grey[there]
        is_grey = (values == values[..., :1]).all()
        if top < FEWEST_STRENGTHS or not is_grey or alike[grey > 0].mean() > 1 - LINE_SHARE:
            return None
    if not (np.isfinite(grey).all() and grey.min() >= 0) or (fractional and top > 1):
        raise InputError("neither whole-number labels nor boundary strengths from 0 to 1")
    return grey / full_strength(top)
