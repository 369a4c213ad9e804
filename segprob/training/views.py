"""Training examples for the boundary network: views, mosaics and stimuli, cached on disk."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from skimage.segmentation import find_boundaries
from torch import Tensor
from torchvision.transforms.v2 import functional as transforms
from tqdm import tqdm

from segprob.contours.backbone import pad_to_tiles, tokens
from segprob.core.picture import Picture
from segprob.core.reading import read_picture
from segprob.io.datasets import Sample
from segprob.io.weights import load_tensors, save_tensors
from segprob.numerics.resample import resize, subsample, working_size
from segprob.stimuli.layouts import texture_mosaic
from segprob.training.stimuli import random_stimulus

NATIVE_PIXELS = 321 * 481
MOSAIC_SIZE, MOSAIC_CELLS = (336, 336), (3, 6)
# The shares of mosaics that are grey, and whose cells are levelled in mean and contrast.
GREY_SHARE, LEVELLED_SHARE = 0.8, 0.6
# A texture is a square of this side or more, whose rows differ by this much on average.
LEAST_TEXTURE_SIDE, LEAST_TEXTURE_STEP = 96, 0.015


class Augmentation(NamedTuple):
    """kind: what the stages after the network may use the view as."""

    kind: str = "augmented"
    scale: float = 1.0
    mirrored: bool = False
    turns: int = 0
    grey: bool = False


VIEWS = (
    Augmentation("photo"),
    Augmentation("mirrored", scale=0.85, mirrored=True),
    Augmentation(scale=1.25, mirrored=True),
    Augmentation(scale=0.7),
    Augmentation(mirrored=True, grey=True),
    Augmentation(scale=0.9, turns=1),
)
# Synthetic stimuli for each photograph. The stages after the network use only the first.
STIMULI = "stimulus", "spare stimulus", "spare stimulus", "spare stimulus"


@dataclass(frozen=True)
class View:
    """A cached example.

    Its file holds ``image`` (3, H, W) and ``target`` (2, H, W) as bytes, ``humans`` (A, H, W)
    and, for the deep network, ``tokens``. Every source image of a view lies in its ``fold``.
    """

    path: Path
    fold: int
    kind: str

    def load(self) -> dict[str, Tensor]:
        return load_tensors(self.path)


def read_example(sample: Sample) -> tuple[Tensor, Tensor]:
    """A (3, H, W) photograph of at most BSDS's size, and its (A, H, W) annotations."""
    picture = read_picture(sample.image)
    size = working_size(picture.size, NATIVE_PIXELS)
    maps = sample.annotations(picture.size).labels
    humans = np.stack([np.unique(labels, return_inverse=True)[1] for labels in maps])
    image = picture.reduced(size).photograph()
    return image, subsample(torch.from_numpy(humans), size)


def photograph_of(image: Tensor) -> Picture:
    """A Picture of (3, H, W) values that lie in [0, 1] already."""
    return Picture.of_scaled(image[:1] if (image == image[0]).all() else image)


def boundary_target(humans: Tensor) -> Tensor:
    """(2, H, W): the share of annotators whose line passes here, and within 2.5 pixels."""
    target = np.zeros((2, *humans.shape[1:]), np.float32)
    for labels in humans.numpy():
        sides = find_boundaries(labels, connectivity=1, mode="thick")
        if sides.any():
            distance = ndimage.distance_transform_edt(~sides)
            target += np.exp(-(distance**2) / 1.2), distance <= 2
    return torch.from_numpy(target / len(humans))


