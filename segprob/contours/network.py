"""The learned boundary and embedding network, with no frozen features, DINO's, or SAM's too."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from segprob.contours import backbone
from segprob.contours.backbone import BLOCKS, STAGE_WIDTHS, Folders, Frozen
from segprob.contours.transformer import PATCH, WIDTH

EMBEDDING = 16
EMBEDDING_STRIDE = 4


def _layer(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    # An even kernel keeps a halved grid centred on the one above it.
    size = 4 if stride == 2 else 3
    convolution = nn.Conv2d(inputs, outputs, size, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _like(maps: Tensor, other: Tensor) -> Tensor:
    return functional.interpolate(maps, other.shape[-2:], mode="bilinear")


class BoundaryNetwork(nn.Module):
    """A small U-Net whose coarsest level lies on the backbone's grid of patches.

    It gives two boundary logits a pixel (an annotator's line passes here; one passes within a
    few pixels), and an embedding in which distance means "different segments".
    """

    stage = "boundary"

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            [
                _layer(3, 16),
                nn.Sequential(_layer(16, 32, stride=2), _layer(32, 32)),
                nn.Sequential(_layer(32, 48, stride=2), _layer(48, 48)),
                nn.Sequential(_layer(48, 64, stride=2), _layer(64, 64)),
            ]
        )
        self.to_patches = nn.Conv2d(64, 96, 1)
        self.context = nn.ModuleList(_layer(96, 96, dilation=step) for step in (1, 2, 4))
        self.from_patches = nn.Sequential(nn.Conv2d(96, 48 * 4, 1), nn.PixelShuffle(2))
        self.narrow = nn.ModuleList(nn.Conv2d(*ends, 1) for ends in ((64, 48), (48, 32), (32, 16)))
        self.up = nn.ModuleList(
            [nn.Sequential(_layer(48, 48), _layer(48, 48)), _layer(32, 32), _layer(16, 16)]
        )
        self.boundary = nn.Conv2d(16, 2, 1)
        self.embed_coarse = nn.Conv2d(96, EMBEDDING, 1)
        self.embed_fine = nn.Conv2d(48, EMBEDDING, 1)

    @staticmethod
    def look(images: Tensor, folders: Folders) -> Frozen:
        """The frozen features that ``forward`` takes."""
        return Frozen()

    def read_patches(self, frozen: Frozen) -> Tensor | float:
        """What the frozen features add on the grid of patches."""
        return 0.0

    def read_levels(self, levels: list[Tensor], frozen: Frozen) -> list[Tensor]:
        """The maps at strides 1, 2, 4 and 8, with what the frozen features add to them."""
        return levels

    def forward(self, images: Tensor, frozen: Frozen) -> tuple[Tensor, Tensor]:
        """(B, 3, H, W) in [0, 1] to logits (B, 2, H, W) and an embedding (B, E, H/4, W/4)."""
        maps, levels = (4 * images - 2).contiguous(memory_format=torch.channels_last), []
        for stage in self.down:
            maps = stage(maps)
            levels.append(maps)
        grid = images.shape[-2] // PATCH, images.shape[-1] // PATCH
        patches = self.to_patches(functional.interpolate(maps, grid, mode="bilinear"))
        patches, levels = patches + self.read_patches(frozen), self.read_levels(levels, frozen)
        for stage in self.context:
            patches = patches + stage(patches)
        maps = levels[2] + _like(self.from_patches(patches), levels[2])
        maps = self.up[0](maps + _like(self.narrow[0](levels[3]), maps))
        embedding = self.embed_fine(maps) + _like(self.embed_coarse(patches), maps)
        for step, level in ((1, levels[1]), (2, levels[0])):
            maps = self.up[step](level + _like(self.narrow[step](maps), level))
        return self.boundary(maps) - 3, embedding


class DeepBoundaryNetwork(BoundaryNetwork):
    """The same network, which also reads the backbone's tokens and how neighbours differ."""

    stage = "boundary_deep"

    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.Dropout2d(0.15), nn.Conv2d(len(BLOCKS) * WIDTH, 96, 1))
        self.contrast = nn.Sequential(
            nn.BatchNorm2d(4 * len(BLOCKS)), nn.Conv2d(4 * len(BLOCKS), 96, 3, padding=1)
        )

    @staticmethod
    def look(images: Tensor, folders: Folders) -> Frozen:
        return Frozen(backbone.tokens(images, folders.backbone))

    def read_patches(self, frozen: Frozen) -> Tensor:
        assert frozen.tokens is not None
        return self.project(frozen.tokens) + self.contrast(_neighbour_similarities(frozen.tokens))


class LargeBoundaryNetwork(DeepBoundaryNetwork):
    """The deep network, which also reads each of SAM's stages at the level nearest to its size."""

    stage = "boundary_large"

    def __init__(self) -> None:
        super().__init__()
        self.from_stages = nn.ModuleList(
            nn.Sequential(nn.Dropout2d(0.1), nn.Conv2d(theirs, ours, 1), _layer(ours, ours))
            for theirs, ours in zip(STAGE_WIDTHS, (32, 48, 64, 96), strict=True)
        )
        self.fuse = nn.Sequential(_layer(64, 64), _layer(64, 64))

    @staticmethod
    def look(images: Tensor, folders: Folders) -> Frozen:
        stages = backbone.stages(images, folders.encoder)
        return Frozen(backbone.tokens(images, folders.backbone), stages)

    def read_patches(self, frozen: Frozen) -> Tensor:
        return super().read_patches(frozen) + self.from_stages[-1](frozen.stages[-1])

    def read_levels(self, levels: list[Tensor], frozen: Frozen) -> list[Tensor]:
        whole, *halved = levels
        *fine, coarse = (
            level + _like(read(stage), level)
            for level, read, stage in zip(halved, self.from_stages, frozen.stages, strict=False)
        )
        return [whole, *fine, coarse + self.fuse(coarse)]


def _neighbour_similarities(tokens: Tensor) -> Tensor:
    """Each block's cosine with the patches right, below and diagonally below: (B, 16, h, w)."""
    height, width = tokens.shape[-2:]
    padded = functional.pad(tokens, (1, 1, 0, 1), mode="replicate").permute(0, 2, 3, 1)
    blocks = padded.unflatten(3, (len(BLOCKS), WIDTH))
    centre, *others = (
        blocks[:, down : down + height, 1 + right : 1 + right + width]
        for down, right in ((0, 0), (0, 1), (1, 0), (1, 1), (1, -1))
    )
    return torch.cat([(centre * other).mean(4) for other in others], 3).permute(0, 3, 1, 2)
