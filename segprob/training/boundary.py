"""Training the boundary network on random crops of cached views."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.transforms.v2 import functional as transforms
from tqdm import trange

from segprob.contours.backbone import PATCH
from segprob.contours.network import EMBEDDING_STRIDE, BoundaryNetwork
from segprob.errors import InputError
from segprob.io.weights import load_tensors, save_tensors
from segprob.training.optimiser import Optimiser
from segprob.training.views import STIMULI, View, fast_precision, turned

CROP = 168
BATCH = 6
PAIRS = 768
BOUNDARY_WEIGHT = 2.0
PAIR_WEIGHT = 0.4
WEIGHT_DECAY = 0.15
LOG_STEPS, CHECKPOINT_STEPS = 10, 200
# Two pixels whose embeddings are this far apart are as likely to be joined as not.
EVEN_DISTANCE = 4
QUARTER_TURN_CHANCES = 0.7, 0.1, 0.1, 0.1
NOISE_CHANCE = 0.2
Log = Callable[[str, float, int], None]


class Phase(NamedTuple):
    """stimuli: how often each synthetic stimulus is shown, beside each other view's 1."""

    steps: int
    rate: float = 4e-3
    stimuli: float = 0.0


def train_network(
    kind: type[BoundaryNetwork],
    views: Sequence[View],
    phase: Phase,
    path: Path,
    device: torch.device,
    log: Log,
    seed: int = 0,
    start: dict[str, Tensor] | None = None,
) -> dict[str, Tensor]:
    """A trained network's weights, kept at ``path``. It goes on from its last checkpoint."""
    if path.exists():
        return load_tensors(path)
    torch.manual_seed(seed)
    network = kind().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if start is not None:
        network.load_state_dict(start)
    optimiser = Optimiser(network, phase.rate, WEIGHT_DECAY)
    checkpoint, done = path.with_suffix(".checkpoint"), 0
    if checkpoint.exists():
        saved = load_tensors(checkpoint)
        network.load_state_dict({name: saved[name] for name in network.state_dict()})
        optimiser.restore(saved)
        done = int(saved["step"])
    shown = {view: phase.stimuli if view.kind in STIMULI else 1.0 for view in views}
    examples = {view: view.load() for view in views if shown[view]}
    usable = [view for view in examples if min(examples[view]["image"].shape[1:]) >= CROP]
    if all(view.kind in STIMULI for view in usable):
        raise InputError(f"training needs images of at least {CROP}×{CROP} pixels")
    chances = np.array([shown[view] for view in usable])
    for step in trange(done, phase.steps, desc=path.stem, disable=None):
        random = np.random.default_rng([seed, step])
        torch.manual_seed(int(random.integers(2**31)))
        chosen = random.choice(len(usable), BATCH, p=chances / chances.sum())
        crops = [_crop(examples[usable[index]], random) for index in chosen]
        losses = _losses(network, crops, device)
        network.zero_grad()
        (losses["boundary"] + PAIR_WEIGHT * losses["pairs"]).backward()
        optimiser.step((step + 0.5) / phase.steps)
        if step % LOG_STEPS == 0:
            for name, loss in losses.items():
                log(f"{path.stem}/{name}", loss.item(), step)
        if (step + 1) % CHECKPOINT_STEPS == 0:
            progress = {"step": torch.tensor(step + 1)}
            save_tensors(checkpoint, network.state_dict() | optimiser.state() | progress)
    state = network.state_dict()
    save_tensors(path, {name: w.half() if w.ndim == 4 else w for name, w in state.items()})
    checkpoint.unlink(missing_ok=True)
    return load_tensors(path)


def _crop(example: dict[str, Tensor], random: np.random.Generator) -> dict[str, Tensor]:
    """A crop on the patch grid, with its colours jittered. Tokens cannot be turned or flipped."""
    row, column = (random.integers((n - CROP) // PATCH + 1) for n in example["image"].shape[1:])
    window = np.s_[:, row * PATCH : row * PATCH + CROP, column * PATCH : column * PATCH + CROP]
    crop = {name: example[name][window] for name in ("image", "target", "humans")}
    if "tokens" in example:
        side = CROP // PATCH
        crop["tokens"] = example["tokens"][row : row + side, column : column + side]
    else:
        mirrored, turns = random.random() < 0.5, random.choice(4, p=QUARTER_TURN_CHANCES)
        crop = {name: turned(maps, mirrored, turns) for name, maps in crop.items()}
    return crop | {"image": _jitter(transforms.to_dtype(crop["image"], scale=True), random)}


def _jitter(image: Tensor, random: np.random.Generator) -> Tensor:
    """Another exposure of a (3, H, W) image in [0, 1]. Grey stays grey."""
    image = transforms.adjust_gamma(image, random.uniform(0.75, 1.3))
    if (image != image[0]).any():
        tint = torch.tensor(random.uniform(0.9, 1.1, (3, 1, 1)), dtype=torch.float32)
        image = transforms.adjust_saturation(image, random.uniform(0.6, 1.4)) * tint
    contrast, middle = random.uniform(0.75, 1.15), random.uniform(0.42, 0.58)
    image = (image - 0.5) * contrast + middle
    if random.random() < NOISE_CHANCE:
        grain = torch.zeros_like(image[:1])
        image = image + transforms.gaussian_noise(grain, sigma=random.uniform(0, 0.04), clip=False)
    return image.clamp(0, 1)


def _losses(
    network: BoundaryNetwork, crops: Sequence[dict[str, Tensor]], device: torch.device
) -> dict[str, Tensor]:
    def batch(name: str) -> Tensor:
        return torch.stack([crop[name] for crop in crops]).to(device)

    with fast_precision(device):
        tokens = batch("tokens").permute(0, 3, 1, 2) if "tokens" in crops[0] else None
        if tokens is not None and not torch.is_autocast_enabled(device.type):
            tokens = tokens.float()
        logits, embedding = network(batch("image"), tokens)
    boundary = functional.binary_cross_entropy_with_logits(
        logits.float(), batch("target") / 255, pos_weight=torch.tensor(BOUNDARY_WEIGHT).to(device)
    )
    pairs = [_pair_loss(e, c["humans"].to(device)) for e, c in zip(embedding, crops, strict=True)]
    return {"boundary": boundary, "pairs": torch.stack(pairs).mean()}


def _pair_loss(embedding: Tensor, humans: Tensor) -> Tensor:
    """Cross-entropy of P(same) = σ(4 − |e_a − e_b|) against the share of annotators who agree."""
    side, centre = embedding.shape[-1], EMBEDDING_STRIDE // 2
    first = torch.randint(side, (2, PAIRS))
    reach = side ** (0.25 + 0.75 * torch.rand(PAIRS))
    second = (first + torch.randn(2, PAIRS) * reach).round().long() % side
    a, b = ((point[0] * side + point[1]).to(embedding.device) for point in (first, second))
    labels = humans[:, centre::EMBEDDING_STRIDE, centre::EMBEDDING_STRIDE].flatten(1)
    vectors = embedding.flatten(1).T.float()
    distance = ((vectors[a] - vectors[b]).square().sum(1) + 1e-4).sqrt()
    same = (labels[:, a] == labels[:, b]).float().mean(0)
    return functional.binary_cross_entropy_with_logits(EVEN_DISTANCE - distance, same)
