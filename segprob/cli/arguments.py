"""Splitting a command line into literal paths, Hydra's flags and Hydra's overrides."""

import argparse
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os.path import expanduser, lexists
from typing import NoReturn

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from segprob.errors import InputError, unknown
from segprob.registry import choices

# Hydra's grammar rejects or alters many file names, so these values are never parsed.
MODEL_PATHS = {"model.weights", "model.backbone", "model.encoder", "model.kernel"}
INFO = "all", "config", "defaults", "defaults-tree", "plugins", "searchpath"


class _Flags(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see --help")


def flag_parser() -> argparse.ArgumentParser:
    """The flags of a Hydra app."""
    parser = _Flags(add_help=False, allow_abbrev=False)
    parser.add_argument("-m", "--multirun", action="store_true", help="Sweep over key=a,b")
    parser.add_argument("-c", "--cfg", choices=("job", "hydra", "all"), help="Show the config")
    parser.add_argument("-p", "--package", help="The part of the config to show")
    parser.add_argument("--resolve", action="store_true", help="Resolve what --cfg shows")
    parser.add_argument("-i", "--info", nargs="?", const="all", choices=INFO, help="About Hydra")
    parser.add_argument("-cd", "--config-dir", help="Another folder of configs")
    parser.add_argument("--hydra-help", action="store_true", help="Hydra's own help")
    return parser


@dataclass
class Arguments:
    """paths: the positional arguments. literals: the values that Hydra must not parse.

    overrides: the other ``key=value`` arguments. swept: how many values each swept key takes.
    """

    flags: argparse.Namespace
    paths: list[str] = field(default_factory=list)
    literals: dict[str, str | None] = field(default_factory=dict)
    overrides: list[str] = field(default_factory=list)
    swept: dict[str, int] = field(default_factory=dict)

    @property
    def multirun(self) -> bool:
        return self.flags.multirun

    @property
    def only_shows(self) -> bool:
        return bool(self.flags.cfg or self.flags.info or self.flags.hydra_help)

    @property
    def jobs(self) -> int:
        return math.prod(self.swept.values())


def quoted(text: str | None) -> str:
    """An override's value that Hydra and OmegaConf both leave as it is."""
    if text is None:
        return "null"
    return QuotedString(text.replace("${", r"\${"), Quote.single).with_quotes()


def values_in(key: str, value: str) -> list[str]:
    """The values of one override, of which a sweep has several."""
    try:
        override = OverridesParser.create().parse_override(f"{key}={value}")
    except HydraException:
        raise InputError(f"cannot read {key}={value}; give a number, a word or a [list]") from None
    return list(override.sweep_string_iterator()) if override.is_sweep_override() else [value]


def parse(words: Sequence[str], keys: Mapping[str, bool]) -> Arguments:
    """``keys`` are the command's settings, each with whether its value is literal."""
    end = words.index("--") if "--" in words else len(words)
    flags, rest = flag_parser().parse_known_args(words[:end])
    arguments = Arguments(flags)
    for word in rest:
        key, equals, value = word.partition("=")
        if lexists(word) and not (equals and key in keys):
            arguments.paths.append(word)
        elif word.startswith("-"):
            raise unknown("option", word, ("--help", "-m", "--cfg job", "or key=value settings"))
        elif equals:
            _add_override(arguments, key, value, keys)
        else:
            arguments.paths.append(word)
    arguments.paths += words[end + 1 :]
    return arguments


def _add_override(arguments: Arguments, written: str, value: str, keys: Mapping[str, bool]) -> None:
    key = written.lstrip("+")
    of_model = key.startswith("model.") and "model" in keys
    if not (key in keys or of_model or key.startswith("hydra") or written == "+experiment"):
        raise unknown("setting", key, keys)
    if keys.get(key) or (key in MODEL_PATHS and not value.startswith("[")):
        unquoted = value[1:-1] if len(value) > 1 and value[0] == value[-1] in "'\"" else value
        arguments.literals[key] = None if value in ("null", "") else expanduser(unquoted)
        return
    values = values_in(key, value)
    if values != [value]:
        arguments.swept[key] = len(values)
    for name in values if key in ("model", "experiment") and not arguments.flags.config_dir else ():
        if name not in choices(key):
            raise unknown(key, name, choices(key))
    # A plugin's YAML may list only some of its fields, so a model's are added where they lack.
    arguments.overrides.append(f"{'++' + key if of_model else written}={value}")
