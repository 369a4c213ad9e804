"""Table 1 and Figures 1 and 2 of Vacher, Mamassian and Coen-Cagli."""

from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.optimize import linear_sum_assignment
from tqdm import tqdm

from segprob.api import evaluate
from segprob.evaluation.pooling import at_best_per_image, pooled, stack_scales
from segprob.evaluation.scores import MEASURES, Scores, Truth
from segprob.mixture.sample import sample_image
from segprob.mixture.settings import AUTOMATIC_COUNTS
from segprob.numerics.thinning import label_boundaries
from segprob.plotting.figures import gallery
from segprob.plotting.pictures import paint
from segprob.reproduction.workbench import Workbench

# aRI, RI, F_b and F_op as published, on BSDS500 with the best K for each image and score.
PUBLISHED = {
    "student": (0.461, 0.796, 0.674, 0.209),
    "student_noprior": (0.414, 0.780, 0.639, 0.172),
    "gaussian": (0.246, 0.669, 0.475, 0.168),
    "gaussian_noprior": (0.171, 0.587, 0.382, 0.145),
}
CONVERGED = {"tolerance": 1e-4, "max_iterations": 300}
# Beside the defaults: all four with one floor, and all four with none of our additions.
VARIANTS: dict[str, dict[str, Any]] = {
    "like for like": CONVERGED | {"floor": 0.05, "warmup": 200},
    "as described": CONVERGED | {"floor": 1e-6, "warmup": 0, "local_start": False},
}
# Deviations in pixels of the blurs that take the speckle out of τ.
BLURS = (0, 1, 2)
# The maps' certainty, and the paper's σ for them.
UNCERTAINTY = {"low": (12.0, 5.25), "high": (1.2, 10.25)}


def table_1(bench: Workbench) -> None:
    """Every K is asked for by name, so that each is fitted in full."""
    best, automatic = [], []
    for name, published in PUBLISHED.items():
        summary = bench.benchmark(name, n_segments=AUTOMATIC_COUNTS)
        best.append([name, "published", *published, None, None])
        for view, scores in (("labels", summary), ("regions", summary["regions"])):
            means = summary["ois_mean_of_images"].values() if view == "labels" else (None, None)
            best.append(
                [name, view, *(scores["ois"][m] for m in ("ari", "pri", "fb", "fop")), *means]
            )
            for protocol in ("auto", "ods"):
                automatic.append([name, view, protocol, *(scores[protocol][m] for m in MEASURES)])
        for variant, changes in VARIANTS.items():
            folder = f"{name}_{variant.replace(' ', '_')}"
            summary = bench.benchmark(folder, name, n_segments=AUTOMATIC_COUNTS, **changes)
            ours = (summary["ois"][measure] for measure in ("ari", "pri", "fb", "fop"))
            best.append([name, variant, *ours, *summary["ois_mean_of_images"].values()])
    header = ["model", "from", "aRI", "RI", "F_b", "F_op", "mean F_b", "mean F_op"]
    bench.add_table("Table 1: the best K for each image and score (OIS)", header, best)
    title = "The model's own K (auto) and the best fixed K (ods)"
    bench.add_table(title, ["model", "from", "protocol", *MEASURES], automatic)


def speckle(bench: Workbench) -> None:
    """F_b without the prior, when τ is blurred before its labels are taken."""
    tables: dict[int, list[np.ndarray]] = {blur: [] for blur in BLURS}
    for sample in tqdm(bench.samples, "speckle", disable=None):
        result, truth = bench.segment(sample.image, "student_noprior"), Truth(sample.annotations())
        for blur, table in tables.items():
            maps = (
                gaussian_filter(x.probs, (0, blur, blur)) for x in (result, *result.alternatives)
            )
            lines = (label_boundaries(probs.argmax(axis=0)) for probs in maps)
            table.append(np.stack([Scores(*truth.match(each)).to_array() for each in lines]))
    best = {blur: pooled(at_best_per_image(stack_scales(x), "fb")) for blur, x in tables.items()}
    rows = [[blur, *map(float, (x.fb, x.fb_precision, x.fb_recall))] for blur, x in best.items()]
    bench.add_table("student_noprior's speckle (OIS)", ["blur", "F_b", "precision", "recall"], rows)


def figure_1(bench: Workbench) -> None:
    rows, statistics = [], {}
    for level, (certainty, sigma) in UNCERTAINTY.items():
        truth = sample_image(certainty=certainty, seed=bench.options.seed)
        result = bench.segment(
            truth.image, "student", n_segments=3, features="raw", sigma=sigma, tolerance=1e-5
        )
        gaps = np.linalg.norm(truth.mean[:, None] - result.parameters["mean"], axis=2)
        order = linear_sum_assignment(gaps)[1]
        probs, tau = result.probs[order], result.posterior[order]
        support = gaussian_filter(np.ones(result.size), sigma, mode="constant")
        local_mean = gaussian_filter(tau, (0, sigma, sigma), mode="constant") / support
        for name, maps in (("p", probs), ("m", local_mean)):
            statistics[f"{level}_uncertainty_error_of_{name}"] = np.abs(maps - truth.probs).mean()
        for true, found in zip(truth.dof, result.parameters["dof"][order], strict=True):
            statistics[f"{level}_uncertainty_nu_for_{true:g}"] = found
        maps = {"true p": truth.probs, "inferred p": probs, "local mean m": local_mean}
        shown = [(title, np.moveaxis(values, 0, 2).clip(0, 1)) for title, values in maps.items()]
        rows.append([(f"{level} uncertainty", truth.image.clip(0, 1)), *shown])
    bench.add_figure(
        "figure1", "Figure 1: recovery from synthetic images", gallery(rows), **statistics
    )


def figure_2(bench: Workbench) -> None:
    """The images on which ``student`` does best and worst, each model at its best K."""
    with np.load(bench.folder("student") / "counts.npz") as counts:
        ranked = counts["images"][np.argsort(-Scores.from_array(counts["scales"]).ari.max(axis=1))]
    rows = []
    for name in ranked[[0, -1]]:
        sample, row = next(sample for sample in bench.samples if sample.id == name), []
        for model in PUBLISHED:
            result = bench.segment(sample.image, model, n_segments=AUTOMATIC_COUNTS)
            scored = [(evaluate(r, sample.truths), r) for r in (result, *result.alternatives)]
            scores, best = max(scored, key=lambda pair: pair[0].ari)
            title = f"{model}\naRI {scores.ari:.2f}  F_b {scores.fb:.2f}  F_op {scores.fop:.2f}"
            row.append((title, paint(best.labels)))
        rows.append([("image", np.asarray(result.preview)), *row])
    bench.add_figure("figure2", "Figure 2: the best and the worst image", gallery(rows))
