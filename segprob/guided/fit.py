"""From pictures to guided segmentations: cues, regions, then the posterior and its summaries."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from segprob.contours.cues import Cues
from segprob.core.picture import Picture
from segprob.core.segmentation import Segmentation
from segprob.guided import borders, hints
from segprob.guided.posterior import Drawn, RegionPosterior
from segprob.guided.regions import find_regions
from segprob.guided.settings import GuidedSettings
from segprob.guided.stages import Stages
from segprob.numerics.resample import working_size
from segprob.regions.superpixels import flat_segments
from segprob.runtime import CPU, on_threads, one_blas_thread, spare_threads

DETAILS = tuple(round(0.05 * step, 2) for step in range(3, 20))
# The alternatives at other details make do with fewer draws than the answer.
ALTERNATIVE_DRAWS = 24
# With many classes, fewer pixels are classified, so that their maps hold at most so many values.
MOST_CLASS_VALUES = 16_000_000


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

    def fit(seen: tuple[Picture, Picture, Cues]) -> Segmentation:
        picture, coarse, cues = seen
        most = max(model.superpixels, 2 * max(model.n_segments or (0,)))
        regions = find_regions(coarse.to(CPU), cues, learned.judge, most, model.n_segments)
        posterior = RegionPosterior(regions, learned.same_segment(regions), seating, seed)
        return summarise(model, picture, coarse, cues, posterior)

    reduced = [_at_most(picture, model.most_pixels) for picture in pictures]
    seen = zip(pictures, reduced, stages.cues(reduced), strict=True)
    with one_blas_thread:
        return list(on_threads(fit, seen, spare_threads(pictures[0].pixels.device)))


def _at_most(picture: Picture, pixels: int) -> Picture:
    """Only a hinted picture can be larger, since its classes are told apart pixel by pixel."""
    size = working_size(picture.size, pixels)
    if not picture.hinted or size == picture.size:
        return picture
    return picture.to(CPU).reduced(size).to(picture.pixels.device)


def summarise(
    model: GuidedSettings, picture: Picture, coarse: Picture, cues: Cues, posterior: RegionPosterior
) -> Segmentation:
    """The posterior under the settings and the picture's hints. ``coarse`` gave the cues."""
    shared: dict[str, Any] = {"sites": posterior.regions.sites}
    if not picture.flat:
        shared["site_wander"] = borders.wander(cues, posterior)
        shared["site_lines"] = borders.lines(cues, posterior)

    def described(drawn: Drawn, scale: float) -> Segmentation:
        frames = [*drawn.earlier, drawn.probs]
        history = {"history": np.stack(frames)} if model.history else {}
        report = {"scale": scale, "iterations": len(frames), "converged": None}
        own: dict[str, Any] = {"site_draws": drawn.draws, "parameters": history, "report": report}
        return Segmentation(picture.size, drawn.probs, **own, **shared)

    if (count := picture.given_segments(model.n_segments)) is not None:
        fine = _at_most(picture, max(model.most_pixels, MOST_CLASS_VALUES // count))
        drawn, shared["sites"], share = hints.given_hints(model, posterior, coarse, fine, count)
        if not picture.flat:
            shared["site_wander"] = borders.hinted_wander(shared["site_wander"], fine, share)
        return described(drawn, count)
    if model.n_segments:
        natural = posterior.answer_at(model.detail).max() + 1
        chosen: float = min(model.n_segments, key=lambda count: abs(count - natural))
        each = {float(count): posterior.given_count(count) for count in model.n_segments}
    else:
        chosen, others = model.detail, [detail for detail in DETAILS if detail != model.detail]
        each = dict(zip(others, posterior.given_details(others, ALTERNATIVE_DRAWS), strict=True))
        each[chosen] = posterior.given_detail(chosen)
    results = {scale: described(drawn, scale) for scale, drawn in each.items()}
    return replace(results.pop(chosen), alternatives=tuple(results.values()))
