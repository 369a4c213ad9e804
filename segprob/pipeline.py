"""The path that every image takes: read, reduce, fit in a batch, and return to full size."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from segprob import storage
from segprob.data.hints import read_contours, read_prior, read_scribbles
from segprob.data.images import naming_source, read_picture
from segprob.errors import InputError
from segprob.features.flat import is_flat
from segprob.models.base import Model
from segprob.resample import Size, working_size
from segprob.runtime import full_precision
from segprob.segmentation import Segmentation
from segprob.types import Picture

PREVIEW_PIXELS = 1_500_000
# Larger batches leave a CPU's cache, and are slower than single images.
CPU_BATCH_BYTES = 96 << 20
MOST_BATCH = 64
MOST_FIT_BYTES = 16 << 30
READERS = {"scribbles": read_scribbles, "prior": read_prior, "contours": read_contours}
HINTS = ("mask", *READERS, "start")


@dataclass(frozen=True)
class Job:
    """A picture at its working size, and what is needed to give results the input's size."""

    picture: Picture
    size: Size
    valid: np.ndarray | None
    preview: np.ndarray


def read_job(model: Model, image: Any, mask: Any = None, **hints: Any) -> Job:
    """Validate an image and its hints, and reduce them to the size at which ``model`` works."""
    hints = {name: hint for name, hint in hints.items() if hint is not None}
    for name in hints:
        if name not in model.hints:
            able = "model=layered" if name == "contours" else "model=student"
            raise InputError(f"this model cannot use {name}=; {able} can")
    with full_precision():
        picture = read_picture(image, mask, model.raw)
        start = hints.pop("start", None)
        start = start if start is None or isinstance(start, Segmentation) else storage.load(start)
        given: dict[str, Any] = {name: READERS[name](hint, picture) for name, hint in hints.items()}
        inside = replace(picture, start=start, **given).cropped()
        inside = replace(inside, flat=is_flat(inside))
        size = working_size(inside.size, model.most_pixels)
        small = inside.at(size, average=not (model.raw or inside.flat))
        shown = replace(small, start=None)
        if size != picture.size:
            shown = picture.at(working_size(picture.size, PREVIEW_PIXELS))
        with naming_source(image):
            _check_fits(model, small)
        valid = None if picture.valid is None else picture.valid.numpy()
        return Job(small, picture.size, valid, _preview(shown))


def _check_fits(model: Model, picture: Picture) -> None:
    asked, pixels = getattr(model, "n_segments", None), int(picture.weight.sum())
    if asked and max(asked) > pixels:
        raise InputError(f"n_segments={max(asked)} exceeds the {pixels} pixels; ask for fewer")
    if (needed := model.memory(picture)) > MOST_FIT_BYTES:
        raise InputError(
            f"this fit needs about {needed >> 30} GiB, past the limit of {MOST_FIT_BYTES >> 30}; "
            "lower max_pixels, n_segments or restarts"
        )


def _preview(picture: Picture) -> np.ndarray:
    if len(picture.pixels) not in (1, 3):
        shown = picture.pixels[:3] if len(picture.pixels) > 3 else picture.pixels.mean(0)[None]
        picture = Picture(shown, torch.zeros(len(shown)), torch.ones(len(shown)))
    return (255 * picture.photograph()).round().byte().permute(1, 2, 0).contiguous().numpy()


def batches(model: Model, jobs: Iterable[tuple[Any, Job]], device: torch.device) -> Iterator[list]:
    """Consecutive (key, job) pairs, as many as fit the device's memory budget."""
    budget = CPU_BATCH_BYTES if device.type == "cpu" else torch.cuda.mem_get_info(device)[0] // 3
    batch, used = [], 0
    for key, job in jobs:
        batch.append((key, job))
        used += (needed := model.memory(job.picture))
        if used + needed > budget or len(batch) == MOST_BATCH:
            yield batch
            batch, used = [], 0
    if batch:
        yield batch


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
    def full_size(part: Segmentation) -> Segmentation:
        return replace(part, size=job.size, valid=job.valid, preview=job.preview)

    report: dict[str, Any] = {
        "n_segments": result.n_segments,
        "working_size": list(job.picture.size),
    }
    asked = getattr(model, "n_segments", None)
    if asked and result.n_segments < min(asked):
        report["note"] = f"found {result.n_segments} of the {min(asked)} segments asked for"
    alternatives = tuple(map(full_size, result.alternatives))
    return replace(full_size(result), report={**result.report, **report}, alternatives=alternatives)