def cache_views(
    samples: Sequence[Sample],
    folder: Path,
    folds: int,
    device: torch.device,
    deep: bool = False,
    backbone: str | None = None,
) -> list[View]:
    """Write every sample's views, stimuli and mosaic, unless they are there already."""
    views = []

    @cache
    def textures(fold: int) -> list[np.ndarray]:
        return [patch for s in samples[fold::folds] for patch in textures_in(*read_example(s))]

    for index, sample in enumerate(tqdm(samples, "views", disable=None)):
        kinds = [*(view.kind for view in VIEWS), *STIMULI, "mosaic"]
        own = [
            View(folder / f"{index}-{number}.safetensors", index % folds, kind)
            for number, kind in enumerate(kinds)
        ]
        if not own[-1].path.exists() and len(textures(index % folds)) < 2:
            own.pop()
        views += own
        if all(view.path.exists() for view in own):
            continue
        examples = list(_augment(*read_example(sample)))
        for number in range(len(STIMULI)):
            examples.append(_example(*random_stimulus(np.random.default_rng([index, number]))))
        if own[-1].kind == "mosaic":
            examples.append(_mosaic(textures(index % folds), np.random.default_rng(index)))
        for view, (image, humans, target) in zip(own, examples, strict=True):
            tensors = {
                "image": (255 * image).round().byte(),
                "target": (255 * target).round().byte(),
                "humans": humans.short(),
            }
            if deep:
                with torch.no_grad(), fast_precision(device):
                    grid = tokens(pad_to_tiles(image)[None].to(device), backbone)
                tensors["tokens"] = grid[0].permute(1, 2, 0).bfloat16()
            save_tensors(view.path, tensors)
    return views


def fast_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it; emulated, it is slower than float32."""
    native = device.type == "cuda" or torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def _augment(image: Tensor, humans: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    target = boundary_target(humans)
    for view in VIEWS:
        size = round(image.shape[1] * view.scale), round(image.shape[2] * view.scale)
        parts = resize(image, size), subsample(humans, size), resize(target, size)
        seen, labels, lines = (turned(part, view.mirrored, view.turns) for part in parts)
        yield transforms.rgb_to_grayscale(seen, 3) if view.grey else seen, labels, lines


def turned(maps: Tensor, mirrored: bool, turns: int) -> Tensor:
    """(C, H, W) maps, mirrored and then given quarter turns."""
    return (transforms.horizontal_flip(maps) if mirrored else maps).rot90(turns, (1, 2))


def textures_in(image: Tensor, humans: Tensor) -> Iterator[np.ndarray]:
    """The largest squares that no annotator's line crosses and that are not flat."""
    _, near = boundary_target(humans).numpy()
    free = np.pad(near == 0, 1)
    for _ in range(2):
        reach = ndimage.distance_transform_cdt(free, "chessboard")[1:-1, 1:-1]
        row, column = np.unravel_index(reach.argmax(), reach.shape)
        half = reach[row, column] - 1
        if 2 * half < LEAST_TEXTURE_SIDE:
            return
        patch = image[:, row - half : row + half, column - half : column + half]
        if patch.diff(dim=1).abs().mean() > LEAST_TEXTURE_STEP:
            yield patch.permute(1, 2, 0).numpy()
        free[row - half : row + half, column - half : column + half] = False


def _mosaic(
    textures: Sequence[np.ndarray], random: np.random.Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """Mostly grey and levelled, so that texture alone has to tell the cells apart."""
    count = min(len(textures), int(random.integers(*MOSAIC_CELLS, endpoint=True)))
    grey, levelled = random.random() < GREY_SHARE, random.random() < LEVELLED_SHARE
    chosen = []
    for index in random.choice(len(textures), count, replace=False):
        patch = np.rot90(textures[index], int(random.integers(4)))
        patch = patch.mean(2, keepdims=True).repeat(3, 2) if grey else patch
        if levelled:
            patch = 0.5 + (patch - patch.mean()) / patch.std() * random.uniform(0.14, 0.22)
        chosen.append(patch.clip(0, 1).astype(np.float32))
    image, labels = texture_mosaic(chosen, MOSAIC_SIZE, random)
    return _example(image, labels[None])


def _example(image: np.ndarray, labels: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
    """From an (H, W, 3) image and (A, H, W) annotations."""
    humans = torch.from_numpy(labels)
    return torch.from_numpy(image).permute(2, 0, 1), humans, boundary_target(humans)
