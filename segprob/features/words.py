"""Colour words and textons: each pixel's nearest of 128 prototypes found in its own image."""

import math
from functools import lru_cache

import torch
from torch import Tensor

from segprob.features.steerable import mirrored
from segprob.numerics.kmeans import nearest_centre, refine_centres
from segprob.runtime import exact_convolutions, to_host

WORDS = 128
SAMPLE = 6000
STEPS = 6
REACH = 12
CONTRAST = 0.03
MOST_UNSAMPLED = 60_000
# Lightness counts for less than hue, since shading varies it within one surface.
LAB_WEIGHTS = 0.5, 1, 1


@lru_cache(maxsize=1)
def texton_filters() -> Tensor:
    """(26, 25, 25): at two scales, a Laplacian and six elongated first and second derivatives."""
    down, across = torch.meshgrid(*[torch.arange(-REACH, REACH + 1.0)] * 2, indexing="ij")
    filters = []
    for scale in (1, 2):
        for angle in (math.pi * turn / 6 for turn in range(6)):
            normal = (across * math.cos(angle) + down * math.sin(angle)) / scale
            along = (down * math.cos(angle) - across * math.sin(angle)) / (2 * scale)
            bell = torch.exp(-(normal**2 + along**2) / 2)
            filters += [normal * bell, (normal**2 - 1) * bell]
        radius = (down**2 + across**2) / scale**2
        filters.append((radius - 2) * torch.exp(-radius / 2))
    bank = torch.stack(filters)
    bank = bank - bank.mean((1, 2), keepdim=True)
    return bank / bank.abs().sum((1, 2), keepdim=True)


def texture_responses(lightness: Tensor, stride: int) -> Tensor:
    """(26, H/stride, W/stride), with each response vector's length compressed (Weber's law)."""
    rows, columns = (
        mirrored(n, REACH)[: n + 2 * REACH].to(lightness.device) for n in lightness.shape
    )
    padded, bank = lightness[rows][:, columns], texton_filters().to(lightness)
    with exact_convolutions:
        responses = torch.nn.functional.conv2d(padded[None, None], bank[:, None], stride=stride)[0]
    length = responses.square().sum(0).sqrt().clamp_min(1e-9)
    return responses * (torch.log1p(length / CONTRAST) / length)


def word_counts(
    lab: Tensor, sites: Tensor, weight: Tensor, generator: torch.Generator, device: torch.device
) -> Tensor:
    """(S, 2·WORDS) colour and texton counts over (H, W) sites; large images are sampled.

    The maps and the counts are on the host, and the words are found on ``device``.
    """
    stride, count = 2 if weight.sum() > MOST_UNSAMPLED else 1, int(sites.max()) + 1
    sites, weight = sites[::stride, ::stride].flatten(), weight[::stride, ::stride].flatten()
    valid = weight.nonzero()[:, 0] if weight.any() else weight.argsort()
    drawn = valid[torch.randint(len(valid), (SAMPLE,), generator=generator)].to(device)
    lab = lab.to(device)
    colour = lab[:, ::stride, ::stride] * lab.new_tensor(LAB_WEIGHTS)[:, None, None]
    found = to_host([_words(maps, drawn) for maps in (colour, texture_responses(lab[0], stride))])
    histograms = (torch.bincount(sites * WORDS + words, weight, count * WORDS) for words in found)
    return torch.cat([histogram.view(count, WORDS) for histogram in histograms], 1)


def _words(maps: Tensor, drawn: Tensor) -> Tensor:
    """(N,) for (D, h, w) maps, by k-means on the ``drawn`` pixels."""
    points = maps.flatten(1).T.contiguous()
    sample = points[drawn]
    return nearest_centre(points, refine_centres(sample, sample[:WORDS], STEPS))
