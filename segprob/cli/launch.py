"""From a command's words to its Hydra run or sweep."""

import argparse
import sys
import time
import uuid
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from hydra import initialize_config_module
from hydra.core.global_hydra import GlobalHydra
from hydra.types import RunMode

from segprob.cli import schemas
from segprob.cli.arguments import Arguments, flag_parser, parse, quoted, values_in
from segprob.cli.commands import COMMANDS
from segprob.cli.job import Invocation, JobFailed, run_job
from segprob.errors import InputError, printable
from segprob.experiments.run import SCORES
from segprob.io.atomic import write_text
from segprob.registry import config_folders

SWEEP_RECORD = "multirun.yaml"


def launch(name: str, words: Sequence[str]) -> int:
    """The exit status: 1 if any job failed."""
    invocation = _invocation(name, words)
    arguments = invocation.arguments
    overrides = _overrides(invocation)
    schemas.register()
    with initialize_config_module("segprob.configs", job_name=name, version_base="1.3"):
        hydra: Any = GlobalHydra.instance().hydra
        if arguments.only_shows:
            _show(hydra, name, overrides, arguments.flags)
            return 0
        if any(word.startswith(("+experiment", "hydra.mode")) for word in overrides):
            _add_configured_sweep(hydra, name, overrides, arguments)
        if arguments.multirun:
            _sweep(hydra, overrides, invocation)
        elif arguments.swept:
            key = next(iter(arguments.swept))
            raise InputError(f"{key} has several values; add -m to sweep, or write a list as [a,b]")
        else:
            hydra.run(name, partial(run_job, invocation), overrides)
    if COMMANDS[name].outputs == SCORES and invocation.out.is_dir():
        from segprob.experiments.compare import compare_invocation

        table = compare_invocation(invocation.out, invocation.id, failed=bool(invocation.failures))
        print(printable(table), end="")
    return int(bool(invocation.failures))


def _invocation(name: str, words: Sequence[str]) -> Invocation:
    command = COMMANDS[name]
    settings = {setting.key: setting for setting in schemas.settings_of(command.options)}
    keys = {"model": False} if command.takes_model else {}
    arguments = parse(words, keys | {key: setting.literal for key, setting in settings.items()})
    if not (arguments.only_shows or _fits(arguments.paths, command.operands)):
        usage = f"segprob {name} {command.operands} [key=value...]"
        raise InputError(f"got {arguments.paths}; usage: {usage}")
    token, literals = uuid.uuid4().hex[:8], arguments.literals
    if not literals.get("out"):
        fresh = f"outputs/{name}-{time.strftime('%Y%m%d-%H%M%S')}-{token}"
        literals["out"] = settings["out"].default or fresh
        if "store" in settings:
            literals.setdefault("store", "outputs/benchmark")
    return Invocation(name, arguments, Path(str(literals["out"])), token)


def _fits(paths: list[str], operands: str) -> bool:
    """An operand in lower case stands for itself, and one that ends in dots for one or more."""
    if operands.islower():
        return paths == [operands]
    return bool(paths) if operands.endswith("...") else len(paths) == len(operands.split())


def _overrides(invocation: Invocation) -> list[str]:
    arguments = invocation.arguments
    folders = config_folders()[1:]
    folders += [Path(arguments.flags.config_dir).resolve()] if arguments.flags.config_dir else []
    searched = ",".join(quoted(f"file://{folder}") for folder in folders)
    return [
        f"hydra.sweep.dir={quoted(str(invocation.out))}",
        f"hydra.searchpath=[{searched}]",
        *arguments.overrides,
        *(f"++{key}={quoted(value)}" for key, value in arguments.literals.items()),
    ]


def _show(hydra: Any, name: str, overrides: list[str], flags: argparse.Namespace) -> None:
    if flags.hydra_help:
        parser = flag_parser()
        parser.add_argument("overrides", nargs="*", help="key=value, or model.key=value")
        hydra.hydra_help(name, parser, argparse.Namespace(overrides=[]))
    elif flags.cfg:
        hydra.show_cfg(name, overrides, flags.cfg, flags.package, flags.resolve)
    else:
        hydra.show_info(flags.info, name, overrides)


def _add_configured_sweep(
    hydra: Any, name: str, overrides: list[str], arguments: Arguments
) -> None:
    """An experiment's overlay may turn on sweeping, and say over what."""
    config = hydra.compose_config(name, overrides, RunMode.MULTIRUN).hydra
    if config.mode == RunMode.MULTIRUN:
        arguments.flags.multirun = True
        for written, values in (config.sweeper.get("params") or {}).items():
            key = written.lstrip("+")
            arguments.swept.setdefault(key, len(values_in(key, str(values))))


def _sweep(hydra: Any, overrides: list[str], invocation: Invocation) -> None:
    """Hydra writes its record before any job has run, so a failed sweep puts the old one back."""
    record = invocation.out / SWEEP_RECORD
    earlier = record.read_text(encoding="utf-8") if record.exists() else None
    succeeded = False
    try:
        hydra.multirun(invocation.command, partial(run_job, invocation), overrides)
        succeeded = not invocation.failures
    except JobFailed as failure:
        print(f"error: {failure}", file=sys.stderr)
        invocation.failures.append(str(failure))
    finally:
        if earlier is not None and not succeeded:
            write_text(record, earlier)
