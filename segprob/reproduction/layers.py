"""What the search, and each addition to the poster's model, does for the layered models."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from segprob.evaluation.boundaries import Matches
from segprob.evaluation.pooling import pooled
from segprob.layered.fit import build_appearance, build_prior, explore
from segprob.layered.learned import learned_for
from segprob.layered.likelihood import Terms
from segprob.layered.posterior import Posterior
from segprob.layered.scene import Scene, scene_of
from segprob.registry import build_model
from segprob.reproduction.workbench import Workbench
from segprob.runtime import full_precision

SEARCHING = ("layered_all", "layered", "layered_guided")
LINKAGE = 0.55


def table(bench: Workbench) -> None:
    """The variants of a model share each image's scene and prior."""
    scores: dict[tuple[str, str], list[np.ndarray]] = {}
    for name in SEARCHING:
        model = build_model(name)
        for picture, truth in bench.pictures(model, name):
            with full_precision():
                scene = scene_of(model, picture, bench.options.seed)
                answers = list(_answers(model, scene, picture.pixels.device, bench.options.seed))
            for variant, labels in answers:
                score = truth.score(labels[scene.sites], Matches())
                scores.setdefault((name, variant), []).append(score.to_array())
    means = {row: pooled(np.stack(each)) for row, each in scores.items()}
    rows = [[*row, float(mean.pri), float(mean.covering)] for row, mean in means.items()]
    bench.add_table("The search and the additions", ["model", "variant", "PRI", "covering"], rows)


def _answers(
    model: Any, scene: Scene, device: torch.device, seed: int
) -> Iterator[tuple[str, np.ndarray]]:
    """Each variant's name, and its (S,) answer."""
    learned = learned_for(model)
    prior, affinity = build_prior(model, scene, learned, device)
    appearance = build_appearance(scene, learned)
    weights = appearance.weights
    variants: dict[str, tuple[Terms, dict[str, Any]]] = {"no search": (weights, {"proposals": 0})}
    if model.affinity == "all":
        tempering = float(learned_for(build_model("layered_all")).weights[0])
        variants |= {
            "the poster's likelihood alone": (Terms(tempering, 0, 0, 0, 0, 0), {}),
            "without embedding": (weights._replace(embedding=0), {}),
            "without contour and length": (weights._replace(contour=0, brevity=0), {}),
            "without kinship": (weights._replace(kinship=0), {}),
            "without wholeness": (weights._replace(wholeness=0), {}),
            "average linkage of guidance": (weights, {"linkage": LINKAGE}),
        }
    for variant, (own, changes) in variants.items():
        posterior = Posterior(prior, replace(appearance, weights=own))
        best, *_ = explore(replace(model, **changes), scene, posterior, affinity, seed)
        yield variant, best.labels
