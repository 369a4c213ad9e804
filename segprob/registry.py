"""Models and features by name. A name is a YAML file that gives a ``_target_`` and its settings."""

import dataclasses
import os
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import OmegaConf

from segprob.errors import InputError, unknown
from segprob.schema import construct, field_names, values_of

DEFAULT_MODEL = "guided"


def config_folders() -> list[Path]:
    """The package's configs, then the user's own from SEGPROB_CONFIGS."""
    own = os.environ.get("SEGPROB_CONFIGS", "").split(os.pathsep)
    return [
        Path(str(files("segprob.configs"))),
        *(Path(folder).resolve() for folder in own if folder),
    ]


def choices(group: str) -> dict[str, Path]:
    """The YAML files of a config group, by the names that Hydra knows them by."""
    return {
        path.relative_to(folder / group).with_suffix("").as_posix(): path
        for folder in config_folders()
        for path in sorted((folder / group).rglob("*.yaml"))
    }


def read_config(group: str, name: str) -> dict[str, Any]:
    """One file's settings, without Hydra's composition, which the caller's own app may be using.

    Its ``defaults`` list names a schema, whose values are the dataclass's own anyway.
    """
    if name not in (known := choices(group)):
        raise unknown(group, name, known)
    config: Any = OmegaConf.to_container(OmegaConf.load(known[name]), resolve=True)
    config.pop("defaults", None)
    return config


def _split(config: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """What ``_target_`` names, not yet called, and the other settings."""
    values = dict(config)
    target = values.pop("_target_", None)
    try:
        return instantiate({"_target_": str(target), "_partial_": True}).func, values
    except InstantiationException as error:
        raise InputError(f"cannot import _target_ {target}; put it on PYTHONPATH") from error


def build_model(model: Any, prefix: str = "", /, **changes: Any) -> Any:
    """A model from its name, its config or another model, with some settings changed."""
    config = read_config("model", model) if isinstance(model, str) else model
    if isinstance(config, Mapping):
        kind, values = _split(config)
        return construct(kind, values | changes, prefix)
    if not dataclasses.is_dataclass(model) or isinstance(model, type):
        raise unknown("model", model, choices("model"))
    return construct(type(model), values_of(model) | changes) if changes else model


def check_features(features: Any) -> tuple[Any, ...]:
    """A tuple of names and callables, from one of them, a list, or names joined by ``+``."""
    listed = features.split("+") if isinstance(features, str) else features
    listed = tuple(listed) if isinstance(listed, list | tuple) else (listed,)
    for feature in listed or ("",):
        if not callable(feature) and feature not in list(choices("features")):
            raise unknown("feature", feature, choices("features"))
    return listed


def build_feature(feature: Any, shared: Mapping[str, Any]) -> Any:
    """A callable from Picture to (D, H, W); it takes those ``shared`` settings that it has."""
    if callable(feature):
        return feature
    kind, values = _split(read_config("features", feature))
    if not dataclasses.is_dataclass(kind):
        return kind
    inherited = {name: shared[name] for name in field_names(kind) if name in shared}
    return construct(kind, inherited | values)
