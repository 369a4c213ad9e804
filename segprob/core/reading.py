"""From whatever a user holds, an image and its hints, to a Picture."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from segprob.core.picture import Picture
from segprob.core.segmentation import Segmentation
from segprob.errors import InputError
from segprob.io import hints
from segprob.io.images import full_scale, read_image
from segprob.io.naming import is_path, naming
from segprob.io.results import is_result
from segprob.io.settings import Reading
from segprob.numerics.resample import bounding_box, nearest_indices, working_size

# An image this many times brighter or darker than its start, in another type, has other units.
MOST_GAIN = 10
MOST_MEASURED_BYTES = 6_000_000


def read_picture(
    image: Any,
    reading: Reading = Reading(),
    raw: bool = False,
    mask: Any = None,
    scribbles: Any = None,
    prior: Any = None,
    contours: Any = None,
    start: Any = None,
) -> Picture:
    """Validate and scale an image. With ``raw``, its channels stay as they are stored."""
    decoded = read_image(image, reading, raw)
    size, valid = decoded.values.shape[:2], decoded.visible
    with naming(image):
        if mask is not None:
            kept = hints.read_mask(mask, size, reading)
            valid = kept if valid is None else kept & valid
        if valid is not None and not valid.any():
            raise InputError("every pixel is masked or transparent; a mask is true where to keep")
        valid = None if valid is None or valid.all() else valid
        picture = Picture.of(decoded.values, valid, raw)
    given: dict[str, Any] = {"white": reading.white or full_scale(decoded.values.dtype)}
    if scribbles is not None:
        given["scribbles"] = torch.from_numpy(hints.read_scribbles(scribbles, size, valid, reading))
    if prior is not None:
        given["prior"] = torch.from_numpy(hints.read_prior(_probs_of(prior), size, valid))
    if contours is not None:
        given["contours"] = torch.from_numpy(hints.read_contours(contours, size, valid))
    picture = replace(picture, stored=_to_measure(decoded.values, valid), **given)
    if start is None:
        return picture
    start = start if isinstance(start, Segmentation) else Segmentation.read(start)
    with naming(image):
        _check_start(picture, start, units_matter=not raw and reading.white is None)
    return replace(picture, start=start)


def _to_measure(values: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
    inside = values[bounding_box(valid, (values.shape[0], values.shape[1]))]
    height, width, channels = inside.shape
    most = MOST_MEASURED_BYTES // (channels * inside.itemsize)
    rows, columns = map(nearest_indices, (height, width), working_size((height, width), most))
    return inside[rows[:, None], columns] if height * width > most else np.array(inside)


def _probs_of(prior: Any) -> Any:
    if is_path(prior) and (Path(prior).is_dir() or is_result(Path(prior))):
        prior = Segmentation.read(prior)
    return prior.probs if isinstance(prior, Segmentation) else prior


def _check_start(picture: Picture, start: Segmentation, units_matter: bool) -> None:
    if "projection" not in start.parameters:
        raise InputError("start= needs a result of a mixture such as model=student")
    theirs, ours = start.parameters["ranges"], picture.ranges.numpy()
    channels = {theirs.shape[1], ours.shape[1]}
    if len(channels) > 1 and channels != {1, 3}:
        raise InputError(
            f"start= was fitted to {theirs.shape[1]} channels and this image has {ours.shape[1]}"
        )
    same_integers = start.report.get("dtype") == picture.dtype and "float" not in picture.dtype
    if units_matter and not same_integers and picture.pixels.any():
        gain = np.abs(ours).max() / np.abs(theirs).max(initial=1e-300)
        if not 1 / MOST_GAIN < gain < MOST_GAIN:
            raise InputError(
                f"its values are {gain:.3g} times those that start= was fitted to, so their units "
                "may differ; set white= to this image's value of full intensity"
            )
