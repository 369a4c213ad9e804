"""Settings: frozen dataclasses that check their own fields. Nothing here imports torch."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any, dataclass_transform

import pydantic
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError

from segprob.errors import MAX_SEGMENTS, InputError, unknown


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def as_list(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return value if isinstance(value, list | tuple | range | set) else [value]


def _as_text(value: Any) -> Any:
    return str(value) if hasattr(value, "__fspath__") else value


Whole = Annotated[int, Field(ge=0)]
Count = Annotated[int, BeforeValidator(_not_boolean), Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Place = Annotated[str | None, BeforeValidator(_as_text)]
SegmentCounts = Annotated[
    tuple[Annotated[Count, Field(le=MAX_SEGMENTS)], ...],
    BeforeValidator(as_list),
    Field(min_length=1),
    AfterValidator(lambda counts: tuple(sorted(set(counts)))),
]


@dataclass_transform(frozen_default=True, kw_only_default=True)
def settings(cls: Any) -> Any:
    """Make a class a frozen dataclass whose fields are checked against their annotations."""
    config = ConfigDict(
        extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True, defer_build=True
    )
    return pydantic.dataclasses.dataclass(cls, frozen=True, kw_only=True, config=config)


def option(default: Any, meaning: str, literal: bool = False) -> Any:
    """A field with its line of help. A ``literal`` value, such as a path, is never parsed."""
    return dataclasses.field(default=default, metadata={"help": meaning, "literal": literal})


def field_names(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


def values_of(instance: Any, kind: Any = None) -> dict[str, Any]:
    """An object's fields by name, or only those that it inherits from ``kind``."""
    return {name: getattr(instance, name) for name in field_names(kind or instance)}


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
