"""Passing any number of images through a model in constant memory."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from segprob.core.model import Model
from segprob.core.segmentation import Segmentation
from segprob.errors import SetupError
from segprob.pipeline import Job, batches, overlapped, run_batch
from segprob.runtime import full_precision, on_threads, spare_threads


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def attempt_each[Item](
    work: Callable[[Item], Any], items: Iterable[Item], workers: int
) -> Iterator[tuple[Item, Any]]:
    """Each item with its result or its exception, in order. Threads run only a little ahead."""

    def attempt(item: Item) -> tuple[Item, Any]:
        try:
            return item, work(item)
        except Exception as error:
            return item, error

    return on_threads(attempt, items, workers)


def stream[Item](
    model: Model,
    items: Iterable[Item],
    read: Callable[[Item], Job],
    finish: Callable[[Item, Segmentation], Any],
    seed: int,
    device: torch.device,
    workers: int | None = None,
) -> Iterator[tuple[Item, Any]]:
    """Each item with what ``finish`` made of its result, or with the exception that stopped it.

    On a GPU, threads read and finish other images while the device fits a batch.
    """
    if workers is None:
        workers = spare_threads(device)
    unread: deque[tuple[Item, Exception]] = deque()

    def jobs() -> Iterator[tuple[Item, Job]]:
        for item, job in attempt_each(read, items, workers):
            if isinstance(job, Exception):
                unread.append((item, job))
            else:
                yield item, job

    def fitted() -> Iterator[tuple[Item, Any]]:
        fit = partial(_fit, model, seed=seed, device=device)
        for outcomes in overlapped(model, fit, batches(model, jobs(), device), device):
            while unread:
                yield unread.popleft()
            yield from outcomes
        yield from unread

    def finished(pair: tuple[Item, Any]) -> Any:
        return pair[1] if isinstance(pair[1], Exception) else finish(*pair)

    with full_precision():
        for (item, _), outcome in attempt_each(finished, fitted(), workers):
            yield item, outcome


def _fit(model: Model, batch: list, seed: int, device: torch.device) -> list[tuple[Any, Any]]:
    """If a batch fails, its images are tried alone, so that only the culprit is lost."""
    began = time.perf_counter()
    try:
        results = run_batch(model, [job for _, job in batch], seed, device)
    except SetupError:
        raise
    except Exception as error:
        if len(batch) == 1:
            return [(batch[0][0], error)]
        return [pair for one in batch for pair in _fit(model, [one], seed, device)]
    timed = {"seconds": round((time.perf_counter() - began) / len(batch), 4)}
    return [
        (item, replace(result, report={**result.report, **timed}))
        for (item, _), result in zip(batch, results, strict=True)
    ]
