"""The layered models' order in depth, on overlapping shapes and on real figures."""

from itertools import islice
from pathlib import Path

import numpy as np
from tqdm import tqdm

from segprob.evaluation.depth import figure_and_ground, share_in_front, touching_in_order
from segprob.io.datasets import list_samples
from segprob.plotting.figures import gallery
from segprob.reproduction.workbench import Workbench
from segprob.stimuli.shapes import overlapping_shapes, painted

MODELS = ("layered", "layered_guided")
SIZE, NOISE, SCENES, SHOWN = (160, 200), 0.03, 60, 4
# Training draws its shapes from small seeds.
SHAPES_SEED = 10**6
FIGURE_CLASS = 1


def shapes(bench: Workbench) -> None:
    """The poster's occlusion figure, and the share of touching pairs that are ordered rightly."""
    random, rows = np.random.default_rng(SHAPES_SEED + bench.options.seed), []
    right: dict[str, list[float]] = {"layered": [], "layered_all": []}
    clean: list[float] = []
    for _ in islice(bench.samples, SCENES):
        depths = overlapping_shapes(SIZE, int(random.integers(3, 6)), random)
        image = painted(depths, NOISE, random)
        row = [("image", image), ("true order", _nearness(depths))]
        for model, shares in right.items():
            result = bench.segment(image, model)
            shares += touching_in_order(result, depths)
            row.append((model, _nearness(result.labels)))
        rows.append(row)
        flat = painted(depths, 0, np.random.default_rng(len(rows)))
        clean += touching_in_order(bench.segment(flat, "layered"), depths)
    each = right | {"layered_without_noise": clean}
    statistics = {f"touching_shapes_in_order_by_{m}": np.mean(x) for m, x in each.items() if x}
    title = "Occlusion: the nearer a layer, the brighter"
    bench.add_figure("occlusion", title, gallery(rows[:SHOWN]), **statistics)


def _nearness(depths: np.ndarray) -> np.ndarray:
    order = np.unique(depths, return_inverse=True)[1]
    return 1 - order / max(1, int(order.max()))


def figures(bench: Workbench) -> None:
    """How often an object's rim is put in front of its surroundings."""
    if not bench.options.figures:
        return
    samples, rows = list_samples(Path(bench.options.figures), None), []
    for model in MODELS:
        scores = []
        for sample in tqdm(samples, f"figures, {model}", disable=None):
            result = bench.segment(sample.image, model)
            figure = sample.annotations(result.size).labels[0] == FIGURE_CLASS
            scores.append(share_in_front(result, *figure_and_ground(figure)))
        rows.append([model, *(np.mean([x[name] for x in scores]) for name in scores[0])])
    bench.add_table(f"Figure and ground, on {len(samples)} images", ["model", *scores[0]], rows)
