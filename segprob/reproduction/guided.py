"""The guided model's results, what each of its parts buys, and its calibration."""

from dataclasses import replace
from typing import Literal

import numpy as np

from segprob.api import evaluate
from segprob.contours.cues import deep_cues, plain_cues
from segprob.core.model import Model
from segprob.core.picture import Picture
from segprob.core.segmentation import Segmentation
from segprob.evaluation.scores import MEASURES
from segprob.guided.fit import DETAILS
from segprob.guided.posterior import cut, height_at
from segprob.guided.regions import MOST_REGIONS, find_regions, learned_guidance
from segprob.plotting.figures import gallery, panels
from segprob.regions.hierarchy import mean_strength
from segprob.reproduction.workbench import Workbench
from segprob.schema import settings
from segprob.stimuli.layouts import texture_mosaic
from segprob.training.views import read_example, textures_in

MOSAICS = 20
MOSAIC_CELLS = 5
Stage = Literal["small", "deep", "merges"]
STAGES: dict[Stage, str] = {
    "small": "Boundary network without a backbone, mean-strength merging",
    "deep": "+ DINOv2 tokens",
    "merges": "+ learned merging",
}


@settings
class Ablation(Model):
    """The guided model stopped early: plain cuts of a hierarchy."""

    stage: Stage

    def __call__(self, picture: Picture, seed: int) -> Segmentation:
        if self.stage == "small":
            cues = plain_cues(picture, None)
        else:
            cues = deep_cues([picture], None, None)[0]
        judge = learned_guidance(None).judge if self.stage == "merges" else mean_strength
        regions, cuts = find_regions(picture, cues, judge, MOST_REGIONS), {}
        for detail in DETAILS:
            labels = cut(regions.hierarchy, height_at(detail))
            certain = np.eye(labels.max() + 1, dtype=np.float32)[labels].T
            cuts[detail] = Segmentation(
                picture.size, certain, regions.sites, report={"scale": detail}
            )
        return replace(cuts.pop(0.5), alternatives=tuple(cuts.values()))


def tables(bench: Workbench) -> None:
    summaries = {
        name: bench.benchmark(name) for name in ("guided", "layered_guided", "layered", "student")
    }
    rows = [
        ["guided", protocol, *summaries["guided"][protocol].values()]
        for protocol in ("auto", "ods", "ois")
    ]
    rows.append(["layered_guided", "auto", *summaries["layered_guided"]["auto"].values()])
    if all(len(bench.humans(sample)) > 1 for sample in bench.samples):
        rows.append(["human", "leave one out", *bench.benchmark("human")["auto"].values()])
    bench.add_table("The guided models", ["model", "protocol", *MEASURES], rows)

    steps = {
        title: bench.benchmark(f"ablation_{stage}", f"ablation/{stage}")
        for stage, title in STAGES.items()
    }
    steps["+ mixture and pair calibration (guided)"] = summaries["guided"]
    rows = [[title, *s["ods"].values(), s["uncertainty"]["brier"]] for title, s in steps.items()]
    bench.add_table(
        "Ablation (ODS; Brier at the default detail)", ["parts", *MEASURES, "Brier"], rows
    )

    keys = ("brier", "human_brier", "calibration_error", "entropy_correlation")
    rows = [
        [name, *(summary["uncertainty"][key] for key in keys)]
        for name, summary in summaries.items()
    ]
    bench.add_table("Uncertainty", ["model", *(key.replace("_", " ") for key in keys)], rows)
    figure, (axes,) = panels(1)
    axes.axline((0, 0), slope=1, color="lightgrey")
    for name, summary in summaries.items():
        curve = {key: np.array(x) for key, x in summary["uncertainty"]["reliability"].items()}
        axes.plot(
            *(curve[key][curve["pairs"] > 0] for key in ("predicted", "observed")),
            "o-",
            label=name,
            markersize=4,
        )
    axes.set(xlabel="same_segment", ylabel="share of annotators who join the pair")
    axes.legend()
    bench.add_figure("reliability", "Reliability", figure)


def mosaics(bench: Workbench) -> None:
    """Grey mosaics of five textures cut from the data set, levelled in mean and contrast."""
    patches = [
        p.mean(2, keepdims=True) for s in bench.samples for p in textures_in(*read_example(s))
    ]
    if len(patches) < MOSAIC_CELLS:
        return
    random, scores, shown = np.random.default_rng(bench.options.seed), [], []
    for _ in range(MOSAICS):
        chosen = (patches[n] for n in random.choice(len(patches), MOSAIC_CELLS, replace=False))
        image, labels = texture_mosaic(
            [(p - p.mean()) / p.std() for p in chosen], (512, 512), random
        )
        result = bench.segment(image, "guided", n_segments=MOSAIC_CELLS)
        scores.append(evaluate(result, labels).ari)
        shown.append((f"aRI {scores[-1]:.2f}", result.overlay()))
    figure, title = gallery([shown[:4], shown[4:8]]), f"{MOSAICS} texture mosaics, given K"
    bench.add_figure("mosaics", title, figure, mean_ari=np.mean(scores), least_ari=min(scores))
