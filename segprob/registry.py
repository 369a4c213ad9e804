"""Models and features by name. A name is a YAML file that gives a ``_target_`` and its settings."""

import dataclasses
import os
import pkgutil
from collections.abc import Iterable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from segprob.errors import InputError

DEFAULT_MODEL = "guided"


def config_folders() -> list[Path]:
    """The package's configs, then the user's own from SEGPROB_CONFIGS."""
    own = os.environ.get("SEGPROB_CONFIGS", "").split(os.pathsep)
    return [
        Path(str(files("segprob.configs"))),
        *(Path(folder).resolve() for folder in own if folder),
    ]


def choices(group: str) -> dict[str, Path]:
    found = (
        path for folder in config_folders() for path in sorted((folder / group).glob("*.yaml"))
    )
    return {path.stem: path for path in found}


def unknown(kind: str, name: object, valid: Iterable[str]) -> InputError:
    return InputError(f"unknown {kind} '{name}'; choose from {', '.join(valid)}")


def read_config(group: str, name: str) -> dict[str, Any]:
    if name not in (known := choices(group)):
        raise unknown(group, name, known)
    return yaml.safe_load(known[name].read_text(encoding="utf-8"))


def target_of(config: Mapping[str, Any]) -> Any:
    try:
        return pkgutil.resolve_name(config["_target_"])
    except (ImportError, AttributeError, KeyError, ValueError) as error:
        raise InputError(
            f"cannot import _target_ {config.get('_target_')} ({error}); put it on PYTHONPATH"
        ) from error


def field_names(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


def construct(kind: Any, values: Mapping[str, Any], prefix: str = "") -> Any:
    """A settings object, or one line that names the setting at fault and what is allowed."""
    for name in values:
        if name not in field_names(kind):
            raise unknown("setting", prefix + name, field_names(kind))
    try:
        return kind(**values)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = fault["msg"].removeprefix("Value error, ").replace("Input should", "should")
        if not fault["loc"]:
            raise InputError(cause) from None
        path = [part for part in fault["loc"] if isinstance(part, str)]
        raise InputError(f"{prefix}{'.'.join(path)}={fault['input']!r}: {cause}") from None


def build_model(model: Any, prefix: str = "", /, **changes: Any) -> Any:
    """A model from its name, its config or another model, with some settings changed."""
    config = read_config("model", model) if isinstance(model, str) else model
    if isinstance(config, Mapping):
        values = {name: value for name, value in config.items() if name != "_target_"}
        return construct(target_of(config), values | changes, prefix)
    if not dataclasses.is_dataclass(model) or isinstance(model, type):
        raise unknown("model", model, choices("model"))
    values = {name: getattr(model, name) for name in field_names(model)}
    return construct(type(model), values | changes) if changes else model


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
    config = read_config("features", feature)
    kind = target_of(config)
    if not dataclasses.is_dataclass(kind):
        return kind
    values = {name: shared[name] for name in field_names(kind) if name in shared}
    return construct(kind, values | {k: v for k, v in config.items() if k != "_target_"})
