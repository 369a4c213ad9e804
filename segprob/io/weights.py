"""Weights on disk: named tensors in safetensors files, which never unpickle."""

from collections.abc import Hashable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from segprob.errors import SetupError
from segprob.io.atomic import staged

SHIPPED = Path(__file__).parents[1] / "weights"


def save_tensors(path: Path, tensors: Mapping[str, Tensor], key: str = "") -> None:
    """``key`` identifies everything that went into them."""
    plain = {name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()}
    with staged(path) as draft:
        draft.write_bytes(save(plain, metadata={"format": "1", "key": key}))


def stored_key(path: Path) -> str:
    try:
        with safe_open(path, "pt") as file:
            return (file.metadata() or {}).get("key", "")
    except (OSError, SafetensorError):
        return ""


def load_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise SetupError(
            f"{path}: not a weights file ({error}); make one with segprob train"
        ) from error


def weights_path(name: str, folder: str | Path) -> Path:
    return Path(folder) / f"{name}.safetensors"


def load_stage[Module: nn.Module](
    kind: type[Module], name: str, folder: str | None, device: torch.device
) -> Module:
    """A stage from a folder that ``segprob train`` wrote, or the shipped one if that lacks it."""
    if folder is not None:
        if not any((Path(folder) / path.name).exists() for path in SHIPPED.iterdir()):
            raise SetupError(f"{folder}: holds no weights; give model.weights=OUT/weights")
        if (own := weights_path(name, folder)).exists():
            return load_module(kind, own, device)
    return load_module(kind, weights_path(name, SHIPPED), device)


def load_module[Module: nn.Module](kind: type[Module], path: Path, device: torch.device) -> Module:
    """A module ready for inference, kept until its file changes."""
    modified = path.stat().st_mtime_ns if path.exists() else 0
    return _load_module(cast(Hashable, kind), path, device, modified)


@lru_cache(maxsize=8)
def _load_module(kind: Any, path: Path, device: torch.device, modified: int) -> Any:
    with torch.random.fork_rng(devices=[]):
        module = kind()
    try:
        module.load_state_dict(load_tensors(path))
    except RuntimeError as error:
        raise SetupError(f"{path}: weights of another model; check model.weights") from error
    return module.to(device).eval().requires_grad_(False)
