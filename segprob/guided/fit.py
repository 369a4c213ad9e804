"""From pictures to guided segmentations: cues, regions, then the posterior and its summaries."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from segprob.contours.cues import Cues
from segprob.core.picture import Picture
from segprob.core.segmentation import Segmentation
from segprob.guided import borders, hints
from segprob.guided.posterior import Drawn, RegionPosterior
from segprob.guided.regions import find_regions
from segprob.guided.settings import GuidedSettings
from segprob.guided.stages import Stages
from segprob.numerics.partitions import DRAWS
from segprob.regions.superpixels import flat_segments

DETAILS = tuple(round(0.05 * step, 2) for step in range(3, 20))
# The alternatives at other details make do with fewer draws than the answer.
ALTERNATIVE_DRAWS = 24


def fit_pictures(
    model: GuidedSettings, pictures: Sequence[Picture], seed: int
) -> list[Segmentation]:
    """The networks see the batch together. After a GPU has, threads share the images' graphs."""
    shapes = [flat_segments(picture, model.n_segments) for picture in pictures]
    others = [picture for picture, flat in zip(pictures, shapes, strict=True) if flat is None]
    fitted = iter(_fit_photographs(model, others, seed) if others else ())
    return [next(fitted) if flat is None else _certain(model, flat) for flat in shapes]


def _certain(model: GuidedSettings, shapes: np.ndarray) -> Segmentation:
    labels = shapes if model.detail or model.n_segments else 0 * shapes
    return Segmentation.from_labels(labels, scale=model.detail, iterations=0, converged=None)


def _fit_photographs(
    model: GuidedSettings, pictures: Sequence[Picture], seed: int
) -> list[Segmentation]:
    stages = Stages.of(model)
    learned, seating = stages.guidance(), stages.seating()

    def fit(picture: Picture, cues: Cues) -> Segmentation:
        most = max(model.superpixels, 2 * max(model.n_segments or (0,)))
        regions = find_regions(picture, cues, learned.judge, most, model.n_segments)
        posterior = RegionPosterior(regions, learned.same_segment(regions), seating, seed)
        return summarise(model, picture, cues, posterior)

    cues = stages.cues(pictures)
    if pictures[0].pixels.is_cpu:
        return list(map(fit, pictures, cues))
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(fit, pictures, cues))


def summarise(
    model: GuidedSettings, picture: Picture, cues: Cues, posterior: RegionPosterior
) -> Segmentation:
    """The posterior under the settings and the picture's hints."""
    regions = posterior.regions
    shared: dict[str, Any] = {
        "site_wander": None if picture.flat else borders.wander(cues, posterior, picture),
        "site_lines": None if picture.flat else borders.lines(cues, posterior),
    }

    def described(drawn: Drawn, scale: float) -> Segmentation:
        frames = [*drawn.earlier, drawn.probs]
        history = {"history": np.stack(frames)} if model.history else {}
        report = {"scale": scale, "iterations": len(frames), "converged": None}
        return Segmentation(
            picture.size,
            drawn.probs,
            regions.sites,
            site_draws=drawn.draws,
            parameters=history,
            report=report,
            **shared,
        )

    if (count := picture.given_segments(model.n_segments)) is not None:
        return described(hints.given_hints(posterior, picture, count, model.iterations), count)
    if model.n_segments:
        natural = posterior.answer_at(model.detail).max() + 1
        chosen: float = min(model.n_segments, key=lambda count: abs(count - natural))
        each = {float(count): posterior.given_count(count) for count in model.n_segments}
    else:
        chosen = model.detail
        each = {
            detail: posterior.given_detail(detail, DRAWS if detail == chosen else ALTERNATIVE_DRAWS)
            for detail in sorted({*DETAILS, chosen})
        }
    results = {scale: described(drawn, scale) for scale, drawn in each.items()}
    return replace(results.pop(chosen), alternatives=tuple(results.values()))
