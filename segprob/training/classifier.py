"""Fitting a Classifier to shares of annotators."""

import numpy as np
import torch
from torch.nn import functional

from segprob.numerics.classifier import Classifier
from segprob.training.course import Course

BATCH = 512


def fit_classifier(
    classifier: Classifier,
    table: np.ndarray,
    target: np.ndarray,
    weight: np.ndarray | None,
    steps: int,
    decay: float,
    course: Course,
) -> float:
    """Minimise cross-entropy on rows drawn by ``weight``, and return its last running mean."""
    inputs, targets = torch.from_numpy(table).float(), torch.from_numpy(target).float()
    random, steps = np.random.default_rng(0), course.steps(steps, least=20)
    chances = None if weight is None else weight / weight.sum()
    batches = torch.from_numpy(random.choice(len(table), (steps, BATCH), p=chances))
    if not course.continues:
        sample = inputs[batches[:100].flatten()]
        classifier.centre.copy_(sample.mean(0))
        classifier.spread.copy_(sample.std(0) + 1e-6)
    optimiser = torch.optim.AdamW(
        classifier.requires_grad_().parameters(), weight_decay=decay, fused=True
    )
    rate, running = 6e-3 if len(classifier.layers) > 1 else 5e-2, 0.0
    with torch.enable_grad():
        for step, rows in enumerate(batches):
            optimiser.param_groups[0]["lr"] = course.rate(rate) * (1 - step / steps)
            loss = functional.binary_cross_entropy_with_logits(
                classifier(inputs[rows]), targets[rows]
            )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            running += (loss.item() - running) / min(step + 1, 100)
    classifier.requires_grad_(False)
    return running
