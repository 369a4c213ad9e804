"""The guided model's results, what each of its parts buys, and its calibration."""

from dataclasses import replace
from typing import Literal

import numpy as np

from segprob.checkpoints import load_module, weights_path
from segprob.evaluation.scores import MEASURES
from segprob.features.cues import extract_cues
from segprob.features.hierarchy import mean_strength
from segprob.features.network import BoundaryNetwork
from segprob.guided.fit import DETAILS, at_detail, deep_cues, learned_guidance
from segprob.guided.regions import MOST_REGIONS, find_regions
from segprob.models.base import Model, settings
from segprob.reproduction.workbench import Workbench, panels
from segprob.segmentation import Segmentation
from segprob.types import Picture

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
            network = load_module(
                BoundaryNetwork, weights_path("boundary", None), picture.pixels.device
            )
            cues = extract_cues([picture.photograph()], network)[0]
        else:
            cues = deep_cues([picture], None, None)[0]
        judge = learned_guidance(None).judge if self.stage == "merges" else mean_strength
        regions, cuts = find_regions(picture, cues, judge, MOST_REGIONS), {}
        for detail in DETAILS:
            labels = at_detail(regions.hierarchy, detail)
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
        title: bench.benchmark(f"ablation_{stage}", Ablation(stage=stage))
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
