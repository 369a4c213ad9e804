"""The path that every image takes: read, reduce, fit in a batch, and return to full size."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from segprob.core.guide import Guide
from segprob.core.model import BatchModel, Model
from segprob.core.picture import Picture
from segprob.core.reading import read_picture
from segprob.core.segmentation import Segmentation
from segprob.errors import InputError
from segprob.io.naming import naming
from segprob.io.settings import Reading
from segprob.numerics.groups import overlaps
from segprob.numerics.resample import Size, pick, working_size
from segprob.runtime import full_precision, on_threads

PREVIEW_PIXELS = 1_500_000
# Larger batches leave a CPU's cache, and are slower than single images.
CPU_BATCH_BYTES = 96 << 20
MOST_BATCH, MOST_GUIDE_BYTES = 64, 512 << 20
# On a GPU, so many batches are under way, each with a third of the free memory.
BATCHES_AT_ONCE = 2
MOST_FIT_BYTES = 16 << 30
HINTS = ("mask", "scribbles", "prior", "contours", "start")


@dataclass(frozen=True)
class Job:
    """A picture at its working size, and what is needed to give results the input's size.

    shapes: flat artwork's shapes before it was reduced, if they are to carry the result.
    guide: the image at its own size, if the picture is much smaller.
    """

    picture: Picture
    size: Size
    valid: np.ndarray | None
    preview: np.ndarray
    shapes: np.ndarray | None
    guide: Guide | None


def read_job(model: Model, image: Any, reading: Reading, **hints: Any) -> Job:
    """Validate an image and its hints, and reduce them to the size at which ``model`` works."""
    for name, hint in hints.items():
        if hint is not None and name not in ("mask", *model.hints):
            able = "model=layered" if name == "contours" else "model=student"
            raise InputError(f"this model cannot use {name}=; {able} can")
    with full_precision():
        picture = read_picture(image, reading, model.raw, **hints)
        inside = picture.cropped().cleaned(model.raw)
        most = model.most_hinted_pixels if inside.hinted else model.most_pixels
        small = inside.reduced(working_size(inside.size, most), model.raw)
        with naming(image):
            _check_fits(model, small)
        shown = small
        if small.size != picture.size:
            shown = picture.at(working_size(picture.size, PREVIEW_PIXELS))
        shapes = None
        if inside.artwork and small.size != inside.size and not (small.hinted or model.raw):
            shapes = inside.artwork.shapes
        guide = Guide.of(inside, small) if shapes is None else None
        valid = None if picture.valid is None else picture.valid.numpy()
        return Job(small, picture.size, valid, _preview(shown), shapes, guide)


def _check_fits(model: Model, picture: Picture) -> None:
    asked, pixels = getattr(model, "n_segments", None), picture.area
    if asked and max(asked) > pixels:
        raise InputError(f"n_segments={max(asked)} exceeds the {pixels} pixels; ask for fewer")
    if (needed := model.memory(picture)) > MOST_FIT_BYTES:
        raise InputError(
            f"this fit needs about {needed >> 30} GiB, past the limit of {MOST_FIT_BYTES >> 30}; "
            "lower max_pixels, n_segments or restarts"
        )


def _preview(picture: Picture) -> np.ndarray:
    """(h, w, 3) uint8: the first three channels, or the mean of two."""
    shown = picture.pixels.mean(0)[None] if len(picture.pixels) == 2 else picture.pixels[:3]
    photograph = Picture.of_scaled(shown).photograph()
    return (255 * photograph).round().byte().permute(1, 2, 0).contiguous().numpy()


def batches(model: Model, jobs: Iterable[tuple[Any, Job]], device: torch.device) -> Iterator[list]:
    """Consecutive (key, job) pairs, as many as fit the device's memory budget."""
    budget = CPU_BATCH_BYTES if device.type == "cpu" else torch.cuda.mem_get_info(device)[0] // 3
    batch, used, held = [], 0, 0
    for key, job in jobs:
        batch.append((key, job))
        used += (needed := model.memory(job.picture))
        held += 0 if job.guide is None else job.guide.pixels.nbytes
        if used + needed > budget or len(batch) == MOST_BATCH or held > MOST_GUIDE_BYTES:
            yield batch
            batch, used, held = [], 0, 0
    if batch:
        yield batch


