"""Each model's stages of training. Each weights file carries the key of what made it."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from segprob.contours.cues import Cues, extract_cues
from segprob.contours.network import BoundaryNetwork, DeepBoundaryNetwork
from segprob.errors import unknown
from segprob.experiments.keys import digest, environment_digest, files_named
from segprob.experiments.run import Run
from segprob.guided.regions import LearnedGuidance
from segprob.guided.seating import Seating
from segprob.guided.stages import Stages
from segprob.io.datasets import Sample
from segprob.io.weights import load_module, load_stage, save_tensors, stored_key, weights_path
from segprob.layered.depth import Ownership
from segprob.layered.learned import KINDS
from segprob.layered.model import LayeredModel
from segprob.layered.scene import Scene, describe, with_guidance
from segprob.numerics.resample import resize, subsample
from segprob.runtime import CPU, full_precision
from segprob.schema import values_of
from segprob.training import layered
from segprob.training.boundary import Plan, train_network
from segprob.training.course import Course
from segprob.training.depth import train_depth
from segprob.training.examples import (
    FOLDS,
    Example,
    photograph_of,
    photographs_of,
    synthetic_examples,
)
from segprob.training.guided import Case, Seen, case_of, train_guidance, train_seating

STEPS, FOLD_STEPS = 3000, 1000
# The stages after the network also see each photograph mirrored, at this scale.
MIRRORED_SCALE = 0.85
# They see this many synthetic examples for each photograph, lest those outweigh it.
SYNTHETIC_SHARES = {"mosaic": 1 / 3, "stimulus": 1 / 3}
Weights = dict[str, Tensor]


class Recipe:
    """One model's stages, which write into ``weights`` and keep working files under ``cache``.

    start: where a course that continues finds its first weights; None for the shipped ones.
    only: the stages to train. The others are taken as they stand in ``weights``, or as shipped.
    """

    def __init__(
        self,
        model: Any,
        samples: Sequence[Sample],
        course: Course,
        start: str | None,
        only: Sequence[str] | None,
        run: Run,
    ) -> None:
        self.model, self.samples, self.course, self.start = model, samples, course, start
        self.weights, self.device = run.out / "weights", torch.device(run.device)
        self.seed, self.guided = run.config.get("seed", 0), Stages.of(model)
        self.kind = self.guided.network
        self.trains_network = only is None or self.kind.stage in only
        files = [path for sample in samples for path in (sample.image, *sample.truths)]
        given = course.effort, course.continues, self.seed, environment_digest(run.device)
        data_key = digest(given, files=files + files_named(start))
        folders = () if self.kind is BoundaryNetwork else self.guided.folders
        backbones = [path for folder in folders for path in files_named(folder)]
        key = digest(data_key, self.kind.stage, self.trains_network, files=backbones)
        self.cache = run.out / "cache" / key
        stages = self._all_stages(data_key, key)
        for name in set(only or ()) - set(stages):
            raise unknown("stage", name, stages)
        self.stages = {name: stages[name] for name in stages if only is None or name in only}

    def _all_stages(self, data_key: str, key: str) -> dict[str, tuple[Callable[[], Weights], str]]:
        """Each stage's work and its key, in the order in which the stages run."""
        model, is_layered = self.model, isinstance(self.model, LayeredModel)
        stages: dict[str, tuple[Callable[[], Weights], str]] = {}
        if not (is_layered and model.affinity == "distance"):
            stages[self.kind.stage] = self._boundary, key
        if not is_layered or model.cued:
            stages[self.guided.guidance_name] = self._guidance, key
        if self.kind is DeepBoundaryNetwork:
            stages["seating"] = self._seating, key
        if is_layered and model.cued:
            stages["depth"] = self._depth, data_key
        if is_layered:
            settings = values_of(model) | {"weights": None, "backbone": None}
            stages[KINDS[model.affinity].file] = self._layered, digest(key, settings)
        return stages

    def pending(self) -> list[str]:
        stages = self.stages.items()
        return [name for name, (_, key) in stages if stored_key(self.path(name)) != key]

    def path(self, stage: str) -> Path:
        return weights_path(stage, self.weights)

    def run(self, stage: str) -> None:
        work, key = self.stages[stage]
        save_tensors(self.path(stage), work(), key)

    def _first(self, kind: Any, stage: str) -> Any:
        """A stage before it is trained."""
        torch.manual_seed(self.seed)
        if self.course.continues:
            return deepcopy(load_stage(kind, stage, self.start, CPU))
        return kind().requires_grad_(False)

    @property
    def _trained(self) -> Stages:
        """The stages so far, and the shipped ones for the rest."""
        return replace(
            self.guided, weights=str(self.weights) if files_named(self.weights) else None
        )

    @cached_property
    def _photographs(self) -> list[Example]:
        return photographs_of(self.samples, self.course)

    @cached_property
    def _examples(self) -> list[Example]:
        stimuli = self.kind is not BoundaryNetwork
        return self._photographs + synthetic_examples(self._photographs, self.course, stimuli)

    def _network(self, name: str, steps: int, examples: Sequence[Example]) -> Weights:
        start = self._first(self.kind, self.kind.stage).state_dict()
        plan = Plan(self.kind, steps, self.guided.folders, self.device, self.seed, start)
        return train_network(plan, examples, weights_path(name, self.cache), self.course)

    def _boundary(self) -> Weights:
        return self._network(self.kind.stage, STEPS, self._examples)

    def _unseen(self, examples: Sequence[Example]) -> list[Seen]:
        """Each example with cues that are as unsure as in real use.

        They come from a network that was trained on the other fold alone. A network that is not
        trained here may know the photographs, so it is shown them in disguise.
        """
        if self.trains_network:
            networks = [self._fold_network(fold) for fold in range(FOLDS)]
        else:
            networks = [
                load_stage(self.kind, self.kind.stage, self._trained.weights, self.device)
            ] * FOLDS
        seen = []
        for example in examples:
            image, network = example.image / 255, networks[example.fold]
            shown = image if self.trains_network else _disguised(image)
            with full_precision():
                (cues,) = extract_cues(
                    [shown.to(self.device)], network, self.guided.folders, self.guided.mirrored
                )
            cues = cues if self.trains_network else _transposed(cues)
            seen.append(Seen(photograph_of(image), cues, example.humans.numpy()))
        return seen

    def _fold_network(self, fold: int) -> BoundaryNetwork:
        others = [example for example in self._examples if example.fold != fold]
        self._network(f"fold{fold}", FOLD_STEPS, others)
        return load_module(self.kind, weights_path(f"fold{fold}", self.cache), self.device)

    @cached_property
    def _scenes(self) -> list[tuple[Seen, Scene]]:
        """The photographs as the layered model sees them, before any guidance."""
        if self.model.affinity == "distance":
            seen = [
                Seen(photograph_of(x.image / 255), None, x.humans.numpy())
                for x in self._photographs
            ]
        else:
            seen = self._unseen(self._photographs)
        scenes = self.course.each(partial(_scene, self.model), seen, "layered/superpixels")
        return list(zip(seen, scenes, strict=True))

    @cached_property
    def _cases(self) -> list[Case]:
        """Without a backbone, guidance begins from the layered model's sites."""
        if self.kind is BoundaryNetwork:
            return [Case(scene.sites, scene.graph, seen.humans) for seen, scene in self._scenes]
        examples = [*self._photographs, *map(_mirrored, self._photographs)]
        for kind, share in SYNTHETIC_SHARES.items():
            alike = [example for example in self._examples if example.kind == kind]
            count = min(len(alike), int(share * len(self._photographs)))
            examples += [alike[int(place)] for place in np.linspace(0, len(alike) - 1, count)]
        return self.course.each(case_of, self._unseen(examples), "guided/basins")

    def _guidance(self) -> Weights:
        cases, learned = self._cases, self._first(LearnedGuidance, self.guided.guidance_name)
        with full_precision():
            train_guidance(learned, cases, self.course)
        return learned.state_dict()

    def _seating(self) -> Weights:
        cases, seating = self._cases, self._first(Seating, "seating")
        with full_precision():
            train_seating(seating, cases, self._trained.guidance(), self.course)
        return seating.state_dict()

    def _depth(self) -> Weights:
        ownership = self._first(Ownership, "depth")
        with full_precision():
            train_depth(ownership, self._photographs, self.course)
        return ownership.state_dict()

    def _layered(self) -> Weights:
        """These few parameters are always fitted afresh."""
        work = partial(_layered_example, self.model, self._trained)
        examples = self.course.each(work, self._scenes, "layered/guidance")
        torch.manual_seed(self.seed)
        with full_precision():
            afresh = replace(self.course, continues=False)
            return layered.train_layered(self.model, examples, afresh).state_dict()


def _mirrored(example: Example) -> Example:
    height, width = (round(side * MIRRORED_SCALE) for side in example.image.shape[1:])
    image = resize(example.image.float(), (height, width)).round().byte()
    humans = subsample(example.humans, (height, width))
    return example._replace(image=image.flip(2), humans=humans.flip(2))


def _disguised(image: Tensor) -> Tensor:
    """A (3, H, W) image transposed, with red and blue exchanged."""
    return image.mT.flip(0).contiguous()


def _transposed(cues: Cues) -> Cues:
    return replace(cues.map(lambda maps: maps.mT.contiguous()), cell=(cues.cell[1], cues.cell[0]))


def _scene(model: LayeredModel, seen: Seen, random: np.random.Generator) -> Scene:
    return describe(model, seen.picture, seen.cues, 0, CPU)


def _layered_example(
    model: LayeredModel,
    stages: Stages,
    item: tuple[Seen, Scene],
    random: np.random.Generator,
) -> layered.Example:
    seen, scene = item
    if model.cued:
        scene = with_guidance(model, scene, seen.picture, seen.cues, stages, seed=0)
    return layered.Example.of(scene, seen.humans)
