"""Whole jobs, through Python and through the shell."""

import os
from dataclasses import replace
from functools import partial
from itertools import count, cycle, islice, product
from pathlib import Path

import numpy as np
import skimage.data
import torch
from PIL import Image
from skimage.measure import perimeter
from sklearn.mixture import GaussianMixture

import segprob
from scripts.bench.timing import photographs, seconds, seven_features, shell, val_samples

MIXTURES = ("student", "student_noprior", "gaussian", "gaussian_noprior")
LAYERED = ("layered", "layered_all", "layered_dist", "layered_heur", "layered_guided")
CHOOSING = ("student", "guided", "guided_large", *LAYERED)
BASELINES = ("felzenszwalb", "ncut", "meanshift")
SIZES = ((64, 64), (1024, 768), (6000, 4000))
BATCHES = (16, 128)
FOLDERS = count()


def _out(folder: Path) -> str:
    return f"out={folder}/out{next(FOLDERS)}"


def _maps(batch: list[Path], model: str, settings: dict) -> None:
    for result in segprob.segment_many(batch, model, **settings):
        _ = result.labels, result.probs, result.entropy


def models(folder: Path) -> list[list]:
    """From file to every map, mean of five 481×321 photographs; the shell also writes them."""
    paths = photographs(folder)
    tables = [seven_features(path).reshape(-1, 7).astype(float) for path in paths]
    fit = GaussianMixture(6, random_state=0).fit_predict
    yardstick = np.mean([seconds(partial(fit, table), 1, False) for table in tables])

    rows = [["model", "warm, s", "× yardstick", "shell, cold, s", "peak GiB"]]
    rows.append(["yardstick: GaussianMixture(6).fit_predict", yardstick, 1.0, None, None])
    cases = [(m, {"n_segments": 6}) for m in MIXTURES] + [(m, {}) for m in CHOOSING + BASELINES]
    for model, settings in cases:
        _maps(paths[:1], model, settings)
        warm = seconds(partial(_maps, paths, model, settings), 1, False) / len(paths)
        overrides = [f"model.{key}={value}" for key, value in settings.items()]
        cold = shell("segment", paths[0], f"model={model}", *overrides, _out(folder))
        rows.append([f"{model}{', K = 6' * bool(settings)}", warm, yardstick / warm, *cold])
    return rows


def batches(folder: Path) -> list[list]:
    """On a GPU, warm seconds an image from file to every map, by the number of images."""
    if not torch.cuda.is_available():
        return [["skipped"], ["no GPU"]]
    paths, rows = photographs(folder), [["model", "one at a time", *BATCHES]]
    for model in ("student", "guided", "layered"):
        alone = seconds(lambda m=model: [_maps([path], m, {}) for path in paths], 1) / len(paths)
        lists = (list(islice(cycle(paths), size)) for size in BATCHES)
        together = (seconds(partial(_maps, own, model, {}), 1) / len(own) for own in lists)
        rows.append([model, alone, *together])
    return rows


def sizes(folder: Path) -> list[list]:
    """``segprob segment`` with K = 6, cold, from a JPEG to the written result."""
    rows, source = [["pixels", "model", "s", "peak GiB"]], photographs(folder)[1]
    for size in SIZES:
        Image.open(source).resize(size, Image.Resampling.BICUBIC).save(path := folder / "sized.jpg")
        for model in ("student", "guided", "layered"):
            measured = shell("segment", path, f"model={model}", "model.n_segments=6", _out(folder))
            rows.append([f"{size[0]}×{size[1]}", model, *measured])
    return rows


def members(folder: Path) -> list[list]:
    """Warm seconds for each member of a fresh result, on a 481×321 and a 4000×3000 photograph."""
    pairs = np.random.default_rng(0).integers(0, 321, (2, 10_000, 2))
    uses = {
        "labels": lambda result: result.labels,
        "sample(8)": lambda result: result.sample(8),
        "same_segment, 10,000": lambda result: result.same_segment(*pairs),
        "uncertainty": lambda result: result.uncertainty,
        "boundaries": lambda result: result.boundaries,
        "measure": lambda result: result.measure(),
        "decision_time, 1,000": lambda result: result.decision_time(*pairs[:, :1000]),
    }
    small, rows = Image.open(photographs(folder)[2]), [["model", "pixels", *uses]]
    for model, image in product(("guided", "student"), (small, small.resize((4000, 3000)))):
        result = segprob.segment(image, model)
        times = [seconds(lambda u=use, r=result: u(replace(r)), 1) for use in uses.values()]
        rows.append([model, f"{image.width}×{image.height}", *times])
    return rows


