"""Recognising flat artwork, in which a filter's ringing must not pass for texture."""

import torch
from torch import Tensor

from segprob.types import Picture

MOST_COLOURS = 32
MOST_EDGE_SHARE = 0.06
TINY_IMAGE_EDGES = 4


def is_flat(picture: Picture) -> bool:
    """Whether the picture is a few exact colours, each of which fills areas or draws lines.

    A photograph on a blank background has too many colours, a binary texture too many edges,
    and a smoothed drawing has colours that occur only along its edges.
    """
    pixels, valid = picture.pixels, picture.valid
    count = pixels[0].numel() if valid is None else int(valid.count_nonzero())
    sample = pixels.flatten(1) if valid is None else pixels[:, valid]
    if len(_codes(sample[:, :: 1 + count // 5000]).unique()) > MOST_COLOURS:
        return False
    codes = _codes(pixels) if valid is None else _codes(pixels).masked_fill_(~valid, -1)
    below, right = codes[:-1] != codes[1:], codes[:, :-1] != codes[:, 1:]
    edges = int(below.count_nonzero() + right.count_nonzero())
    if valid is not None:
        edges -= int((valid[:-1] != valid[1:]).sum() + (valid[:, :-1] != valid[:, 1:]).sum())
    if edges > max(2 * MOST_EDGE_SHARE * count, min(TINY_IMAGE_EDGES * count**0.5, count / 2)):
        return False
    # Only pixels on an edge can lack a like neighbour, so they are the ones to count.
    colours, on_edge = codes[:-1, :-1][below[:, :-1] | right[:-1]].unique(return_counts=True)
    lonely = codes[:-1, :-1][below[:, :-1] & right[:-1]]
    alone = torch.bincount(torch.searchsorted(colours, lonely), minlength=len(colours))
    doubtful = colours[(alone > on_edge / 2) & (colours != -1)]
    if len(colours) <= 2 or len(colours) > MOST_COLOURS:
        return len(colours) <= 2
    return all((codes == colour).sum() > 2 * (lonely == colour).sum() for colour in doubtful)


def colour_numbers(picture: Picture) -> Tensor:
    """(H, W): each pixel's place among the picture's distinct colours."""
    return _codes(picture.pixels).unique(return_inverse=True)[1]


def _codes(pixels: Tensor) -> Tensor:
    codes = torch.zeros_like(pixels[0], dtype=torch.int64)
    for channel in pixels:
        codes.mul_(65_537).add_((channel * 65_535).round_().int())
    return codes
