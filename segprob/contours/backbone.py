"""Frozen features: DINOv2's tokens, and the stages of SAM 2's image encoder."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from segprob.contours.transformer import PATCH, Transformer
from segprob.errors import SetupError, one_line

BLOCKS = (2, 5, 8, 11)
# Every grid of the boundary network, with strides 2, 4, 8 and 14, tiles a multiple of this.
TILE = 56
STAGE_WIDTHS, COARSEST_STRIDE = (96, 192, 384, 768), 32
# Both networks take colours standardised by ImageNet's moments.
COLOUR_MEANS, COLOUR_DEVIATIONS = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Published(NamedTuple):
    """A network on Hugging Face, what builds it, and the setting that names a local copy.

    prefix: of the file's tensors that are used. renames: pairs of the file's words and ours.
    """

    repository: str
    revision: str
    build: Callable[[], nn.Module]
    setting: str
    prefix: str = ""
    renames: tuple[tuple[str, str], ...] = ()


def _sam_encoder() -> nn.Module:
    import timm

    network = timm.create_model("sam2_hiera_tiny")
    del network.head
    return network


DINO = Published(
    "timm/vit_small_patch14_reg4_dinov2.lvd142m",
    "c04b5193082a8d5b0c4856c7937384a48136c5de",
    Transformer,
    setting="backbone",
)
SAM = Published(
    "facebook/sam2.1-hiera-tiny",
    "de431c4043854a71d8101e17995dfe596bf101a5",
    _sam_encoder,
    setting="encoder",
    prefix="vision_encoder.backbone.",
    renames=(
        ("layer_norm", "norm"),
        ("proj_in", "fc1"),
        ("proj_out", "fc2"),
        ("projection", "proj"),
    ),
)


class Folders(NamedTuple):
    """Local copies of DINO and of SAM; None downloads."""

    backbone: str | None = None
    encoder: str | None = None


class Frozen(NamedTuple):
    """What ``tokens`` and ``stages`` give for a batch, as far as a network reads them."""

    tokens: Tensor | None = None
    stages: tuple[Tensor, ...] = ()


def pad_to_tiles(image: Tensor) -> Tensor:
    """Extend (C, H, W) down and right to multiples of TILE, by reflection where there is room."""
    height, width = image.shape[-2:]
    below, right = -height % TILE, -width % TILE
    mode = "reflect" if below < height and right < width else "replicate"
    return functional.pad(image, (0, right, 0, below), mode=mode)


@lru_cache(maxsize=4)
def load_frozen(published: Published, folder: str | None, device: torch.device) -> Any:
    """The network from ``folder``, or from Hugging Face, which is asked only once."""
    try:
        weights = Path(folder) if folder else download(published)
        weights = weights / "model.safetensors" if weights.is_dir() else weights
        with torch.device("meta"):
            network = published.build()
        network.load_state_dict(_renamed(load_file(weights), published), assign=True)
    except Exception as error:  # The hub's client raises its own and its HTTP library's errors.
        raise SetupError(
            f"cannot load the backbone {published.repository} ({one_line(error)[:160]}); set "
            f"model.{published.setting} to a folder with its model.safetensors, or use "
            "model=student"
        ) from error
    return network.to(device, torch.float32).eval().requires_grad_(False)


def download(published: Published) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    source, revision = (published.repository, "model.safetensors"), published.revision
    cached = try_to_load_from_cache(*source, revision=revision)
    return Path(cached if isinstance(cached, str) else hf_hub_download(*source, revision=revision))


def _renamed(tensors: dict[str, Tensor], published: Published) -> dict[str, Tensor]:
    renamed = {}
    for name, tensor in tensors.items():
        if name.startswith(published.prefix):
            for theirs, ours in published.renames:
                name = name.replace(theirs, ours)
            renamed[name.removeprefix(published.prefix)] = tensor
    return renamed


def _standardised(images: Tensor) -> Tensor:
    channels = zip(images.unbind(1), COLOUR_MEANS, COLOUR_DEVIATIONS, strict=True)
    return torch.stack([(channel - mean) / deviation for channel, mean, deviation in channels], 1)


def _levelled(layers: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """(B, C, h, w) outputs of a network's layers, standardised over their channels."""
    return tuple(functional.layer_norm(x.movedim(1, 3), x.shape[1:2]).movedim(3, 1) for x in layers)


def tokens(images: Tensor, folder: str | None = None) -> Tensor:
    """DINO's BLOCKS, (B, 4·WIDTH, H/14, W/14), for (B, 3, H, W) in [0, 1]."""
    network = load_frozen(DINO, folder, images.device)
    return torch.cat(_levelled(network(_standardised(images), BLOCKS)), 1)


def stages(images: Tensor, folder: str | None = None) -> tuple[Tensor, ...]:
    """SAM's four maps, the finest first. The images are enlarged until the last has DINO's grid."""
    size = [side // PATCH * COARSEST_STRIDE for side in images.shape[-2:]]
    enlarged = functional.interpolate(images, size, mode="bilinear")
    layers = load_frozen(SAM, folder, images.device).forward_intermediates
    return _levelled(layers(_standardised(enlarged), intermediates_only=True))
