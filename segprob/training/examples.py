"""What the boundary network learns from: photographs, mosaics of their textures, and stimuli."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch
from scipy import ndimage
from skimage.segmentation import find_boundaries
from torch import Tensor

from segprob.core.picture import Picture
from segprob.core.reading import read_picture
from segprob.io.datasets import Sample
from segprob.numerics.resample import subsample, working_size
from segprob.stimuli.layouts import texture_mosaic
from segprob.training.course import Course
from segprob.training.stimuli import random_stimulus

FOLDS = 2
STIMULI_PER_PHOTOGRAPH = 4
NATIVE_PIXELS = 321 * 481
MOSAIC_SIZE, MOSAIC_CELLS = (336, 336), (3, 6)
# The shares of mosaics that are grey, and whose cells are levelled in mean and contrast.
GREY_SHARE, LEVELLED_SHARE = 0.8, 0.6
# A texture is a square of this side or more, whose rows differ by this much on average.
LEAST_TEXTURE_SIDE, LEAST_TEXTURE_STEP = 96, 0.015


Kind = Literal["photograph", "mosaic", "stimulus"]


class Example(NamedTuple):
    """image: (3, H, W) and target: (2, H, W), as bytes. humans: (A, H, W) labels.

    Every photograph that went into it lies in its ``fold``.
    """

    image: Tensor
    target: Tensor
    humans: Tensor
    kind: Kind
    fold: int

    @classmethod
    def of(cls, image: Tensor, humans: Tensor, kind: Kind, fold: int) -> "Example":
        image, target = ((255 * x).round().byte() for x in (image, boundary_target(humans)))
        return cls(image, target, humans.short(), kind, fold)

    def to(self, device: torch.device) -> "Example":
        maps = (x.to(device) for x in (self.image, self.target, self.humans))
        return Example._make([*maps, self.kind, self.fold])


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


def photographs_of(samples: Sequence[Sample], course: Course) -> list[Example]:
    dealt = [(sample, index % FOLDS) for index, sample in enumerate(samples)]
    return course.each(_photograph, dealt, "photographs")


def synthetic_examples(
    photographs: Sequence[Example], course: Course, stimuli: bool
) -> list[Example]:
    """For each photograph, a mosaic of its fold's textures, and perhaps stimuli."""
    examples, folds = [], [example.fold for example in photographs]
    for fold in range(FOLDS):
        own = [example for example in photographs if example.fold == fold]
        textures = [patch for x in own for patch in textures_in(x.image / 255, x.target[1] == 0)]
        if len(textures) > 1:
            random = np.random.default_rng(fold)
            chosen = [(_some_of(textures, random), fold) for _ in own]
            examples += course.each(_mosaic, chosen, "mosaics")
    if stimuli:
        examples += course.each(_stimulus, folds * STIMULI_PER_PHOTOGRAPH, "stimuli")
    return examples


def _photograph(item: tuple[Sample, int], random: np.random.Generator) -> Example:
    sample, fold = item
    return Example.of(*read_example(sample), "photograph", fold)


def _stimulus(fold: int, random: np.random.Generator) -> Example:
    return _from_arrays(*random_stimulus(random), "stimulus", fold)


def textures_in(image: Tensor, clear: Tensor) -> Iterator[np.ndarray]:
    """The largest squares that are not flat, where an (H, W) map is clear of annotators' lines."""
    free = np.pad(clear.numpy(), 1)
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


def _some_of(textures: Sequence[np.ndarray], random: np.random.Generator) -> list[np.ndarray]:
    count = min(len(textures), int(random.integers(*MOSAIC_CELLS, endpoint=True)))
    return [textures[index] for index in random.choice(len(textures), count, replace=False)]


def _mosaic(item: tuple[list[np.ndarray], int], random: np.random.Generator) -> Example:
    """Mostly grey and levelled, so that texture alone has to tell the cells apart."""
    (textures, fold), chosen = item, []
    grey, levelled = random.random() < GREY_SHARE, random.random() < LEVELLED_SHARE
    for texture in textures:
        patch = np.rot90(texture, int(random.integers(4)))
        patch = patch.mean(2, keepdims=True).repeat(3, 2) if grey else patch
        if levelled:
            patch = 0.5 + (patch - patch.mean()) / patch.std() * random.uniform(0.14, 0.22)
        chosen.append(patch.clip(0, 1).astype(np.float32))
    image, labels = texture_mosaic(chosen, MOSAIC_SIZE, random)
    return _from_arrays(image, labels[None], "mosaic", fold)


def _from_arrays(image: np.ndarray, labels: np.ndarray, kind: Kind, fold: int) -> Example:
    """From an (H, W, 3) image and (A, H, W) annotations."""
    pixels = torch.from_numpy(image).permute(2, 0, 1).contiguous()
    return Example.of(pixels, torch.from_numpy(labels), kind, fold)
