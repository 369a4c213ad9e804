"""The table and figures of Ghosh and Sudderth's poster."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from segprob.evaluation.boundaries import Matches
from segprob.evaluation.scores import Truth
from segprob.experiments.options import Data
from segprob.io.datasets import find_root
from segprob.io.labels import Annotations
from segprob.io.settings import Reading
from segprob.layered.fit import build_posterior, explore
from segprob.layered.learned import learned_for
from segprob.layered.scene import scene_of
from segprob.layered.trees import largest_first
from segprob.pipeline import read_job
from segprob.plotting.figures import gallery, panels
from segprob.plotting.pictures import paint
from segprob.registry import build_model
from segprob.reproduction.workbench import Workbench, correlation
from segprob.runtime import full_precision
from segprob.training.pairs import majority_labels

# PRI and covering on BSDS300's test set, as published.
PUBLISHED = {
    "ncut": (0.73, 0.40),
    "meanshift": (0.77, 0.48),
    "felzenszwalb": (0.77, 0.53),
    "gpb": (0.80, 0.58),
    "layered_heur": (0.60, 0.45),
    "layered_dist": (0.69, 0.50),
    "layered": (0.76, 0.54),
}
PRIORS = ("layered_heur", "layered_dist", "layered")
WITHOUT_SEARCH: dict[str, dict[str, Any]] = {
    "no_search": {"proposals": 0},
    "linkage": {"linkage": 0.6},
}
RANKS = (4, 8, 16, 32, 64)
FEW_IMAGES = 20


def table(bench: Workbench) -> None:
    data, rows = bench.options.data, []

    def add(name: str, summary: dict, published: tuple = (None, None)) -> None:
        protocol = "auto" if summary["auto"]["pri"] is not None else "ods"
        ours = (s[protocol][m] for s in (summary, summary["regions"]) for m in ("pri", "covering"))
        rows.append([name, protocol, *published, *ours])

    for name, published in PUBLISHED.items():
        if name != "gpb" or (find_root(Path(str(data.root))) / "ucm2").is_dir():
            add(name, bench.benchmark(name), published)
    for name, changes in WITHOUT_SEARCH.items():
        add(
            f"layered, {name.replace('_', ' ')}",
            bench.benchmark(f"layered_{name}", "layered", **changes),
        )
    add("one_segment", bench.benchmark("one_segment"))
    if bench.options.labelme:
        labelme = Data(root=bench.options.labelme, split=None, limit=data.limit)
        add(
            "layered on LabelMe",
            bench.benchmark("layered_labelme", "layered", labelme),
            (0.73, 0.55),
        )
    header = [
        "model",
        "protocol",
        "published PRI",
        "published covering",
        "PRI",
        "covering",
        "regions PRI",
        "regions covering",
    ]
    bench.add_table("The poster's table", header, rows)


def prior_figures(bench: Workbench) -> None:
    """Samples from each prior, its probability of human partitions, and score against quality."""
    device, random = torch.device(bench.run.device), np.random.default_rng(bench.options.seed)
    model, samples, candidates = build_model("layered"), [], []
    log_priors: list[np.ndarray] = []
    for index, sample in enumerate(tqdm(bench.samples, "priors", disable=None)):
        job, humans = read_job(model, sample.image, Reading()), bench.humans(sample)
        if job.picture.size != job.size:
            continue
        with full_precision():
            # All three priors are put on the same superpixels, so their probabilities compare.
            scene = scene_of(model, job.picture.to(device), bench.options.seed)
            partitions = [largest_first(row) for row in majority_labels(scene.sites, humans)]
            row = []
            for name in PRIORS:
                seen = replace(scene, contour=None) if name == "layered_dist" else scene
                posterior, affinity = build_posterior(
                    seen, learned_for(build_model(name)), model.rank, device
                )
                orders = [
                    posterior.score([p.max() - p if back else p for p in partitions])
                    for back in (0, 1)
                ]
                row.append(np.max([[s.log_prior for s in order] for order in orders], axis=0))
                if not log_priors:
                    drawn = (
                        paint(largest_first(z)[scene.sites])
                        for z in posterior.prior.sample(4, random)
                    )
                    samples.append(
                        [("image", job.preview), *((name, picture) for picture in drawn)]
                    )
            log_priors.append(np.array(row))
            if index < FEW_IMAGES:
                ranked, truth = (
                    explore(model, scene, posterior, affinity, 0),
                    Truth(Annotations(list(humans))),
                )
                scored = [
                    (p.score - ranked[0].score, truth.score(p.labels[scene.sites], Matches()).pri)
                    for p in ranked[::3]
                ]
                candidates.append(np.array(scored).T)
    if log_priors:
        bench.add_figure("prior_samples", "Partitions sampled from each prior", gallery(samples))
        _human_probability(bench, np.concatenate(log_priors, axis=1))
    if candidates:
        _score_against_rand(bench, candidates)


def _human_probability(bench: Workbench, log_priors: np.ndarray) -> None:
    figure, cells = panels(2)
    for axes, name, values in zip(cells, PRIORS[1:], log_priors[1:], strict=True):
        axes.scatter(log_priors[0], values, s=8, alpha=0.6)
        axes.axline((0, 0), slope=1, color="grey")
        axes.set(xlabel="log p under layered_heur", ylabel=f"log p under {name}")
    wins = {
        f"share_where_{n}_beats_heuristic": np.mean(v > log_priors[0])
        for n, v in zip(PRIORS[1:], log_priors[1:], strict=True)
    }
    bench.add_figure(
        "human_probability", "Prior probability of human segmentations", figure, **wins
    )


def _score_against_rand(bench: Workbench, candidates: list[np.ndarray]) -> None:
    figure, cells = panels(min(3, len(candidates)))
    for axes, (score, rand) in zip(cells, candidates, strict=False):
        axes.scatter(score, rand, s=10)
        axes.set(xlabel="log posterior, from the best", ylabel="PRI")
    mean = np.nanmean([correlation(*pair) for pair in candidates])
    bench.add_figure("score_and_rand", "Partitions met in search", figure, mean_correlation=mean)


def modes(bench: Workbench) -> None:
    rows = []
    for sample in bench.samples[:3]:
        result = bench.segment(sample.image, "layered", chains=3)
        found = (result, *result.alternatives[:3])
        rows.append(
            [
                (f"score {r.report['score'] - result.report['score']:.1f}", r.overlay())
                for r in found
            ]
        )
    bench.add_figure("modes", "Modes of the posterior, most probable on the left", gallery(rows, 3))


def ranks(bench: Workbench) -> None:
    data = replace(bench.options.data, limit=min(len(bench.samples), FEW_IMAGES))
    summaries = [
        bench.benchmark(f"layered_rank{rank}", "layered", data, rank=rank) for rank in RANKS
    ]
    figure, (quality, time) = panels(2)
    for measure in ("pri", "covering"):
        quality.plot(
            RANKS, [summary["auto"][measure] for summary in summaries], "o-", label=measure
        )
    quality.legend()
    time.plot(RANKS, [summary["seconds"] for summary in summaries], "o-")
    for axes, label in ((quality, "score"), (time, "seconds an image")):
        axes.set_xscale("log", base=2)
        axes.set(xlabel="rank", ylabel=label, xticks=RANKS, xticklabels=RANKS)
    statistics = {
        f"covering_at_rank_{r}": s["auto"]["covering"]
        for r, s in zip(RANKS, summaries, strict=True)
    }
    bench.add_figure(
        "rank", f"Quality and time against rank, on {data.limit} images", figure, **statistics
    )
