"""Frozen DINOv2 features."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from segprob.errors import SetupError, one_line

BACKBONE = "vit_small_patch14_reg4_dinov2.lvd142m"
REVISION = "c04b5193082a8d5b0c4856c7937384a48136c5de"
BLOCKS = (2, 5, 8, 11)
WIDTH = 384
PATCH = 14
# Every grid of the boundary network, with strides 2, 4, 8 and 14, tiles a multiple of this.
TILE = 56


def pad_to_tiles(image: Tensor) -> Tensor:
    """Extend (C, H, W) down and right to multiples of TILE, by reflection where there is room."""
    height, width = image.shape[-2:]
    below, right = -height % TILE, -width % TILE
    mode = "reflect" if below < height and right < width else "replicate"
    return functional.pad(image, (0, right, 0, below), mode=mode)


@lru_cache(maxsize=2)
def load_backbone(folder: str | None, device: torch.device) -> Any:
    """The network from ``folder``, or from Hugging Face, which is asked only once."""
    import timm

    try:
        weights = Path(folder) if folder else _download()
        weights = weights / "model.safetensors" if weights.is_dir() else weights
        with torch.device("meta"):
            network = timm.create_model(BACKBONE, dynamic_img_size=True)
        network.load_state_dict(load_file(weights), assign=True)
    except Exception as error:  # The hub's client raises its own and its HTTP library's errors.
        raise SetupError(
            f"cannot load the backbone timm/{BACKBONE} ({one_line(error)[:160]}); set "
            "model.backbone to a folder with its model.safetensors, or use model=student"
        ) from error
    return network.to(device, torch.float32).eval().requires_grad_(False)


def _download() -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    source = f"timm/{BACKBONE}", "model.safetensors"
    cached = try_to_load_from_cache(*source, revision=REVISION)
    return Path(cached if isinstance(cached, str) else hf_hub_download(*source, revision=REVISION))


def tokens(images: Tensor, folder: str | None = None) -> Tensor:
    """Normalised outputs of BLOCKS, (B, 4·WIDTH, H/14, W/14), for (B, 3, H, W) in [0, 1]."""
    from torchvision.transforms.v2.functional import normalize  # timm loads it in any case.

    network = load_backbone(folder, images.device)
    normalised = normalize(images, network.pretrained_cfg["mean"], network.pretrained_cfg["std"])
    layers = network.forward_intermediates(normalised, list(BLOCKS), intermediates_only=True)
    return torch.cat([(x - x.mean(1, keepdim=True)) / x.std(1, keepdim=True) for x in layers], 1)
