"""What every stage of one training shares: its length, its pace, its log and its workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from joblib import Parallel, delayed
from tqdm import tqdm

from segprob.runtime import full_precision

# Weights that are trained further learn at this share of the rate, lest they forget.
CONTINUED_RATE = 0.1
# A worker process takes seconds to start, so it must have this many items to do.
ITEMS_PER_WORKER = 8
LOGGED_ITEMS = 50


@dataclass(frozen=True)
class Course:
    """effort: scales every number of steps. continues: whether stages begin with trained weights.

    log: takes a name, a value and a step.
    """

    effort: float = 1.0
    continues: bool = False
    log: Callable[[str, float, int], None] = lambda name, value, step: None

    def steps(self, full: int, least: int) -> int:
        return max(least, round(full * self.effort))

    def rate(self, full: float) -> float:
        return full * CONTINUED_RATE if self.continues else full

    def each(self, work: Callable, items: Sequence, name: str) -> list:
        """``work(item, random)`` for each item, on the CPU's cores, with a generator of its own."""
        workers = max(1, min(torch.get_num_threads(), len(items) // ITEMS_PER_WORKER))
        jobs = (delayed(_seeded)(work, item, index) for index, item in enumerate(items))
        finished = Parallel(workers, return_as="generator", max_nbytes=None)(jobs)
        results: list = []
        for result in tqdm(finished, name, len(items), disable=None):
            results.append(result)
            if len(results) % LOGGED_ITEMS == 0 or len(results) == len(items):
                self.log(f"{name} done", len(results) / len(items), len(results))
        return results


def _seeded(work: Callable, item: Any, index: int) -> Any:
    with full_precision():
        return work(item, np.random.default_rng(index))
