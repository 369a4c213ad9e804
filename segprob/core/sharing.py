"""Sharing the host's cores among the pictures of a batch, once a GPU has done its part."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import torch

from segprob.core.picture import Picture
from segprob.core.segmentation import Segmentation
from segprob.runtime import CPU, full_precision, on_threads, one_blas_thread, spare_threads

# Processes take seconds to start, which so many pictures repay. They stay for the next batch.
LEAST_FOR_PROCESSES, MOST_PROCESSES = 32, 16
Fit = Callable[[Picture, Any], Segmentation]


def fit_each(fit: Fit, pictures: Sequence[Picture], cues: Sequence[Any]) -> list[Segmentation]:
    """``fit`` of each picture and its cues, in order.

    Threads mostly wait for Python's lock, so a large batch goes to processes, which have no GPU.
    Hinted pictures still need one.
    """
    if not pictures:
        return []
    threads, pairs = spare_threads(pictures[0].pixels.device), zip(pictures, cues, strict=True)
    if threads < 2 or len(pictures) < LEAST_FOR_PROCESSES or any(x.hinted for x in pictures):
        with one_blas_thread:
            return list(on_threads(lambda pair: fit(*pair), pairs, threads))
    from joblib import Parallel, delayed, parallel_config

    jobs = (delayed(_in_process)(fit, x.to(CPU), own, os.getcwd()) for x, own in pairs)
    processes = min(torch.get_num_threads(), MOST_PROCESSES)
    with parallel_config("loky", inner_max_num_threads=1):
        return Parallel(processes, max_nbytes=None, batch_size=1)(jobs)


def _in_process(fit: Fit, picture: Picture, cues: Any, folder: str) -> Segmentation:
    os.chdir(folder)  # The settings' paths may be relative, and the process older than the call.
    with full_precision():
        return fit(picture, cues)
