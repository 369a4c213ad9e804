"""What the boundary network sees in a photograph, and its averages over superpixels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from segprob.errors import MAX_PIXELS
from segprob.features import backbone
from segprob.features.network import EMBEDDING_STRIDE, BoundaryNetwork, DeepBoundaryNetwork
from segprob.features.pca import principal_components
from segprob.resample import resize, working_size

LEAST_NETWORK_PIXELS = 60_000
LONGEST_NETWORK_SIDE = 2048
# The blocks whose tokens describe regions, from texture to object, as places in BLOCKS.
DESCRIBING_BLOCKS = (1, 2, 3)
TOKEN_AXES = 24


@dataclass(frozen=True)
class Cues:
    """boundary: (2, H, W), the probability of a line at each pixel and near it.

    embedding: (E, h, w) and deep: (3·TOKEN_AXES, h', w') lie on coarser grids, whose cells are
    ``cell`` times their stride wide in the picture's pixels.
    """

    boundary: Tensor
    embedding: Tensor
    deep: Tensor | None
    cell: tuple[float, float]

    def mean_embedding(self, sites: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """(S, E) over (H, W) sites."""
        return self._pool(self.embedding, EMBEDDING_STRIDE, sites, weight)

    def mean_deep(self, sites: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """(S, 3·TOKEN_AXES) over (H, W) sites."""
        assert self.deep is not None
        return self._pool(self.deep, backbone.PATCH, sites, weight)

    def _pool(self, grid: Tensor, stride: int, sites: np.ndarray, weight: np.ndarray) -> np.ndarray:
        rows, columns = (
            ((np.arange(side) + 0.5) / (cell * stride)).astype(int)
            for side, cell in zip(sites.shape, self.cell, strict=True)
        )
        cells = rows[:, None] * grid.shape[2] + columns
        return site_means(sites, weight, grid.flatten(1).T.cpu().numpy(), cells)


def site_means(
    sites: np.ndarray, weight: np.ndarray, values: np.ndarray, cells: np.ndarray | None = None
) -> np.ndarray:
    """(S, D) weighted means of (n, D) values, which are per pixel or indexed by (H, W) cells."""
    from scipy.sparse import coo_array

    columns = np.arange(sites.size) if cells is None else cells.ravel()
    members = coo_array((weight.ravel(), (sites.ravel(), columns)), (sites.max() + 1, len(values)))
    members = members if cells is None else members.tocsr()
    area = np.bincount(sites.ravel(), weight.ravel())
    return (members @ values / area[:, None]).astype(np.float32)


def extract_cues(
    photographs: Sequence[Tensor],
    network: BoundaryNetwork,
    folder: str | None = None,
    tokens: Tensor | None = None,
) -> list[Cues]:
    """Run the network on (3, H, W) images, those of one size together and small ones enlarged.

    ``tokens``, for images of one size, stand in for the backbone.
    """
    cues = {}
    for size in {(image.shape[1], image.shape[2]) for image in photographs}:
        chosen = [n for n, image in enumerate(photographs) if image.shape[1:] == size]
        height, width = working_size(size, MAX_PIXELS, LEAST_NETWORK_PIXELS)
        seen = min(height, LONGEST_NETWORK_SIDE), min(width, LONGEST_NETWORK_SIDE)
        seen = seen if tokens is None else size
        padded = torch.stack([backbone.pad_to_tiles(resize(photographs[n], seen)) for n in chosen])
        grids = tokens
        if grids is None and isinstance(network, DeepBoundaryNetwork):
            grids = backbone.tokens(padded, folder)
        logits, embedding = network(padded, grids)
        for row, n in enumerate(chosen):
            boundary = resize(logits[row, :, : seen[0], : seen[1]].sigmoid(), size).contiguous()
            deep = None if grids is None else _describe(grids[row])
            cues[n] = Cues(boundary, embedding[row], deep, (size[0] / seen[0], size[1] / seen[1]))
    return [cues[n] for n in range(len(photographs))]


def _describe(tokens: Tensor) -> Tensor:
    """Each describing block on this image's own principal axes, with distances kept."""
    parts = []
    for block in DESCRIBING_BLOCKS:
        values = tokens.split(backbone.WIDTH)[block].flatten(1)
        axes = principal_components(values, most=TOKEN_AXES)
        scores = axes(values) * axes.inverse.norm(dim=0)[:, None] / backbone.WIDTH**0.5
        parts.append(torch.nn.functional.pad(scores, (0, 0, 0, TOKEN_AXES - len(scores))))
    return torch.cat(parts).unflatten(1, tokens.shape[1:])
