"""What a user may already know about an image: scribbles, starting probabilities, contours."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from segprob.data.images import check_aligned, full_strength, naming_source, split_alpha, to_array
from segprob.data.labels import read_label_image, read_mat
from segprob.errors import MAX_SEGMENTS, InputError
from segprob.types import UNMARKED, Picture


def read_scribbles(source: Any, picture: Picture) -> Tensor:
    """(H, W) segment numbers, in the order of the map's values, and UNMARKED elsewhere.

    Unmarked pixels are the negative or transparent ones if there are any, and otherwise 0, or
    the commonest value in a map without 0, such as strokes on white paper.
    """
    labels = read_label_image(source)
    with naming_source(source):
        check_aligned("scribble map", labels.shape, picture.size)
        values, counts = np.unique(labels, return_counts=True)
        paper = values[counts.argmax()] if counts.max() > labels.size / 2 else 0
        marked = labels >= 0 if values[0] < 0 else labels != paper
        if picture.valid is not None:
            marked &= picture.valid.numpy()
        values, numbers = np.unique(labels[marked], return_inverse=True)
        if not 2 <= len(values) <= MAX_SEGMENTS:
            raise InputError(
                f"the scribbles mark {len(values)} segments inside the mask; "
                f"mark 2 to {MAX_SEGMENTS} with a hard-edged brush, and leave the rest 0"
            )
        scribbles = np.full(labels.shape, UNMARKED, np.int16)
        scribbles[marked] = numbers
        return torch.from_numpy(scribbles)


def read_prior(source: Any, picture: Picture) -> Tensor:
    """(K, H, W) probabilities from an array, a ``.npy`` file or an earlier result's file."""
    with naming_source(source):
        maps = source
        if isinstance(source, str | os.PathLike):
            maps = np.load(source, allow_pickle=False)
            maps = maps if isinstance(maps, np.ndarray) else maps["probs"]
        maps = maps.detach().cpu().float() if isinstance(maps, Tensor) else maps
        maps = np.asarray(maps).astype(np.float32)
        if maps.shape[1:] != picture.size or len(maps) > MAX_SEGMENTS:
            raise InputError(
                f"the prior is {maps.shape}; give (K, {picture.size[0]}, {picture.size[1]})"
            )
        if picture.valid is not None:
            maps[:, ~picture.valid.numpy()] = 1
        if not (np.isfinite(maps).all() and maps.min() >= 0):
            raise InputError("the prior holds negative or NaN values; give probabilities")
        maps += 1e-12
        return torch.from_numpy(maps / maps.sum(axis=0))


def read_contours(source: Any, picture: Picture) -> Tensor:
    """(H, W) strengths in [0, 1], from an image, an array or a ``ucm2`` file."""
    with naming_source(source):
        is_mat = isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".mat"
        values, _ = split_alpha(to_array(read_mat(Path(source))["ucm2"] if is_mat else source))
        strength = values.max(axis=2).astype(np.float32)
        if strength.shape == tuple(2 * side + 1 for side in picture.size):
            strength = strength[2::2, 2::2]
        check_aligned("contour map", strength.shape, picture.size)
        if picture.valid is not None:
            strength = np.where(picture.valid.numpy(), strength, 0)
        if not (np.isfinite(strength).all() and strength.min() >= 0):
            raise InputError("the contour map holds negative or NaN values; give 0 to 1")
        return torch.from_numpy(strength / np.float32(full_strength(strength.max())))
