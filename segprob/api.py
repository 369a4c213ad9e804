"""The functions that ``import segprob`` offers."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from segprob.core.model import Model
from segprob.core.segmentation import Segmentation
from segprob.errors import InputError
from segprob.evaluation.judgements import PairScores, score_judgements
from segprob.io.judgements import read_judgements
from segprob.io.naming import is_path, naming
from segprob.io.settings import PredictionReading, Reading, TableReading
from segprob.pipeline import HINTS, Job, batches, overlapped, read_job, run_batch
from segprob.registry import DEFAULT_MODEL, build_model
from segprob.runtime import choose_device
from segprob.schema import construct, field_names


def segment(
    image: Any,
    model: Any = DEFAULT_MODEL,
    *,
    seed: int = 0,
    mask: Any = None,
    device: str | torch.device | None = None,
    scribbles: Any = None,
    prior: Any = None,
    contours: Any = None,
    start: Any = None,
    **settings: Any,
) -> Segmentation:
    """Segment one image.

    image: a path, a Pillow image, an (H, W[, C]) array or a ([C, ]H, W) tensor.
    model: a name or a model object; further keywords, such as ``n_segments``, set its fields.
    mask: (H, W), true where to segment.
    scribbles: (H, W), a number for each known segment and 0 elsewhere.
    prior: (K, H, W) starting probabilities.
    contours: (H, W) boundary strengths, for the layered models.
    start: an earlier mixture result to begin from, or with ``refit=False`` to apply as it is.
    channel_axis, alpha, palette, white, mask_threshold, unmarked: these decide what a file
        leaves open, and an error names the one that is needed.
    """
    model, reading = _model_and_reading(model, settings)
    chosen, seed = choose_device(device), _seed(seed)
    hints = {"scribbles": scribbles, "prior": prior, "contours": contours, "start": start}
    job = read_job(model, image, reading, mask=mask, **hints)
    try:
        return _announced(run_batch(model, [job], seed, chosen)[0])
    except InputError:
        with naming(image):
            raise


def segment_many(
    images: Iterable[Any],
    model: Any = DEFAULT_MODEL,
    *,
    seed: int = 0,
    device: str | torch.device | None = None,
    warm_start: bool = False,
    **settings: Any,
) -> list[Segmentation]:
    """Segment images of any sizes in batches, each as ``segment`` would, in input order.

    mask, scribbles, prior, contours, start: one for all, or a list with one for each image.
    warm_start: begin each image from the components of the one before, as for video frames.

    If an image cannot be read, the InputError's ``finished`` holds the results before it.
    """
    if is_path(images):
        raise InputError(f"segment_many takes a list of images, not the one path {images}")
    hints = {name: settings.pop(name) for name in HINTS if name in settings}
    model, reading = _model_and_reading(model, settings)
    chosen, seed = choose_device(device), _seed(seed)
    results: list[Segmentation] = []
    unreadable: list[InputError] = []

    def jobs() -> Iterator[tuple[int, Job]]:
        for index, image in enumerate(tqdm(images, delay=2, disable=None)):
            try:
                own = {name: _hint_for(name, hint, index) for name, hint in hints.items()}
                own |= {"start": results[-1]} if warm_start and results else {}
                yield index, read_job(model, image, reading, **own)
            except InputError as error:
                error.add_note(f"This is image {index}, counting from 0.")
                unreadable.append(error)
                return

    def fit(batch: list[tuple[int, Job]]) -> list[Segmentation]:
        return run_batch(model, [job for _, job in batch], seed, chosen)

    one_by_one = (fit([pair]) for pair in jobs())
    together = overlapped(model, fit, batches(model, jobs(), chosen), chosen)
    for fitted in one_by_one if warm_start else together:
        results += map(_announced, fitted)
    if unreadable:
        unreadable[0].finished = results
        raise unreadable[0]
    return results


def _model_and_reading(model: Any, settings: dict[str, Any]) -> tuple[Model, Reading]:
    """A name that both have, as a plugin's ``alpha`` may, is the model's."""
    names = set(field_names(Reading)) & set(settings)
    names -= set(field_names(build_model(model))) if names else set()
    reading = construct(Reading, {name: settings[name] for name in names})
    return build_model(model, **{n: x for n, x in settings.items() if n not in names}), reading


def _hint_for(name: str, hint: Any, index: int) -> Any:
    if isinstance(hint, list | tuple) and index >= len(hint):
        raise InputError(f"{name}= lists {len(hint)} items; give one for each image")
    return hint[index] if isinstance(hint, list | tuple) else hint


def evaluate(labels: Any, truths: Any, ignore: int | None = None, **settings: Any) -> Any:
    """Score a label map against one annotator's or several: fb, fop, ari, pri, vi and covering.

    labels: an (H, W) array, a Segmentation or a file. One with several scales, such as a
        ``ucm2`` hierarchy or a soft boundary map, gives arrays with one score for each.
    truths: label maps or boundary maps, or their files. Boundaries give F_b alone.
    ignore: a label of the truths whose pixels are left out.
    kind, truth_kind: ``labels`` or ``boundaries``, where a map could be either.
    tolerance: F_b's reach as a share of the diagonal. thresholds: how many cut a soft map.
    """
    # The matcher needs numba, which segmenting should not wait for.
    from segprob.evaluation.predictions import Prediction, read_prediction
    from segprob.evaluation.scores import Scores, Truth

    reading = construct(PredictionReading, settings | {"ignore": ignore})
    if isinstance(labels, Segmentation):
        prediction = Prediction.of_maps([labels.labels])
    else:
        prediction = read_prediction(labels, reading)
    table = prediction.score(Truth.read(truths, prediction.size, reading))
    return Scores.from_array(table if prediction.answer is None else table[prediction.answer])


def score_pairs(
    results: Segmentation | Mapping[str, Segmentation] | str | os.PathLike,
    judgements: str | os.PathLike,
    origin: int = 0,
    **settings: Any,
) -> PairScores:
    """Score ``same_segment`` against a table of judgements.

    results: one result or its file; or, when the table has an ``image`` column, results by name
        or the folder that ``segprob segment`` wrote.
    origin: the number of the first row and column; 1 for MATLAB's coordinates.
    columns: the table's own names, as in ``{"same": "key_resp.keys"}``.
    same_key, different_key, units, encoding: as docs/formats.md describes.
    """
    reading = construct(TableReading, settings | {"origin": origin})
    return score_judgements(results, read_judgements(Path(judgements), reading), reading)


def _seed(seed: Any) -> int:
    if not hasattr(seed, "__index__") or seed < 0:
        raise InputError(f"seed={seed!r}: should be a whole number of 0 or more")
    return int(seed)


def _announced(result: Segmentation) -> Segmentation:
    if "note" in result.report:
        warnings.warn(result.report["note"], stacklevel=3)
    return result
