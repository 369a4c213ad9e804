"""What the boundary network sees in a photograph, and its averages over superpixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from segprob.contours import backbone
from segprob.contours.backbone import Folders, Frozen
from segprob.contours.network import EMBEDDING, EMBEDDING_STRIDE, BoundaryNetwork
from segprob.contours.transformer import PATCH, WIDTH
from segprob.core.picture import Picture
from segprob.errors import MAX_PIXELS
from segprob.io.weights import load_stage
from segprob.numerics.groups import group_means
from segprob.numerics.pca import principal_scores
from segprob.numerics.resample import resize, working_size
from segprob.runtime import exact_convolutions, to_host

LEAST_NETWORK_PIXELS = 60_000
LONGEST_NETWORK_SIDE = 2048
# The blocks whose tokens describe regions, from texture to object, as places in BLOCKS.
DESCRIBING_BLOCKS = (1, 2, 3)
TOKEN_AXES = 24


@dataclass(frozen=True)
class Cues:
    """line, near: (H, W), the probability that an annotator's line passes here, and near here.

    embedding: (E, h, w) and deep: (3·TOKEN_AXES, h', w') lie on coarser grids, whose cells are
    ``cell`` times their stride wide in the picture's pixels. All are on the host.
    """

    line: Tensor
    near: Tensor
    embedding: Tensor
    deep: Tensor | None
    cell: tuple[float, float]

    def map(self, change: Callable[[Tensor], Tensor]) -> "Cues":
        maps = {name: change(x) for name, x in vars(self).items() if isinstance(x, Tensor)}
        return replace(self, **maps)  # type: ignore[arg-type]

    def region_means(self, sites: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """(S, n) over (H, W) sites: the embedding, and then the deep features if there are any."""
        parts = [self._pool(self.embedding, EMBEDDING_STRIDE, sites, weight)]
        if self.deep is not None:
            parts.append(self._pool(self.deep, PATCH, sites, weight))
        return np.hstack(parts)

    def _pool(self, grid: Tensor, stride: int, sites: np.ndarray, weight: np.ndarray) -> np.ndarray:
        rows, columns = (
            ((np.arange(side) + 0.5) / (cell * stride)).astype(int)
            for side, cell in zip(sites.shape, self.cell, strict=True)
        )
        cells = rows[:, None] * grid.shape[2] + columns
        return group_means(sites, weight, grid.flatten(1).T.numpy(), cells)


def cues_of(
    pictures: Sequence[Picture],
    kind: type[BoundaryNetwork],
    weights: str | None,
    folders: Folders,
    mirrored: bool = False,
) -> list[Cues]:
    """What a trained network of this kind sees in each picture."""
    network = load_stage(kind, kind.stage, weights, pictures[0].pixels.device)
    return extract_cues([picture.photograph() for picture in pictures], network, folders, mirrored)


def extract_cues(
    photographs: Sequence[Tensor],
    network: BoundaryNetwork,
    folders: Folders,
    mirrored: bool = False,
) -> list[Cues]:
    """Run the network on (3, H, W) images, those of one size together and small ones enlarged.

    mirrored: whether a network without a backbone also looks at the mirror image.
    """
    cues = {}
    for size in {(image.shape[1], image.shape[2]) for image in photographs}:
        chosen = [n for n, image in enumerate(photographs) if image.shape[1:] == size]
        height, width = working_size(size, MAX_PIXELS, LEAST_NETWORK_PIXELS)
        seen = min(height, LONGEST_NETWORK_SIDE), min(width, LONGEST_NETWORK_SIDE)
        padded = torch.stack([backbone.pad_to_tiles(resize(photographs[n], seen)) for n in chosen])
        with exact_convolutions:
            frozen = network.look(padded, folders)
            logits, embedding = network(padded, frozen)
            if mirrored:
                logits, embedding = _with_mirror_image(network, padded, logits, embedding)
        lines = resize(logits[..., : seen[0], : seen[1]].sigmoid().flatten(0, 1), size)
        described = [] if frozen.tokens is None else [_describe(frozen.tokens)]
        batch = to_host([lines.unflatten(0, (-1, 2)).contiguous(), embedding, *described])
        for n, (line, near), own, *deep in zip(chosen, *batch, strict=True):
            cell = size[0] / seen[0], size[1] / seen[1]
            cues[n] = Cues(line, near, own, next(iter(deep), None), cell)
    return [cues[n] for n in range(len(photographs))]


def _with_mirror_image(
    network: BoundaryNetwork, images: Tensor, logits: Tensor, embedding: Tensor
) -> tuple[Tensor, Tensor]:
    """The mean of two looks.

    Only an embedding's distances have meaning, so the two are joined on their principal axes.
    """
    other_logits, other = (maps.flip(3) for maps in network(images.flip(3), Frozen()))
    both = torch.cat([embedding, other], 1).flatten(2) / 2**0.5
    return (logits + other_logits) / 2, principal_scores(both, EMBEDDING).view(embedding.shape)


def _describe(tokens: Tensor) -> Tensor:
    """(B, 3·TOKEN_AXES, h, w): each describing block on its image's own principal axes."""
    blocks = tokens.flatten(2).split(WIDTH, 1)
    described = torch.stack([blocks[block] for block in DESCRIBING_BLOCKS], 1)
    scores = principal_scores(described, TOKEN_AXES) / WIDTH**0.5
    return scores.flatten(1, 2).unflatten(2, tokens.shape[2:])
