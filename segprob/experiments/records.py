"""One image's scores, as a benchmark stores them."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from segprob.evaluation.predictions import Prediction
from segprob.evaluation.scores import Truth
from segprob.io.atomic import staged


@dataclass(frozen=True)
class Record:
    """labels, regions: (scales, FIELDS), as given and split into connected regions.

    answer: the method's own choice among ``scales``, or None. extras: scores of uncertainty.
    """

    scales: np.ndarray
    answer: int | None
    labels: np.ndarray
    regions: np.ndarray
    report: dict[str, Any] = field(default_factory=dict)
    extras: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, prediction: Prediction, truth: Truth, **more: Any) -> "Record":
        table = prediction.score(truth)
        regions = prediction.score_regions(truth, table)
        return cls(prediction.scales, prediction.answer, table, regions, **more)

    def save(self, path: Path) -> None:
        notes = np.array(json.dumps([self.answer, self.report]))
        tables = {"scales": self.scales, "labels": self.labels, "regions": self.regions}
        with staged(path) as draft:
            np.savez(draft, notes=notes, allow_pickle=False, **tables, **self.extras)

    @classmethod
    def load(cls, path: Path) -> "Record | None":
        """None if the file is missing or damaged; the image is then done again."""
        try:
            with np.load(path, allow_pickle=False) as archive:
                arrays = dict(archive)
            answer, report = json.loads(arrays.pop("notes").item())
            scales, labels, regions = map(arrays.pop, ("scales", "labels", "regions"))
        except Exception:
            return None
        return cls(scales, answer, labels, regions, report, arrays)
