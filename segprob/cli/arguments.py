"""Splitting a command line into literal paths and what Hydra should see."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from os.path import expanduser, lexists

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from segprob.errors import InputError
from segprob.registry import choices, unknown

# Hydra's grammar rejects or alters many file names, so these values are never parsed.
PATH_KEYS = {"out", "store", "url", "labelme", "mask", "scribbles", "prior", "contours", "start"}
PATH_KEYS |= {"data.root", "data.split", "model.weights", "model.backbone", "model.kernel"}
FLAGS = ("-m", "--multirun", "--resolve", "--hydra-help")
FLAGS_WITH_VALUE = ("-c", "--cfg", "-p", "--package", "-cd", "--config-dir", "-i", "--info")


@dataclass
class Arguments:
    """paths: the positional arguments. literals: values of PATH_KEYS.

    overrides: the other ``key=value`` arguments. swept: how many values each swept key takes.
    """

    paths: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    literals: dict[str, str | None] = field(default_factory=dict)
    overrides: list[str] = field(default_factory=list)
    swept: dict[str, int] = field(default_factory=dict)

    @property
    def multirun(self) -> bool:
        return bool({"-m", "--multirun"} & set(self.flags))

    @property
    def jobs(self) -> int:
        return math.prod(self.swept.values())


def quoted(text: str | None) -> str:
    """An override's value that Hydra and OmegaConf both leave as it is."""
    return (
        "null"
        if text is None
        else QuotedString(text.replace("${", r"\${"), Quote.single).with_quotes()
    )


def parse(words: Sequence[str], keys: Sequence[str]) -> Arguments:
    """``keys`` are the command's settings, apart from the model's."""
    arguments, remaining, settings = Arguments(), iter(words), []
    for word in remaining:
        key, equals, value = word.partition("=")
        if word == "--":
            arguments.paths += remaining
        elif word in FLAGS or (equals and key in FLAGS_WITH_VALUE):
            arguments.flags.append(word)
        elif word in FLAGS_WITH_VALUE:
            arguments.flags += [word, next(remaining, "all")]
        elif lexists(word) and not (equals and key in keys):
            arguments.paths.append(word)
        elif word.startswith("-"):
            raise unknown("option", word, ("--help", "-m", "--cfg job", "or key=value settings"))
        elif not equals:
            arguments.paths.append(word)
        else:
            settings.append((key, value))
    for key, value in settings:
        _add_override(arguments, key, value, keys)
    if arguments.swept and not arguments.multirun:
        key = next(iter(arguments.swept))
        raise InputError(f"{key} has several values; add -m to sweep, or write a list as [a,b]")
    return arguments


def _add_override(arguments: Arguments, written: str, value: str, keys: Sequence[str]) -> None:
    key = written.lstrip("+")
    of_model = key.startswith("model.") and "model" in keys
    if not (key in keys or of_model or key.startswith("hydra")):
        raise unknown("setting", key, keys)
    if key in PATH_KEYS and not (key == "model.kernel" and value.startswith("[")):
        unquoted = value[1:-1] if len(value) > 1 and value[0] == value[-1] in "'\"" else value
        arguments.literals[key] = None if value in ("null", "") else expanduser(unquoted)
        return
    try:
        override = OverridesParser.create().parse_override(f"{key}={value}")
    except HydraException:
        raise InputError(f"cannot read {key}={value}; give a number, a word or a [list]") from None
    values = list(override.sweep_string_iterator()) if override.is_sweep_override() else [value]
    if override.is_sweep_override():
        arguments.swept[key] = len(values)
    searched = any(flag.startswith(("-cd", "--config-dir")) for flag in arguments.flags)
    for name in values if key == "model" and not searched else ():
        if name not in choices("model"):
            raise unknown("model", name, choices("model"))
    # A model's YAML lists only its differences from the defaults, so other fields are added.
    arguments.overrides.append(f"{'++' + key if of_model else written}={value}")
