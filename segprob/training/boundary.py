"""Training a boundary network on random crops."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import trange

from segprob.contours.backbone import Folders
from segprob.contours.network import BoundaryNetwork
from segprob.io.weights import load_tensors, save_tensors
from segprob.training.course import Course
from segprob.training.crops import Crops, random_crops
from segprob.training.examples import Example
from segprob.training.optimiser import Optimiser

# Crops in a step. Without a backbone they are fewer, so that a CPU can train it in an afternoon.
BATCH, PLAIN_BATCH = 12, 6
PAIRS = 2048
RATE, WEIGHT_DECAY = 5e-3, 0.15
BOUNDARY_WEIGHT = 2.0
PAIR_WEIGHT = 0.4
LOG_STEPS, CHECKPOINT_STEPS = 10, 200
# Two pixels whose embeddings are this far apart are as likely to be joined as not.
EVEN_DISTANCE = 4
# How often each kind of example is shown, at the first step and at the last. Stimuli come late,
# since early ones cost the network some of its skill on photographs.
SHARES = {"photograph": (0.9, 0.76), "mosaic": (0.1, 0.06), "stimulus": (0.0, 0.18)}


class Plan(NamedTuple):
    """start: the weights to begin with."""

    kind: type[BoundaryNetwork]
    steps: int
    folders: Folders
    device: torch.device
    seed: int
    start: dict[str, Tensor]


def train_network(
    plan: Plan, examples: Sequence[Example], path: Path, course: Course
) -> dict[str, Tensor]:
    """A trained network's weights, kept at ``path``. It goes on from its last checkpoint."""
    if path.exists():
        return load_tensors(path)
    network = plan.kind().to(plan.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    network.load_state_dict(plan.start)
    optimiser = Optimiser(network, course.rate(RATE), WEIGHT_DECAY)
    checkpoint, done = path.with_suffix(".checkpoint"), 0
    if checkpoint.exists():
        saved = load_tensors(checkpoint)
        network.load_state_dict({name: saved[name] for name in network.state_dict()})
        optimiser.restore(saved)
        done = int(saved["step"])
    examples = [example.to(plan.device) for example in examples]
    first_chances, last_chances = _chances(examples)
    steps = course.steps(plan.steps, least=2)
    batch = PLAIN_BATCH if plan.kind is BoundaryNetwork else BATCH
    for step in trange(done, steps, desc=path.stem, disable=None):
        random, progress = np.random.default_rng([plan.seed, step]), (step + 0.5) / steps
        torch.manual_seed(int(random.integers(2**31)))
        lateness = 1 if course.continues else progress
        chances = first_chances + lateness * (last_chances - first_chances)
        chosen = [examples[n] for n in random.choice(len(examples), batch, p=chances)]
        losses = _losses(network, random_crops(chosen, random), plan.folders)
        network.zero_grad()
        (losses["boundary"] + PAIR_WEIGHT * losses["pairs"]).backward()
        optimiser.step(progress)
        if step % LOG_STEPS == 0:
            for name, loss in losses.items():
                course.log(f"{path.stem}/{name}", loss.item(), step)
        if (step + 1) % CHECKPOINT_STEPS == 0:
            reached = {"step": torch.tensor(step + 1)}
            save_tensors(checkpoint, network.state_dict() | optimiser.state() | reached)
    state = network.state_dict()
    save_tensors(path, {name: w.half() if w.ndim == 4 else w for name, w in state.items()})
    checkpoint.unlink(missing_ok=True)
    return load_tensors(path)


def _chances(examples: Sequence[Example]) -> np.ndarray:
    """(2, n): each example's chance of being drawn, at the first step and at the last."""
    kinds = [example.kind for example in examples]
    shares = np.array([np.divide(SHARES[kind], kinds.count(kind)) for kind in kinds])
    return (shares / shares.sum(axis=0)).T


def _fast_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it; emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def _losses(network: BoundaryNetwork, crops: Crops, folders: Folders) -> dict[str, Tensor]:
    with _fast_precision(crops.images.device):
        logits, embedding = network(crops.images, network.look(crops.images, folders))
    boundary = functional.binary_cross_entropy_with_logits(
        logits.float(), crops.targets, pos_weight=crops.targets.new_full((), BOUNDARY_WEIGHT)
    )
    return {"boundary": boundary, "pairs": _pair_loss(embedding.float(), crops.humans)}


def _pair_loss(embedding: Tensor, humans: Tensor) -> Tensor:
    """Cross-entropy of P(same) = σ(4 − |e_a − e_b|) against the share of annotators who agree.

    embedding: (B, E, n, n). humans: (B, A, n, n).
    """
    side, device = embedding.shape[-1], embedding.device
    first = torch.randint(side, (2, PAIRS), device=device)
    reach = side ** (0.25 + 0.75 * torch.rand(PAIRS, device=device))
    second = (first + torch.randn(2, PAIRS, device=device) * reach).round().long() % side
    a, b = (row * side + column for row, column in (first, second))
    labels, vectors = humans.flatten(2), embedding.flatten(2)
    gap = vectors.index_select(2, a) - vectors.index_select(2, b)
    distance = (gap.square().sum(1) + 1e-4).sqrt()
    same = (labels[..., a] == labels[..., b]).float().mean(1)
    return functional.binary_cross_entropy_with_logits(EVEN_DISTANCE - distance, same)
