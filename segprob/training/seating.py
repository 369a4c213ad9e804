"""Learning the seating by maximum likelihood, on each annotator's partition of the regions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from segprob.errors import MAX_SEGMENTS
from segprob.guided.seating import Seating, choices_for
from segprob.guided.splits import Splits
from segprob.training.course import Course

STEPS, IMAGES_PER_STEP = 3000, 6
LEARNING_RATE, WEIGHT_DECAY = 2e-2, 0.05
# A choice counts by this power of its side's area, since a large side decides many pixels.
AREA_POWER = 0.5


class Lesson(NamedTuple):
    """One image's choices, of all its annotators.

    inputs: (T, SPLIT_INPUTS). weight: (C,) of each choice. For each of their n options:
    options: (n, OPTION_INPUTS). split, choice: (n,) whose it is. taken: (n,).
    """

    inputs: Tensor
    weight: Tensor
    options: Tensor
    split: Tensor
    choice: Tensor
    taken: Tensor

    @classmethod
    def of(cls, splits: Splits, partitions: np.ndarray) -> "Lesson":
        """partitions: (A, S) labels from 0."""
        each = [choices_for(splits, labels.clip(max=MAX_SEGMENTS - 1)) for labels in partitions]
        weight = splits.side_area**AREA_POWER / len(each)
        arrays = (
            splits.inputs,
            np.concatenate([weight * one.possible for one in each], dtype=np.float32),
            np.concatenate([one.options for one in each]),
            np.concatenate([one.split for one in each]),
            np.concatenate([one.split + n * len(weight) for n, one in enumerate(each)]),
            np.concatenate([one.taken for one in each]),
        )
        return cls(*map(torch.from_numpy, arrays))

    def log_probabilities(self, seating: Seating) -> Tensor:
        """(C,) of each choice."""
        scores = seating(seating.context(self.inputs).index_select(0, self.split), self.options)
        total = torch.ones_like(self.weight).index_add(0, self.choice, scores.clamp_max(60).exp())
        taken = torch.zeros_like(self.weight).index_add(0, self.choice, scores * self.taken)
        return taken - total.log()


def fit_seating(seating: Seating, lessons: Sequence[Lesson], course: Course) -> float:
    """Train the network, and return the last running mean of its weighted loss."""
    random, steps, running = np.random.default_rng(0), course.steps(STEPS, least=20), 0.0
    if not course.continues:
        inputs = torch.cat([lesson.inputs for lesson in lessons])
        seating.centre.copy_(inputs.mean(0))
        seating.spread.copy_(inputs.std(0) + 1e-6)
    seating.requires_grad_()
    optimiser = torch.optim.AdamW(seating.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    with torch.enable_grad():
        for step in range(steps):
            optimiser.param_groups[0]["lr"] = course.rate(LEARNING_RATE) * (1 - step / steps)
            batch = [lessons[n] for n in random.integers(len(lessons), size=IMAGES_PER_STEP)]
            losses = [-(lesson.log_probabilities(seating) @ lesson.weight) for lesson in batch]
            loss = torch.stack(losses).mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            running += (loss.item() - running) / min(step + 1, 100)
    seating.requires_grad_(False)
    return running
