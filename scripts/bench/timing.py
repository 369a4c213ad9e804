"""Clocks, and the inputs that the benchmarks share."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import skimage.data
import torch
from PIL import Image

from segprob.core.reading import read_picture
from segprob.features.color import Rgb
from segprob.features.steerable import Steerable
from segprob.io.datasets import Sample, list_samples


def seconds(work: Callable[[], object], repeats: int = 3, warm: bool = True) -> float:
    """The median time of ``work``, after one untimed call if ``warm``."""
    times = []
    for _ in range(repeats + warm):
        began = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return statistics.median(times[warm:])


def per_iteration(fit: Callable[[int], object], few: int, many: int, repeats: int = 3) -> float:
    """Seconds an iteration, as a difference that leaves out the set-up."""
    fit(few)
    short, long = (seconds(lambda n=n: fit(n), repeats, warm=False) for n in (few, many))
    return (long - short) / (many - few)


def shell(*words: object, status: int = 0) -> tuple[float, float]:
    """Seconds and peak GiB of one ``segprob`` command in a new process."""
    # Linux counts the parent's pages in a child's peak, so a small process stands between.
    measure = (
        "import resource, subprocess, sys, time; began = time.perf_counter();"
        "code = subprocess.run(sys.argv[1:], capture_output=True).returncode;"
        "print(code, time.perf_counter() - began, resource.getrusage(-1).ru_maxrss / 2**20)"
    )
    command = [sys.executable, "-c", measure, sys.executable, "-Pm", "segprob", *map(str, words)]
    code, elapsed, peak = subprocess.check_output(command, text=True).split()
    if int(code) != status:
        raise RuntimeError(f"segprob {' '.join(map(str, words))} ended with {code}")
    return float(elapsed), float(peak)


def val_samples() -> list[Sample]:
    root = os.environ.get("SEGPROB_DATA")
    return list_samples(Path(root), "val") if root else []


def photographs(folder: Path, count: int = 5) -> list[Path]:
    """Evenly spaced BSDS val images or, without the data set, bundled ones of that size."""
    if samples := val_samples():
        return [sample.image for sample in samples[:: len(samples) // count]]
    names = ("coffee", "chelsea", "rocket", "astronaut", "immunohistochemistry")[:count]
    for name in names:
        Image.fromarray(getattr(skimage.data, name)()).resize((481, 321)).save(
            folder / f"{name}.jpg"
        )
    return [folder / f"{name}.jpg" for name in names]


def seven_features(path: Path) -> np.ndarray:
    """(H, W, 7) float32: RGB and four oriented bands, standardised."""
    picture = read_picture(path)
    features = torch.cat([Rgb()(picture), Steerable()(picture)]).permute(1, 2, 0).numpy()
    return (features - features.mean(axis=(0, 1))) / features.std(axis=(0, 1))
