"""The guided model's results, what each of its parts buys, and its calibration."""

from dataclasses import replace
from typing import Literal

import numpy as np

from segprob.api import evaluate
from segprob.contours.backbone import Folders
from segprob.contours.cues import cues_of
from segprob.contours.network import BoundaryNetwork, DeepBoundaryNetwork
from segprob.core.model import Model
from segprob.core.picture import Picture
from segprob.core.segmentation import Segmentation
from segprob.evaluation.posterior import MEANS
from segprob.evaluation.scores import MEASURES
from segprob.guided.fit import DETAILS
from segprob.guided.posterior import cut, height_at
from segprob.guided.regions import MOST_REGIONS, Regions, find_regions
from segprob.guided.seating import Sampler
from segprob.guided.splits import Splits
from segprob.guided.stages import Stages
from segprob.numerics.partitions import DRAWS, pivot_partitions
from segprob.plotting.figures import gallery, panels
from segprob.regions.hierarchy import mean_strength
from segprob.reproduction.workbench import Workbench
from segprob.schema import settings
from segprob.stimuli.layouts import texture_mosaic
from segprob.training.examples import boundary_target, read_example, textures_in

SAMPLES, SAMPLES_OF_GUIDED = 16, 64
# The cut of the merging's own hierarchy at a detail of 0.5.
PLAIN_HEIGHT = 0.4
MOSAICS = 20
MOSAIC_CELLS = 5
Stage = Literal["small", "deep", "merges", "pairs", "seating"]
STAGES: dict[Stage, str] = {
    "small": "Boundary network without a backbone, mean-strength merging",
    "deep": "+ DINOv2 tokens",
    "merges": "+ learned merging",
    "pairs": "+ the pair classifier, sampled by pivots",
    "seating": "+ learned seating in place of pivots",
}


@settings
class Ablation(Model):
    """The guided model stopped early. Its answers are plain cuts of the merging's hierarchy."""

    stage: Stage

    def __call__(self, picture: Picture, seed: int) -> Segmentation:
        network = BoundaryNetwork if self.stage == "small" else DeepBoundaryNetwork
        (cues,) = cues_of([picture], network, None, Folders())
        judge = mean_strength if self.stage in ("small", "deep") else Stages().guidance().judge
        regions, cuts = find_regions(picture, cues, judge, MOST_REGIONS), {}
        for detail in DETAILS:
            labels = cut(regions.hierarchy, height_at(detail, PLAIN_HEIGHT))
            certain = np.eye(labels.max() + 1, dtype=np.float32)[labels].T
            cuts[detail] = Segmentation(
                picture.size, certain, regions.sites, report={"scale": detail}
            )
        answer = replace(cuts.pop(0.5), site_draws=self._draws(regions, seed))
        return replace(answer, alternatives=tuple(cuts.values()))

    def _draws(self, regions: Regions, seed: int) -> np.ndarray | None:
        if self.stage not in ("pairs", "seating"):
            return None
        same, random = Stages().guidance().same_segment(regions), np.random.default_rng(seed)
        if self.stage == "pairs":
            return pivot_partitions(same, regions.graph.area, DRAWS, random)
        sampler = Sampler(Splits.of(regions, same), Stages().seating())
        return sampler.draw(np.zeros((DRAWS, len(same) - 1)), random)


def tables(bench: Workbench) -> None:
    summaries = {
        name: bench.benchmark(name, samples=SAMPLES_OF_GUIDED if name == "guided" else SAMPLES)
        for name in ("guided", "guided_large", "layered_guided", "layered")
    }
    summaries["student"] = bench.benchmark("student_by_default", "student", samples=SAMPLES)
    rows = [
        [name, protocol, *summaries[name][protocol].values()]
        for name in ("guided", "guided_large")
        for protocol in ("auto", "ods", "ois")
    ]
    rows.append(["layered_guided", "auto", *summaries["layered_guided"]["auto"].values()])
    if all(len(bench.humans(sample)) > 1 for sample in bench.samples):
        rows.append(["human", "leave one out", *bench.benchmark("human")["auto"].values()])
    bench.add_table("The guided models", ["model", "protocol", *MEASURES], rows)

    steps = {
        title: bench.benchmark(f"ablation_{stage}", f"ablation/{stage}", samples=SAMPLES)
        for stage, title in STAGES.items()
    }
    steps["+ sharpening, herding, the splits' worth and wandering borders (guided)"] = summaries[
        "guided"
    ]
    keys: tuple[str, ...] = "brier", "energy_distance", "sample_fop"
    rows = [
        [title, *summary["ods"].values(), *(summary["uncertainty"][key] for key in keys)]
        for title, summary in steps.items()
    ]
    bench.add_table(
        "Ablation (ODS; the rest at the default detail)", ["parts", *MEASURES, *keys], rows
    )

    keys = (*MEANS, "calibration_error", "human_calibration_error", "sample_fop")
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
        patch.mean(2, keepdims=True)
        for image, humans in map(read_example, bench.samples)
        for patch in textures_in(image, boundary_target(humans)[1] == 0)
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
