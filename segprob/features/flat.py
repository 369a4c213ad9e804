"""Recognising flat artwork, in which a filter's ringing must not pass for texture."""

import torch
from torch import Tensor

from segprob.types import Picture

MOST_EDGE_SHARE = 0.06
TINY_IMAGE_EDGES = 4


def is_flat(picture: Picture) -> bool:
    """Whether nearly every pixel exactly equals its neighbours, in a few dozen colours at most.

    A photograph on a blank background has too many colours, and a binary texture too many edges.
    """
    pixels, valid = picture.pixels, picture.weight > 0
    edges = 0
    for axis in (0, 1):
        length = valid.shape[axis] - 1
        both = valid.narrow(axis, 0, length) & valid.narrow(axis, 1, length)
        differs = pixels.narrow(axis + 1, 0, length) != pixels.narrow(axis + 1, 1, length)
        edges += int((differs.any(0) & both).count_nonzero())
    count = int(valid.count_nonzero())
    if edges > max(2 * MOST_EDGE_SHARE * count, min(TINY_IMAGE_EDGES * count**0.5, count / 2)):
        return False
    return len(_codes(pixels)[valid][:: 1 + count // 500_000].unique()) <= 64


def colour_numbers(picture: Picture) -> Tensor:
    """(H, W): each pixel's place among the picture's distinct colours."""
    return _codes(picture.pixels).unique(return_inverse=True)[1]


def _codes(pixels: Tensor) -> Tensor:
    codes = torch.zeros_like(pixels[0], dtype=torch.int64)
    for channel in pixels:
        codes.mul_(65_537).add_((channel * 65_535).round_().int())
    return codes
