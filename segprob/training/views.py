"""Training examples for the boundary network: augmented views and mosaics, cached on disk."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from tqdm import tqdm

from segprob.checkpoints import load_tensors, save_tensors
from segprob.data.images import read_picture
from segprob.data.labels import read_label_maps
from segprob.data.synthetic import texture_mosaic
from segprob.features.backbone import pad_to_tiles, tokens
from segprob.resample import resize, subsample, working_size
from segprob.types import Picture, Sample

NATIVE_PIXELS = 321 * 481
# Scale, mirrored, quarter turns, grey. The first view is the image itself.
VIEWS = (
    (1.0, False, 0, False),
    (0.85, True, 0, False),
    (1.25, True, 0, False),
    (0.7, False, 0, False),
    (1.0, True, 0, True),
    (0.9, False, 1, False),
)
MOSAIC_SIZE = (336, 336)
LEAST_TEXTURE_SIDE = 96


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
    maps = read_label_maps(sample.truths, picture.size)
    humans = np.stack([np.unique(labels, return_inverse=True)[1] for labels in maps])
    image = picture.at(size).photograph()
    return image, subsample(torch.from_numpy(humans), size)


def photograph_of(image: Tensor) -> Picture:
    """A Picture of (3, H, W) values that lie in [0, 1] already."""
    pixels = image[:1] if (image == image[0]).all() else image
    return Picture(pixels, torch.zeros(len(pixels)), torch.ones(len(pixels)))


def boundary_target(humans: Tensor) -> Tensor:
    """(2, H, W): the share of annotators whose line passes here, and within 2.5 pixels."""
    target = np.zeros((2, *humans.shape[1:]), np.float32)
    for labels in humans.numpy():
        cross = ndimage.generate_binary_structure(2, 1)
        sides = ndimage.maximum_filter(labels, footprint=cross) != ndimage.minimum_filter(
            labels, footprint=cross
        )
        if sides.any():
            distance = ndimage.distance_transform_edt(~sides)
            target += np.exp(-(distance**2) / 1.2), distance <= 2
    return torch.from_numpy(target / len(humans))


def cache_views(
    samples: Sequence[Sample],
    folder: Path,
    folds: int,
    backbone: str | None,
    deep: bool,
    device: torch.device,
) -> list[View]:
    """Write the views of every sample, and one mosaic for each, unless they are there already."""
    views = []

    @cache
    def textures(fold: int) -> list[np.ndarray]:
        return [patch for s in samples[fold::folds] for patch in textures_in(*read_example(s))]

    for index, sample in enumerate(tqdm(samples, "views", disable=None)):
        kinds = ["photo", "mirrored", *["augmented"] * (len(VIEWS) - 2), "mosaic"]
        own = [
            View(folder / f"{sample.id}-{number}.safetensors", index % folds, kind)
            for number, kind in enumerate(kinds)
        ]
        if not own[-1].path.exists() and len(textures(index % folds)) < 2:
            own.pop()
        views += own
        if all(view.path.exists() for view in own):
            continue
        examples = list(_augment(*read_example(sample)))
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
    native = device.type == "cuda" or torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def _augment(image: Tensor, humans: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    target = boundary_target(humans)
    for scale, mirrored, turns, grey in VIEWS:
        size = round(image.shape[1] * scale), round(image.shape[2] * scale)
        parts = resize(image, size), subsample(humans, size), resize(target, size)
        view, labels, lines = (
            (part.flip(2) if mirrored else part).rot90(turns, (1, 2)) for part in parts
        )
        yield view.mean(0).expand(3, -1, -1) if grey else view, labels, lines


def textures_in(image: Tensor, humans: Tensor) -> Iterator[np.ndarray]:
    """The largest squares that no annotator's line crosses and that are not flat."""
    free = np.pad(boundary_target(humans)[1].numpy() == 0, 1)
    for _ in range(2):
        reach = ndimage.distance_transform_cdt(free, "chessboard")[1:-1, 1:-1]
        row, column = np.unravel_index(reach.argmax(), reach.shape)
        half = reach[row, column] - 1
        if 2 * half < LEAST_TEXTURE_SIDE:
            return
        patch = image[:, row - half : row + half, column - half : column + half]
        if patch.diff(dim=1).abs().mean() > 0.015:
            yield patch.permute(1, 2, 0).numpy()
        free[row - half : row + half, column - half : column + half] = False


def _mosaic(
    textures: Sequence[np.ndarray], random: np.random.Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """Mostly grey and levelled, so that texture alone has to tell the cells apart."""
    count = min(len(textures), int(random.integers(3, 7)))
    grey, levelled, chosen = random.random() < 0.8, random.random() < 0.6, []
    for index in random.choice(len(textures), count, replace=False):
        patch = np.rot90(textures[index], int(random.integers(4)))
        patch = patch.mean(2, keepdims=True).repeat(3, 2) if grey else patch
        if levelled:
            patch = 0.5 + (patch - patch.mean()) / patch.std() * random.uniform(0.14, 0.22)
        chosen.append(patch.clip(0, 1).astype(np.float32))
    image, labels = texture_mosaic(chosen, MOSAIC_SIZE, random)
    humans = torch.from_numpy(labels)[None]
    return torch.from_numpy(image).permute(2, 0, 1), humans, boundary_target(humans)