def hints(folder: Path) -> list[list]:
    """Warm seconds from an array and two scribbles to ``labels``."""
    small = Image.open(photographs(folder)[2]).resize((481, 321))
    rows: list[list] = [["pixels", "guided", "student"]]
    for image in map(np.asarray, (small, small.resize((4000, 3000)))):
        height, width, _ = image.shape
        marks = np.zeros((height, width), np.uint8)
        marks[height // 10], marks[height // 2, width // 3 : width // 2] = 1, 2
        fits = (partial(segprob.segment, image, model, scribbles=marks) for model in rows[0][1:])
        rows.append([f"{width}×{height}", *(seconds(lambda f=f: f().labels, 1) for f in fits)])
    return rows


def experiments(folder: Path) -> list[list]:
    """Warm seconds for each step of an experiment, on a 20×20 and a 60×60 grid with K = 3."""
    rows: list[list] = [
        ["pixels", "answers", "stimulus", "simulate", "reconstruct", "rank 2 models"]
    ]
    for side, grid in ((256, 20), (1024, 60)):
        make = partial(segprob.make_stimulus, size=(side, side), n_segments=3, softness=side / 30)
        models = {"truth": make().truth, "other": make(seed=1).truth}
        trials = segprob.make_trials((side, side), grid=grid, repeats=5)
        simulate = partial(segprob.simulate, models["truth"], trials)
        table = simulate().save(folder / f"{side}.csv")
        reconstruct = partial(segprob.reconstruct, table, (side, side), n_segments=3)
        steps = make, simulate, reconstruct, partial(segprob.rank_models, models, table)
        rows.append([f"{side}×{side}", len(trials), *(seconds(step, 1, False) for step in steps)])
    return rows


def borders(folder: Path) -> list[list]:
    """Mean error in pixels of a wavy outline between two tinted textures, at 20 megapixels."""
    down, across = np.ogrid[-1825:1825, -2740:2740]
    inside = np.hypot(down, across) < 1100 + 165 * np.sin(7 * np.arctan2(down, across))
    grass, gravel = (
        np.pad(texture, [(0, side - 512) for side in inside.shape], "symmetric")[..., None]
        for texture in (skimage.data.grass(), skimage.data.gravel())
    )
    tinted = grass * np.float32([1, 0.8, 0.6]), gravel * np.float32([0.6, 0.8, 1])
    image, length = np.where(inside[..., None], *tinted).astype(np.uint8), perimeter(inside)
    rows: list[list] = [["model", "interpolated", "placed"]]
    for model in ("guided", "student", "layered"):
        result = segprob.segment(image, model, n_segments=2)
        wrong = [(r.labels != inside).sum() for r in (replace(result, pixel_moves=None), result)]
        rows.append([model, *(min(count, inside.size - count) / length for count in wrong)])
    return rows


def features(folder: Path) -> list[list]:
    """``student`` on raw 481×321 arrays, warm: the start and 20 full iterations."""
    rows = [["features", *(f"K = {k}, s" for k in (2, 8, 32))]]
    for channels in (3, 7, 16, 64):
        image = segprob.sample_image((321, 481), (5,) * 6, channels).image.astype(np.float32)
        fit = partial(
            segprob.segment, image, "student", features="raw", tolerance=0, max_iterations=20
        )
        rows.append(
            [channels, *(seconds(partial(fit, n_segments=k), 1, k == 2) for k in (2, 8, 32))]
        )
    return rows


def commands(folder: Path) -> list[list]:
    """Cold commands."""
    rows = [["command", "s", "peak GiB"], ["--help", *shell("--help")]]
    rows.append(["a mistyped setting", *shell("segment", "a.jpg", "model.detial=1", status=1)])
    if samples := val_samples():
        root, data = samples[0].image.parents[2], f"data.root={os.environ['SEGPROB_DATA']}"
        hierarchies = shell("score", root / "ucm2/val", root / "groundTruth/val", _out(folder))
        rows.append(["score: gPb's 100 hierarchies, 99 thresholds", *hierarchies])
        table = shell("benchmark", "+experiment=table1", data, _out(folder))
        rows.append(["benchmark: Table 1's four rows on val", *table])
    return rows
