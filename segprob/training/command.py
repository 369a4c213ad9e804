"""``segprob train``: checking what is asked, running the stages, and logging their progress."""

import time
from typing import Any

from segprob.errors import InputError
from segprob.experiments.benchmark import samples_of
from segprob.experiments.board import Board
from segprob.experiments.options import TrainOptions
from segprob.experiments.run import TRAINING_LOG, Run
from segprob.guided.model import GuidedModel
from segprob.layered.model import LayeredModel
from segprob.training.course import Course
from segprob.training.examples import FOLDS
from segprob.training.recipes import Recipe

SHIPPED = "shipped"
# Trained weights go on for a full course's steps only when they have this many images.
IMAGES_OF_A_FULL_COURSE = 400


def train(model: Any, options: TrainOptions, run: Run) -> str:
    """Train ``model``, going on from whatever ``run.out`` holds, and say what was done."""
    if not isinstance(model, GuidedModel | LayeredModel):
        raise InputError("only guided and the layered models have weights; choose one as model=")
    samples = samples_of(options.data)
    if bare := [sample.image for sample in samples if not sample.truths]:
        raise InputError(f"{bare[0]}: no ground truth of this name; add it or remove the image")
    if len(samples) < FOLDS:
        raise InputError(f"training needs at least {FOLDS} images; check data.root and data.limit")
    continues = options.start is not None
    effort = options.effort * (min(1, len(samples) / IMAGES_OF_A_FULL_COURSE) if continues else 1)

    def note(text: str) -> None:
        with (run.out / TRAINING_LOG).open("a", encoding="utf-8") as file:
            print(time.strftime("%Y-%m-%d %H:%M:%S"), text, file=file)

    with Board(run.out / "tensorboard") as board:

        def log(name: str, value: float, step: int) -> None:
            board.log_scalar(name, value, step)
            note(f"{name} {value:.4g} at step {step}")

        start = None if options.start == SHIPPED else options.start
        recipe = Recipe(model, samples, Course(effort, continues, log), start, options.stages, run)
        stages = recipe.pending()
        in_the_way = [path for path in map(recipe.path, stages) if path.exists()]
        if in_the_way and not options.overwrite:
            raise InputError(
                f"{in_the_way[0]} was trained with other data, effort or seed, or other model "
                "settings, device or versions; choose another out=, or pass overwrite=true"
            )
        for number, stage in enumerate(stages, start=1):
            note(f"stage {number} of {len(stages)}: {stage}")
            recipe.run(stage)
            run.changed = True
            note(f"wrote {recipe.path(stage)}")
    done = f"Trained {', '.join(stages)}" if stages else "These weights were trained already"
    return f"{done}. Use them with model.weights={recipe.weights}"