def overlapped(
    model: Model, fit: Callable[[list], list], groups: Iterable[list], device: torch.device
) -> Iterator[list]:
    """Each batch's ``fit``. The device starts on the next while the host is busy with one."""
    can_overlap = device.type != "cpu" and isinstance(model, BatchModel)
    return on_threads(fit, groups, BATCHES_AT_ONCE if can_overlap else 0)


def run_batch(model: Model, jobs: list[Job], seed: int, device: torch.device) -> list[Segmentation]:
    """Fit a batch, and halve it whenever the device runs out of memory."""
    try:
        with full_precision():
            results = model.many([job.picture.to(device) for job in jobs], seed)
        return [_finish(model, result, job) for result, job in zip(results, jobs, strict=True)]
    except torch.OutOfMemoryError as error:
        if len(jobs) == 1:
            raise InputError(
                f"one image does not fit the memory of {device}; lower max_pixels or use device=cpu"
            ) from error
    # Retrying outside the handler lets go of the failed attempt's tensors.
    torch.cuda.empty_cache()
    halves = jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :]
    return [result for half in halves for result in run_batch(model, half, seed, device)]


def _finish(model: Model, result: Segmentation, job: Job) -> Segmentation:
    moves = None if job.guide is None else job.guide.moves(result.grid_labels)

    def full_size(part: Segmentation) -> Segmentation:
        part = part if job.shapes is None else _on_shapes(part, job.picture, job.shapes)
        return replace(
            part,
            size=job.size,
            valid=job.valid,
            preview=job.preview,
            site_values=job.picture.stored,
            pixel_moves=moves if part is result or part.sites is not None else None,
        )

    report: dict[str, Any] = {
        "n_segments": result.n_segments,
        "working_size": list(job.picture.size),
    }
    asked = getattr(model, "n_segments", None)
    if asked and result.n_segments < min(asked):
        report["note"] = f"found {result.n_segments} of the {min(asked)} segments asked for"
    alternatives = tuple(map(full_size, result.alternatives))
    return replace(full_size(result), report={**result.report, **report}, alternatives=alternatives)


def _on_shapes(result: Segmentation, picture: Picture, shapes: np.ndarray) -> Segmentation:
    """Reduced artwork's result on its full-size shapes, each with its pixels' mean probabilities.

    A result that divides a shape, or keeps a history, stays as it is. A shape that the reduction
    lost to smaller ones takes the values at its own place.
    """
    assert picture.artwork is not None
    reduced, count = picture.artwork.shapes, shapes.max() + 1
    segments_met = np.count_nonzero(overlaps(reduced, result.labels), axis=1)
    if segments_met.max() > 1 or "history" in result.parameters:
        return result
    area = np.bincount(reduced.ravel(), minlength=count)
    sums = np.stack([np.bincount(reduced.ravel(), p.ravel(), count) for p in result.planes()])
    probs = (sums / area.clip(1)).astype(np.float32)
    holder = np.arange(count)
    for lost in np.flatnonzero(area == 0):
        holder[lost] = pick(reduced, (shapes.shape[0], shapes.shape[1]))[shapes == lost][0]
    small = {name: x for name, x in result.parameters.items() if name != "posterior"}
    # A drawn partition gives each shape the label of one of its sites.
    draws = result.site_draws
    if draws is not None and result.sites is not None:
        draws = draws[:, overlaps(reduced, result.sites).argmax(axis=1)[holder]]
    return Segmentation(
        result.size,
        probs[:, holder],
        shapes,
        parameters=small,
        report=result.report,
        site_draws=draws,
    )
