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

from segprob.contours.cues import extract_cues
from segprob.contours.network import BoundaryNetwork
from segprob.experiments.keys import digest, environment_digest, files_named
from segprob.experiments.run import Run
from segprob.guided.regions import LearnedGuidance
from segprob.guided.seating import Seating
from segprob.guided.stages import Stages
from segprob.io.datasets import Sample
from segprob.io.weights import load_module, load_stage, save_tensors, stored_key, weights_path
from segprob.layered.learned import KINDS
from segprob.layered.model import LayeredModel
from segprob.layered.scene import guided_scene, scene_of
from segprob.numerics.resample import resize, subsample
from segprob.registry import build_model
from segprob.runtime import CPU, full_precision
from segprob.schema import values_of
from segprob.training import layered
from segprob.training.boundary import Plan, train_network
from segprob.training.course import Course
from segprob.training.examples import FOLDS, Example, make_examples, photograph_of, read_example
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
    """

    def __init__(
        self, model: Any, samples: Sequence[Sample], course: Course, start: str | None, run: Run
    ) -> None:
        self.samples, self.course, self.start = samples, course, start
        self.weights, self.device = run.out / "weights", torch.device(run.device)
        self.model, self.seed = build_model(model, weights=self.weights), run.config.get("seed", 0)
        self.guided = Stages.of(self.model)
        affinity = getattr(model, "affinity", "guided")
        self.kind = self.guided.network if affinity == "guided" else BoundaryNetwork
        files = [path for sample in samples for path in (sample.image, *sample.truths)]
        named = [start, *(self.guided.folders if affinity == "guided" else ())]
        files += [path for setting in named for path in files_named(setting)]
        given = course.effort, course.continues, self.seed, self.kind.stage
        key = digest(given, environment_digest(run.device), files=files)
        self.cache = run.out / "cache" / key
        # Each stage's work and its key, in the order in which the stages run.
        self.stages: dict[str, tuple[Callable[[], Weights], str]] = {}
        if affinity != "distance":
            self.stages[self.kind.stage] = self._boundary, key
        if affinity == "guided":
            self.stages[self.guided.guidance_name] = self._guidance, key
        if affinity == "guided" and not self.guided.large:
            self.stages["seating"] = self._seating, key
        if isinstance(model, LayeredModel):
            settings = values_of(model) | {"weights": None, "backbone": None}
            self.stages[KINDS[affinity].file] = self._layered, digest(key, settings)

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

    @cached_property
    def _examples(self) -> list[Example]:
        return make_examples(self.samples, self.course, stimuli=self.kind is not BoundaryNetwork)

    def _network(self, name: str, steps: int, examples: Sequence[Example]) -> Weights:
        start = self._first(self.kind, self.kind.stage).state_dict()
        plan = Plan(self.kind, steps, self.guided.folders, self.device, self.seed, start)
        return train_network(plan, examples, weights_path(name, self.cache), self.course)

    def _boundary(self) -> Weights:
        return self._network(self.kind.stage, STEPS, self._examples)

    def _held_out(self, examples: Sequence[Example]) -> list[Seen]:
        """Each example through the network of the other fold, which is as unsure as in real use."""
        networks = []
        for fold in range(FOLDS):
            others = [example for example in self._examples if example.fold != fold]
            self._network(f"fold{fold}", FOLD_STEPS, others)
            path = weights_path(f"fold{fold}", self.cache)
            networks.append(load_module(self.kind, path, self.device))
        seen = []
        for example in examples:
            image, network = example.image / 255, networks[example.fold]
            with full_precision():
                (cues,) = extract_cues([image.to(self.device)], network, self.guided.folders)
            seen.append(Seen(photograph_of(image), cues.to(CPU), example.humans.numpy()))
        return seen

    def _of_kind(self, kind: str) -> list[Example]:
        return [example for example in self._examples if example.kind == kind]

    @cached_property
    def _cases(self) -> list[Case]:
        photographs = self._of_kind("photograph")
        examples = [*photographs, *map(_mirrored, photographs)]
        for kind, share in SYNTHETIC_SHARES.items():
            alike = self._of_kind(kind)
            places = np.linspace(0, len(alike) - 1, min(len(alike), int(share * len(photographs))))
            examples += [alike[int(place)] for place in places]
        return self.course.each(case_of, self._held_out(examples), "guided/basins")

    def _guidance(self) -> Weights:
        cases, learned = self._cases, self._first(LearnedGuidance, self.guided.guidance_name)
        with full_precision():
            train_guidance(learned, cases, self.course)
        return learned.state_dict()

    def _seating(self) -> Weights:
        cases, seating = self._cases, self._first(Seating, "seating")
        with full_precision():
            train_seating(seating, cases, self.guided.guidance(), self.course)
        return seating.state_dict()

    def _layered(self) -> Weights:
        """These few parameters are always fitted afresh."""
        items: Sequence = self.samples
        describe = partial(_scene, self.model)
        if self.model.affinity == "guided":
            items = self._held_out(self._of_kind("photograph"))
            describe = partial(_guided_scene, self.model, self.guided.guidance())
        examples = self.course.each(describe, items, "layered/superpixels")
        torch.manual_seed(self.seed)
        with full_precision():
            afresh = replace(self.course, continues=False)
            return layered.train_layered(self.model, examples, afresh).state_dict()


def _mirrored(example: Example) -> Example:
    height, width = (round(side * MIRRORED_SCALE) for side in example.image.shape[1:])
    image = resize(example.image.float(), (height, width)).round().byte()
    humans = subsample(example.humans, (height, width))
    return example._replace(image=image.flip(2), humans=humans.flip(2))


def _scene(model: LayeredModel, sample: Sample, random: np.random.Generator) -> layered.Example:
    image, humans = read_example(sample)
    return layered.Example.of(scene_of(model, photograph_of(image), 0), humans.numpy())


def _guided_scene(
    model: LayeredModel, learned: LearnedGuidance, seen: Seen, random: np.random.Generator
) -> layered.Example:
    return layered.Example.of(guided_scene(model, seen.picture, seen.cues, learned, 0), seen.humans)
