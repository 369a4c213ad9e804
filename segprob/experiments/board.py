"""Everything that goes to TensorBoard."""

import math
import uuid
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from segprob.core.segmentation import Segmentation
from segprob.errors import printable
from segprob.evaluation.posterior import HEADLINE
from segprob.evaluation.scores import MEASURES, Scores
from segprob.experiments.records import Record
from segprob.plotting.pictures import heat, in_colours_of, overlay

SHOWN_PIXELS = 160_000
SHOWN_ITERATIONS = 10
SHOWN_SEGMENTS = 12
SHOWN_MAPS = 4


class Board:
    """An event file that is created only if something is logged. ``label`` ends its name."""

    def __init__(self, folder: Path, label: str = "") -> None:
        self.folder, self.label = folder, label

    @cached_property
    def writer(self) -> Any:
        from torch.utils.tensorboard import SummaryWriter

        return SummaryWriter(
            str(self.folder), filename_suffix=f".{uuid.uuid4().hex[:6]}{self.label}"
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "writer" in vars(self):
            self.writer.close()

    def log_scalar(self, name: str, value: float, step: int) -> None:
        self.writer.add_scalar(name, value, step)

    def log_result(self, name: str, result: Segmentation) -> None:
        """The EM curves, and pictures of the answer or, with a history, of its iterations."""
        name, parameters = printable(name), result.parameters
        for step, value in enumerate(parameters.get("log_likelihood", ())):
            self.log_scalar(f"em {name}/log-likelihood", value, step)
        for title, key in (("size", "weights_trace"), ("nu", "dof_trace")):
            for (step, segment), value in np.ndenumerate(parameters.get(key, np.empty((0, 0)))):
                if segment < SHOWN_SEGMENTS and np.isfinite(value):
                    self.log_scalar(f"em {name}/{title} {segment}", value, step)
        is_small = math.prod(result.size) <= SHOWN_PIXELS  # Then its maps are at hand already.
        small = result if is_small else result.at_most(SHOWN_PIXELS)
        largest = np.argsort(-np.bincount(small.labels[small.labels >= 0]))[:SHOWN_MAPS]
        frames = parameters.get("history", result.site_probs[None])
        for step in np.unique(np.geomspace(1, len(frames), SHOWN_ITERATIONS).round().astype(int)):
            frame = replace(small, site_probs=frames[step - 1].clip(1e-7))
            planes = {n: plane[::2, ::2] for n, plane in enumerate(frame.planes()) if n in largest}
            self._log_picture(f"{name}/segments", frame.overlay(), step)
            self._log_picture(f"{name}/entropy", frame.entropy_picture(), step)
            maps = np.hstack([planes[segment] for segment in largest])
            self._log_picture(f"{name}/probabilities", heat(maps), step)
        self._log_picture(f"{name}/uncertainty", small.uncertainty_picture(), 0)
        samples = (in_colours_of(sample, small.labels) for sample in small.sample(SHOWN_MAPS))
        self._log_picture(
            f"{name}/samples", np.hstack([overlay(x, small.preview) for x in samples]), 0
        )

    def _log_picture(self, name: str, picture: np.ndarray, step: int) -> None:
        self.writer.add_image(name, picture, step, dataformats="HWC")

    def log_summary(
        self, records: Mapping[str, Record], summary: Mapping[str, Any], settings: Mapping[str, str]
    ) -> None:
        """Per-image scores, precision-recall curves, and this job's row of the hparams table."""
        from torch.utils.tensorboard.summary import hparams

        for step, record in enumerate(records.values()):
            scores = Scores.from_array(record.labels)
            for name in MEASURES if record.answer is not None else ():
                self.log_scalar(f"per image/{name}", getattr(scores, name)[record.answer], step)
        curve = summary["curve"]
        for name in ("fb", "fop") if curve["fop"][0] is not None else ("fb",):
            recall, precision = np.array([curve[f"{name}_recall"], curve[f"{name}_precision"]])
            order = np.argsort(-recall)[:: 1 + len(recall) // 128]
            # The dashboard drops thresholds without predictions, so each point gets a thousand.
            hits, none = 1000 * precision[order], np.zeros(len(order))
            rest = (1000 - hits, none, none, precision[order], recall[order])
            self.writer.add_pr_curve_raw(f"precision-recall/{name}", hits, *rest, 0, len(order))
        metrics = {f"{p}/{n}": summary[p][n] for p in ("auto", "ods", "ois") for n in MEASURES}
        posterior = summary.get("uncertainty", {})
        metrics |= {f"posterior/{name}": posterior[name] for name in HEADLINE if name in posterior}
        for event in hparams({key: printable(settings[key]) for key in settings}, metrics):
            self.writer.file_writer.add_summary(event)
        for name, value in metrics.items():
            if value is not None:
                self.log_scalar(name, value, 0)
