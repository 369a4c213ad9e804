"""Random views of examples: scaled, turned, mirrored and exposed anew, on their device."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.transforms.v2 import functional as transforms

from segprob.contours.network import EMBEDDING_STRIDE
from segprob.training.examples import Example

CROP = 280
# Each crop keeps this many annotators, some twice where there are fewer.
ANNOTATORS = 6
MOST_ZOOM, MOST_TILT = 1.45, np.radians(15)
# The chances that a photograph keeps its own pixels, is turned by any angle, and loses its colour.
EXACT_CHANCE, TURN_CHANCE, GREY_CHANCE = 0.3, 0.3, 0.1
NOISE_CHANCE = 0.2


class Crops(NamedTuple):
    """images: (B, 3, n, n) and targets: (B, 2, n, n), in [0, 1].

    humans: (B, ANNOTATORS, n/4, n/4) labels, on the embedding's grid.
    """

    images: Tensor
    targets: Tensor
    humans: Tensor


def random_crops(examples: Sequence[Example], random: np.random.Generator) -> Crops:
    """One crop of each example. Past its frame, an example is reflected."""
    placements = np.stack([_placement(example, random) for example in examples], dtype=np.float32)
    matrices = torch.from_numpy(placements).to(examples[0].image.device, non_blocking=True)
    grids = functional.affine_grid(matrices, [len(examples), 1, CROP, CROP], align_corners=False)
    centres = slice(EMBEDDING_STRIDE // 2, None, EMBEDDING_STRIDE)
    crops = []
    for example, grid in zip(examples, grids, strict=True):
        image = _resampled(example.image, grid, "bicubic").div_(255).clamp_(0, 1)
        target = _resampled(example.target, grid, "bilinear").div_(255)
        humans = _resampled(example.humans, grid[centres, centres], "nearest")
        kept = np.resize(random.permutation(len(humans)), ANNOTATORS)
        exposed = _exposed(image, example.kind == "photograph", random)
        crops.append((exposed, target, torch.stack([humans[n] for n in kept.tolist()])))
    return Crops(*map(torch.stack, zip(*crops, strict=True)))


def _resampled(maps: Tensor, grid: Tensor, mode: str) -> Tensor:
    return functional.grid_sample(maps[None].float(), grid[None], mode, "reflection", False)[0]


def _placement(example: Example, random: np.random.Generator) -> np.ndarray:
    """(2, 3): from the crop's (x, y) to the example's, each running from −1 to 1."""
    zoom, angle = 1.0, 0.0
    if example.kind != "photograph":
        angle = random.integers(4) * np.pi / 2
    elif random.random() > EXACT_CHANCE:
        zoom = MOST_ZOOM ** random.uniform(-1, 1)
        angle = random.uniform(-1, 1) * (np.pi if random.random() < TURN_CHANCE else MOST_TILT)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    mirror, sides = np.array([random.choice([-1, 1]), 1]), np.array(example.image.shape[:0:-1])
    span = round(CROP / zoom)
    corner = random.integers(np.minimum(0, sides - span), np.maximum(0, sides - span) + 1)
    return np.c_[turn * mirror * span / sides[:, None], (2 * corner + span) / sides - 1]


def _exposed(image: Tensor, is_photograph: bool, random: np.random.Generator) -> Tensor:
    """Another exposure of a (3, H, W) image in [0, 1]. Synthetic ones keep their colours."""
    image = transforms.adjust_gamma(image, random.uniform(0.75, 1.3))
    if is_photograph:
        tinted = torch.stack([channel * random.uniform(0.9, 1.1) for channel in image])
        saturation = 0.0 if random.random() < GREY_CHANCE else random.uniform(0.6, 1.4)
        image = transforms.adjust_saturation(tinted, saturation)
    contrast, middle = random.uniform(0.75, 1.15), random.uniform(0.42, 0.58)
    image = (image - 0.5) * contrast + middle
    if random.random() < NOISE_CHANCE:
        image = image + random.uniform(0, 0.04) * torch.randn_like(image[:1])
    return image.clamp(0, 1)
