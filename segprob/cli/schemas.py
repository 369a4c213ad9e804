"""The settings' dataclasses as structured configs in Hydra's ``ConfigStore``, and as help."""

import dataclasses
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING

from segprob.baselines import settings as baselines
from segprob.cli.commands import COMMANDS
from segprob.guided.settings import GuidedSettings
from segprob.layered.settings import LayeredSettings
from segprob.mixture.settings import MixtureSettings

# Each model's settings by its ``_target_``, with which they are checked before torch is imported.
MODEL_SETTINGS = {
    "segprob.StudentMixture": MixtureSettings,
    "segprob.GuidedModel": GuidedSettings,
    "segprob.LayeredModel": LayeredSettings,
    "segprob.baselines.model.Felzenszwalb": baselines.FelzenszwalbSettings,
    "segprob.baselines.model.NormalizedCut": baselines.NormalizedCutSettings,
    "segprob.baselines.model.MeanShift": baselines.MeanShiftSettings,
    "segprob.baselines.model.Reference": baselines.ReferenceSettings,
}


class Setting(NamedTuple):
    """key: as it is typed, such as ``data.root``. literal: whether its value is never parsed."""

    key: str
    default: Any
    help: str
    literal: bool


def register() -> None:
    """Store each dataclass under its own name, by which the YAML files' defaults list it."""
    store = ConfigStore.instance()
    for command in COMMANDS.values():
        model = {"model": MISSING} if command.takes_model else {}
        store.store(command.options.__name__, _structured(command.options, **model))
    for target, kind in MODEL_SETTINGS.items():
        store.store(kind.__name__, _structured(kind, _target_=target), group="model")


def _structured(source: Any, **more: Any) -> type:
    """A dataclass with the fields and the values of a class or an instance, but of any type.

    OmegaConf cannot express ranges, choices or "a number or a list", so pydantic checks those.
    """
    values = more | {f.name: getattr(source, f.name) for f in dataclasses.fields(source)}
    fields = []
    for name, value in values.items():
        make = _structured(value) if dataclasses.is_dataclass(value) else partial(_same, value)
        fields.append((name, Any, dataclasses.field(default_factory=make)))
    return dataclasses.make_dataclass(getattr(source, "__name__", type(source).__name__), fields)


def _same(value: Any) -> Any:
    return value


def settings_of(source: Any, prefix: str = "") -> Iterator[Setting]:
    """Every setting of a command's options, nested ones under their dotted keys."""
    for field in dataclasses.fields(source):
        value = getattr(source, field.name)
        if dataclasses.is_dataclass(value):
            yield from settings_of(value, f"{prefix}{field.name}.")
        else:
            meaning, literal = field.metadata["help"], field.metadata["literal"]
            yield Setting(prefix + field.name, value, meaning, literal)
