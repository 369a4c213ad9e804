"""``segprob train``: each model's stages. Each weights file carries the key of what made it."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from segprob.contours.network import BoundaryNetwork, DeepBoundaryNetwork
from segprob.errors import InputError
from segprob.experiments.benchmark import samples_of
from segprob.experiments.board import Board
from segprob.experiments.keys import digest, environment_digest, files_named
from segprob.experiments.options import TrainOptions
from segprob.experiments.run import Run
from segprob.guided.model import GuidedModel
from segprob.guided.regions import learned_guidance
from segprob.io.datasets import Sample
from segprob.io.weights import save_tensors, stored_key, weights_path
from segprob.layered.learned import KINDS
from segprob.layered.model import LayeredModel
from segprob.layered.scene import Scene, scene_of
from segprob.registry import build_model
from segprob.runtime import full_precision
from segprob.schema import values_of
from segprob.training.boundary import Log, Phase, train_network
from segprob.training.guided import (
    Case,
    held_out_cases,
    held_out_scenes,
    train_guided,
    train_seating,
)
from segprob.training.layered import Example, train_layered
from segprob.training.views import View, cache_views, photograph_of, read_example

FOLDS = 2
PLAIN, HALF_DATA = Phase(12_000), Phase(3500, stimuli=0.45)
# The deep network meets the stimuli last. Shown from the start, they cost it .006 of F_b.
DEEP, DEEP_WITH_STIMULI = Phase(8000), Phase(2200, rate=1.5e-3, stimuli=0.35)


class Recipe:
    """One model's stages, which write into ``weights`` and keep working files under ``cache``."""

    def __init__(
        self, model: Any, samples: Sequence[Sample], effort: float, run: Run, log: Log
    ) -> None:
        self.samples, self.effort, self.log = samples, effort, log
        self.weights, self.device = run.out / "weights", torch.device(run.device)
        self.model, self.seed = build_model(model, weights=self.weights), run.config.get("seed", 0)
        data = (path for sample in samples for path in (sample.image, *sample.truths))
        plain = digest(effort, self.seed, environment_digest(run.device), files=data)
        deep = digest(plain, "deep", files=files_named(model.backbone))
        self.plain_cache, self.deep_cache = run.out / "cache" / plain, run.out / "cache" / deep
        # Each stage's key, in the order in which the stages run.
        self.keys: dict[str, str] = {}
        affinity = getattr(model, "affinity", "guided")
        if affinity == "guided":
            self.keys = dict.fromkeys(("boundary_deep", "guided", "seating"), deep)
        elif affinity != "distance":
            self.keys = {"boundary": plain}
        if isinstance(model, LayeredModel):
            settings = values_of(model) | {"weights": None, "backbone": None}
            self.keys[KINDS[affinity].file] = digest(plain, self.keys, settings)

    def pending(self) -> list[str]:
        return [name for name, key in self.keys.items() if stored_key(self.path(name)) != key]

    def path(self, stage: str) -> Path:
        return weights_path(stage, self.weights)

    def run(self, stage: str) -> None:
        stages = {
            "boundary": self._boundary,
            "boundary_deep": self._deep,
            "guided": self._guided,
            "seating": self._seating,
        }
        save_tensors(self.path(stage), stages.get(stage, self._layered)(), self.keys[stage])

    def _network(
        self, kind: Any, views: Sequence[View], phase: Phase, path: Path, start: dict | None = None
    ) -> dict:
        phase = phase._replace(steps=max(2, round(phase.steps * self.effort)))
        seed = self.seed + (start is not None)  # A second phase draws other crops.
        return train_network(kind, views, phase, path, self.device, self.log, seed, start)

    def _boundary(self) -> dict:
        views = cache_views(self.samples, self.plain_cache / "views", FOLDS, self.device)
        path = weights_path("boundary", self.plain_cache)
        return self._network(BoundaryNetwork, views, PLAIN, path)

    def _deep_views(self) -> list[View]:
        folder, backbone = self.deep_cache / "views", self.model.backbone
        return cache_views(self.samples, folder, FOLDS, self.device, deep=True, backbone=backbone)

    def _deep(self) -> dict:
        views, kind = self._deep_views(), DeepBoundaryNetwork
        first = self._network(kind, views, DEEP, weights_path("photographs", self.deep_cache))
        path = weights_path("boundary_deep", self.deep_cache)
        return self._network(kind, views, DEEP_WITH_STIMULI, path, first)

    def _held_out_views(self) -> list[View]:
        """The views, once each fold has a network that never saw it, as in real use."""
        views = self._deep_views()
        for fold in range(FOLDS):
            others = [view for view in views if view.fold != fold]
            path = weights_path(f"fold{fold}", self.deep_cache)
            self._network(DeepBoundaryNetwork, others, HALF_DATA, path)
        return views

    @cached_property
    def _cases(self) -> list[Case]:
        views = self._held_out_views()
        with full_precision():
            return held_out_cases(views, self.deep_cache, self.device)

    def _guided(self) -> dict:
        cases = self._cases
        torch.manual_seed(self.seed)
        with full_precision():
            return train_guided(cases, self.effort, self.log).state_dict()

    def _seating(self) -> dict:
        cases, learned = self._cases, learned_guidance(self.model.weights)
        torch.manual_seed(self.seed)
        with full_precision():
            return train_seating(cases, learned, self.effort, self.log).state_dict()

    def _layered(self) -> dict:
        if self.model.affinity == "guided":
            views = self._held_out_views()
            scenes = held_out_scenes(self.model, views, self.deep_cache, self.device)
        else:
            scenes = self._scenes()
        torch.manual_seed(self.seed)
        with full_precision():
            examples = [Example.of(scene, humans) for scene, humans in scenes]
            learned = train_layered(self.model, examples, self.effort, self.device, self.log)
        return learned.state_dict()

    def _scenes(self) -> Iterator[tuple[Scene, np.ndarray]]:
        for image, humans in map(read_example, tqdm(self.samples, "superpixels", disable=None)):
            picture = photograph_of(image).to(self.device)
            yield scene_of(self.model, picture, self.seed), humans.numpy()


def train(model: Any, options: TrainOptions, run: Run) -> str:
    """Train ``model``, going on from whatever ``run.out`` holds, and say what was done."""
    if not isinstance(model, GuidedModel | LayeredModel):
        raise InputError("only guided and the layered models have weights; choose one as model=")
    samples = samples_of(options.data)
    if bare := [sample.image for sample in samples if not sample.truths]:
        raise InputError(f"{bare[0]}: no ground truth of this name; add it or remove the image")
    if len(samples) < FOLDS:
        raise InputError(f"training needs at least {FOLDS} images; check data.root and data.limit")
    with Board(run.out / "tensorboard") as board:
        recipe = Recipe(model, samples, options.effort, run, board.log_scalar)
        stages = recipe.pending()
        in_the_way = [path for path in map(recipe.path, stages) if path.exists()]
        if in_the_way and not options.overwrite:
            raise InputError(
                f"{in_the_way[0]} was trained with other data, effort or seed, or other model "
                "settings, device or versions; choose another out=, or pass overwrite=true"
            )
        for stage in stages:
            recipe.run(stage)
            run.changed = True
    done = f"Trained {', '.join(stages)}" if stages else "These weights were trained already"
    return f"{done}. Use them with model.weights={recipe.weights}"
