"""The table and figures of Ghosh and Sudderth's poster."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from segprob.evaluation.boundaries import Matches
from segprob.experiments.options import Data
from segprob.io.datasets import find_root
from segprob.layered.fit import build_appearance, build_prior, explore
from segprob.layered.learned import learned_for
from segprob.layered.posterior import Posterior
from segprob.layered.scene import scene_of
from segprob.layered.trees import largest_first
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
    "layered_all": (0.76, 0.54),
}
PRIORS = ("layered_heur", "layered_dist", "layered_all")
RANKS = (4, 8, 16, 32, 64)
FEW_IMAGES, EVERY_NTH_MET = 20, 2


class _Met(NamedTuple):
    """(n,) each, for partitions that one search scored."""

    log_prior: np.ndarray
    layers: np.ndarray
    rand: np.ndarray


def table(bench: Workbench) -> None:
    data, rows = bench.options.data, []

    def add(name: str, summary: dict, published: tuple = (None, None)) -> None:
        protocol = "auto" if summary["auto"]["pri"] is not None else "ods"
        ours = (s[protocol][m] for s in (summary, summary["regions"]) for m in ("pri", "covering"))
        rows.append([name, protocol, *published, *ours])

    for name, published in PUBLISHED.items():
        if name != "gpb" or (find_root(Path(str(data.root))) / "ucm2").is_dir():
            add(name, bench.benchmark(name), published)
    for name in ("layered", "one_segment"):
        add(name, bench.benchmark(name))
    if bench.options.labelme:
        labelme = Data(root=bench.options.labelme, split=None, limit=data.limit)
        add(
            "layered_all on LabelMe",
            bench.benchmark("layered_labelme", "layered_all", labelme),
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
    """Samples from each prior, its probability of human partitions, and that against quality.

    The three priors share their superpixels and their rank, so their probabilities compare.
    """
    models, seed = [build_model(name) for name in PRIORS], bench.options.seed
    random, log_priors, searches = np.random.default_rng(seed), [], []
    samples: list[list[tuple[str, np.ndarray]]] = []
    for picture, truth in bench.pictures(models[-1], "priors"):
        assert truth.humans is not None
        with full_precision():
            scene = scene_of(models[-1], picture, seed)
            built = [build_prior(m, scene, learned_for(m), picture.pixels.device) for m in models]
            appearance = build_appearance(scene, learned_for(models[-1]))
        posteriors = [Posterior(prior, appearance) for prior, _ in built]
        partitions = [largest_first(row) for row in majority_labels(scene.sites, truth.humans)]
        log_priors.append([[each.score(z).log_prior for z in partitions] for each in posteriors])
        met = explore(models[-1], scene, posteriors[-1], built[-1][1], seed)[::EVERY_NTH_MET]
        rand = [truth.score(each.labels[scene.sites], Matches()).pri for each in met]
        searches.append(
            _Met(*np.array([[x.log_prior for x in met], [len(x.layers) for x in met], rand]))
        )
        if not samples:
            image = picture.photograph().permute(1, 2, 0).cpu().numpy()
            for name, (prior, _) in zip(PRIORS, built, strict=True):
                drawn = (paint(largest_first(z)[scene.sites]) for z in prior.sample(4, random))
                samples.append([("image", image), *((name, each) for each in drawn)])
    bench.add_figure("prior_samples", "Partitions sampled from each prior", gallery(samples))
    _human_probability(bench, np.concatenate(log_priors, axis=1))
    _prior_against_rand(bench, searches)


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


def _prior_against_rand(bench: Workbench, searches: list[_Met]) -> None:
    """Each further layer lowers the prior, so partitions of equally many are also compared."""
    figure, cells = panels(min(3, len(searches)))
    for axes, met in zip(cells, searches, strict=False):
        dots = axes.scatter(met.log_prior, met.rand, s=14, c=met.layers)
        axes.set(xlabel="log prior", ylabel="PRI")
        figure.colorbar(dots, label="layers")

    def centred(values: np.ndarray, layers: np.ndarray) -> np.ndarray:
        alike = layers[:, None] == layers
        return values - alike @ values / alike.sum(axis=1)

    overall = [correlation(met.log_prior, met.rand) for met in searches]
    within = [correlation(*(centred(x, m.layers) for x in (m.log_prior, m.rand))) for m in searches]
    bench.add_figure(
        "prior_and_rand",
        "Partitions met in search",
        figure,
        mean_correlation=np.nanmean(overall),
        mean_correlation_at_equal_layers=np.nanmean(within),
    )


def modes(bench: Workbench) -> None:
    rows = []
    for sample in bench.samples[:3]:
        result = bench.segment(sample.image, "layered_all", chains=3)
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
        bench.benchmark(f"layered_rank{rank}", "layered_all", data, rank=rank) for rank in RANKS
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
