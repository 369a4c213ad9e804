"""Hashes of everything that decides a stored result, so that nothing stale is reused."""

import dataclasses
import hashlib
import inspect
import json
import platform
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from segprob.registry import build_feature

PACKAGE = Path(__file__).parents[1]
LIBRARIES = (
    *("segprob", "torch", "torchvision", "timm", "kornia", "numba", "numpy", "scipy"),
    *("scikit-image", "scikit-learn", "pillow", "pillow-heif", "imagecodecs", "tifffile"),
    "netpbmfile",
)
# Code in these folders cannot change a result.
PRESENTATION = ("cli", "plotting")
FILE_SETTINGS = ("weights", "backbone", "encoder", "kernel")


def digest(*parts: Any, files: Iterable[Path] = ()) -> str:
    """A short hash of some JSON values and the contents of some files."""
    total = hashlib.sha256(json.dumps(parts, sort_keys=True, default=repr).encode())
    for path in files:
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()[:20]


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


@cache
def _code_digest() -> str:
    sources = sorted([*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.safetensors")])
    return digest(files=(path for path in sources if path.parent.name not in PRESENTATION))


def environment_digest(device: str) -> str:
    """Of the code, the shipped weights, the libraries and the kind of device."""
    return digest(_code_digest(), versions(), device.partition(":")[0])


def files_named(setting: Any) -> list[Path]:
    """The file that a setting names, or the weights in the folder that it names."""
    if not (isinstance(setting, str | Path) and (path := Path(setting)).exists()):
        return []
    return sorted(path.glob("*.safetensors")) if path.is_dir() else [path]


def model_digest(model: Any, seed: int, device: str) -> str:
    """Of a model's settings, its own code and files, its features, and where it runs."""
    values = dataclasses.asdict(model)
    features = [build_feature(feature, {}) for feature in values.get("features", ())]
    modules = map(inspect.getmodule, (*type(model).__mro__, *features))
    files = [Path(path) for module in modules if (path := getattr(module, "__file__", None))]
    files += [path for name in FILE_SETTINGS for path in files_named(values.get(name))]
    described = type(model).__name__, values, [vars(feature) for feature in features]
    return digest(described, seed, environment_digest(device), files=files)
