"""``segprob train``: each model's stages. A stage whose file exists is not run again."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from segprob.atomic import write_text
from segprob.checkpoints import save_tensors, weights_path
from segprob.errors import InputError
from segprob.experiments.benchmark import samples_of
from segprob.experiments.board import Board
from segprob.experiments.options import TrainOptions
from segprob.experiments.run import Run, digest
from segprob.features.network import BoundaryNetwork, DeepBoundaryNetwork
from segprob.layered.fit import scene_of
from segprob.layered.learned import KINDS
from segprob.models.guided import GuidedModel
from segprob.models.layered import LayeredModel
from segprob.registry import build_model
from segprob.runtime import full_precision
from segprob.training.boundary import Log, train_network
from segprob.training.guided import held_out_scenes, train_guided
from segprob.training.layered import Example, train_layered
from segprob.training.views import View, cache_views, photograph_of, read_example
from segprob.types import Sample

FOLDS = 2
STEPS = {"boundary": 12_000, "boundary_deep": 8000, "fold": 3000}


class Recipe:
    """The stages, which write into ``weights`` and keep their working files in ``cache``."""

    def __init__(self, samples: Sequence[Sample], effort: float, run: Run, log: Log) -> None:
        self.samples, self.effort, self.log = samples, effort, log
        self.weights, self.cache = run.out / "weights", run.out / "cache"
        self.device, self.seed = torch.device(run.device), run.config.get("seed", 0)

    def _network(self, kind: Any, views: Sequence[View], steps: int, path: Path) -> None:
        train_network(
            kind, views, max(2, round(steps * self.effort)), path, self.device, self.log, self.seed
        )

    def _views(self, deep: bool, backbone: str | None = None) -> list[View]:
        folder = self.cache / ("deep_views" if deep else "views")
        return cache_views(self.samples, folder, FOLDS, backbone, deep, self.device)

    def boundary(self) -> None:
        if not (path := weights_path("boundary", self.weights)).exists():
            self._network(BoundaryNetwork, self._views(deep=False), STEPS["boundary"], path)

    def guided(self, backbone: str | None) -> list[View]:
        """The classifiers learn from networks that never saw their image, as in real use."""
        views = self._views(True, backbone)
        for fold in range(FOLDS):
            others = [view for view in views if view.fold != fold]
            self._network(
                DeepBoundaryNetwork, others, STEPS["fold"], weights_path(f"fold{fold}", self.cache)
            )
        final = weights_path("boundary_deep", self.weights)
        self._network(DeepBoundaryNetwork, views, STEPS["boundary_deep"], final)
        if not (path := weights_path("guided", self.weights)).exists():
            torch.manual_seed(self.seed)
            with full_precision():
                learned = train_guided(views, self.cache, self.effort, self.device, self.log)
            save_tensors(path, learned.state_dict())
        return views

    def layered(self, model: LayeredModel) -> None:
        if (path := weights_path(KINDS[model.affinity].file, self.weights)).exists():
            return
        model = build_model(model, weights=self.weights)
        views = self.guided(model.backbone) if model.affinity == "guided" else []
        if model.affinity in ("all", "heuristic"):
            self.boundary()
        torch.manual_seed(self.seed)
        with full_precision():
            scenes = (
                held_out_scenes(model, views, self.cache, self.device)
                if views
                else self._scenes(model)
            )
            examples = [Example.of(*pair) for pair in scenes]
            learned = train_layered(model, examples, self.effort, self.device, self.log)
        save_tensors(path, learned.state_dict())

    def _scenes(self, model: LayeredModel) -> Any:
        for image, humans in map(read_example, tqdm(self.samples, "superpixels", disable=None)):
            yield scene_of(model, photograph_of(image).to(self.device), self.seed), humans.numpy()


def train(model: Any, options: TrainOptions, run: Run) -> Path:
    """Train ``model``, going on from whatever ``run.out`` holds, and return the weights' folder."""
    if not isinstance(model, GuidedModel | LayeredModel):
        raise InputError("only guided and the layered models have weights; choose one as model=")
    samples = samples_of(options.data)
    if bare := [sample.image for sample in samples if not sample.truths]:
        raise InputError(f"{bare[0]}: no ground truth of this name; add it or remove the image")
    if len(samples) < FOLDS:
        raise InputError(f"training needs at least {FOLDS} images; check data.root and data.limit")
    key = digest(
        options.effort, options.seed, files=(p for s in samples for p in (s.image, *s.truths))
    )
    stamp = run.out / "cache" / "key.txt"
    if stamp.exists() and stamp.read_text() != key:
        raise InputError(
            f"{run.out} was trained with other data, effort or seed; choose another out="
        )
    with run.recorded("weights", "cache"), Board(run.out / "tensorboard") as board:
        write_text(stamp, key)
        recipe = Recipe(samples, options.effort, run, board.log_scalar)
        if isinstance(model, GuidedModel):
            recipe.guided(model.backbone)
        else:
            recipe.layered(model)
    return recipe.weights
