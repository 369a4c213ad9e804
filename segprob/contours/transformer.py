"""DINOv2's small vision transformer, with registers (Oquab et al.; Darcet et al.).

timm has the same network, and a test compares the two. Importing timm takes longer than
segmenting a photograph does, so the default model goes without it. The names are its file's.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

DEPTH, WIDTH, HEADS, PATCH = 12, 384, 6, 14
REGISTERS = 4
# The side of the grid of patches for which the places were learned.
TRAINED_GRID = 37


class _Linear(nn.Linear):
    def reset_parameters(self) -> None:
        """The weights come from a file, and drawing them first would import SymPy."""


class _Convolution(nn.Conv2d):
    reset_parameters = _Linear.reset_parameters


def _gains() -> nn.ParameterDict:
    return nn.ParameterDict({"gamma": torch.empty(WIDTH)})


class Block(nn.Module):
    """Attention and then a perceptron, each added to the tokens with a gain for each channel."""

    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH, 1e-6), nn.LayerNorm(WIDTH, 1e-6)
        self.ls1, self.ls2 = _gains(), _gains()
        self.attn = nn.ModuleDict({"qkv": _Linear(WIDTH, 3 * WIDTH), "proj": _Linear(WIDTH, WIDTH)})
        self.mlp = nn.ModuleDict(
            {"fc1": _Linear(WIDTH, 4 * WIDTH), "fc2": _Linear(4 * WIDTH, WIDTH)}
        )

    def forward(self, tokens: Tensor) -> Tensor:
        """(B, n, WIDTH) to the same shape."""
        heads = self.attn["qkv"](self.norm1(tokens)).unflatten(2, (3, HEADS, -1))
        queries, keys, values = heads.permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(queries, keys, values)
        gathered = self.attn["proj"](attended.transpose(1, 2).flatten(2))
        tokens = tokens.addcmul(self.ls1["gamma"], gathered)
        hidden = functional.gelu(self.mlp["fc1"](self.norm2(tokens)))
        return tokens.addcmul(self.ls2["gamma"], self.mlp["fc2"](hidden))


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patch_embed = nn.ModuleDict({"proj": _Convolution(3, WIDTH, PATCH, PATCH)})
        self.pos_embed = nn.Parameter(torch.empty(1, TRAINED_GRID**2, WIDTH))
        self.cls_token = nn.Parameter(torch.empty(1, 1, WIDTH))
        self.reg_token = nn.Parameter(torch.empty(1, REGISTERS, WIDTH))
        self.blocks = nn.ModuleList(Block() for _ in range(DEPTH))
        self.norm = nn.LayerNorm(WIDTH)  # In the file, but past the last block that is read.

    def forward(self, images: Tensor, blocks: Sequence[int]) -> list[Tensor]:
        """(B, WIDTH, H/PATCH, W/PATCH) after each of ``blocks``, for standardised images."""
        patches = self.patch_embed["proj"](images)
        grid, trained = patches.shape[2:], self.pos_embed.mT.unflatten(2, (TRAINED_GRID, -1))
        places = functional.interpolate(trained, grid, mode="bicubic", antialias=True)
        leading = torch.cat([self.cls_token, self.reg_token], 1).expand(len(images), -1, -1)
        tokens, outputs = torch.cat([leading, (patches + places).flatten(2).mT], 1), []
        for index, block in enumerate(self.blocks):
            tokens = block(tokens)
            if index in blocks:
                outputs.append(tokens[:, 1 + REGISTERS :].mT.unflatten(2, grid))
        return outputs
