"""The ``segprob`` console script."""

import os
import signal
import sys
import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

import segprob
from segprob.cli.commands import COMMANDS
from segprob.errors import InputError, one_line
from segprob.registry import choices, config_folders, unknown

if TYPE_CHECKING:
    from segprob.cli.job import Invocation

MISUSE, INTERRUPTED = 2, 130


def main(words: Sequence[str] | None = None) -> int:
    """Exit status: 0 if every input succeeded, 1 if a job failed, 2 if none could start."""
    words = sys.argv[1:] if words is None else list(words)
    try:
        if words[:1] == ["--version"]:
            print(f"segprob {segprob.__version__}")
        elif not words or words[0] in ("-h", "--help", "help"):
            print(_overview())
        elif words[0] not in COMMANDS:
            raise unknown("command", words[0], COMMANDS)
        elif {"-h", "--help"} & set(words):
            print(_usage(words[0]))
        else:
            return _launch(_invocation(words[0], words[1:]))
    except KeyboardInterrupt:
        print(
            "Interrupted. Finished results are kept; repeat with the same out= to go on.",
            file=sys.stderr,
        )
        return INTERRUPTED
    except Exception as error:
        from hydra.errors import HydraException
        from omegaconf.errors import OmegaConfBaseException

        if not isinstance(error, InputError | OSError | HydraException | OmegaConfBaseException):
            raise
        print(f"error: {one_line(error).partition(' Config search path')[0]}", file=sys.stderr)
        return MISUSE
    return 0 if words else MISUSE


def script() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main())


def _overview() -> str:
    lines = [f"  {name:10} {command.purpose}" for name, command in COMMANDS.items()]
    ending = "\nsegprob COMMAND --help lists a command's settings. Add -m to sweep: seed=0,1"
    return "\n".join(["usage: segprob COMMAND [PATH...] [key=value...]\n", *lines, ending])


def _config_text(name: str) -> str:
    return (config_folders()[0] / f"{name}.yaml").read_text(encoding="utf-8")


def _usage(name: str) -> str:
    command, text = COMMANDS[name], _config_text(name)
    head, _, listing = text.partition("\n\n")
    lines = [
        f"usage: segprob {name} {command.operands} [key=value...]",
        "",
        f"{command.purpose}.",
        "",
    ]
    if "- model: " in head:
        default = head.split("- model: ")[1].split()[0]
        lines += [
            f"model: {default}  # Set its fields as model.n_segments=4",
            f"  # {', '.join(choices('model'))}",
        ]
    return "\n".join([*lines, listing.rstrip()])


def _invocation(name: str, words: Sequence[str]) -> "Invocation":
    from segprob.cli.arguments import parse
    from segprob.cli.job import Invocation

    config = yaml.safe_load(_config_text(name))
    keys = ["model"] * any("model" in entry for entry in config.pop("defaults"))
    for key, value in config.items():
        keys += [f"{key}.{inner}" for inner in value] if isinstance(value, dict) else [key]
    arguments, operands = parse(words, keys), COMMANDS[name].operands
    enough = (
        bool(arguments.paths)
        if "..." in operands
        else len(arguments.paths) == len(operands.split())
    )
    shows_config = any(
        flag.startswith(("-c", "--cfg", "-i", "--info", "--hydra")) and not flag.startswith("-cd")
        for flag in arguments.flags
    )
    if not (enough or shows_config) or (name == "download" and arguments.paths != [operands]):
        raise InputError(f"got {arguments.paths}; usage: segprob {name} {operands} [key=value...]")
    token = uuid.uuid4().hex[:8]
    fresh = config["out"] or f"outputs/{name}-{time.strftime('%Y%m%d-%H%M%S')}-{token}"
    if "store" in keys and not arguments.literals.get("out"):
        arguments.literals.setdefault("store", "outputs/benchmark")
    out = Path(arguments.literals.get("out") or fresh)
    arguments.literals["out"] = str(out)
    return Invocation(name, arguments, out, token)


def _launch(invocation: "Invocation") -> int:
    import hydra

    from segprob.cli.arguments import quoted
    from segprob.cli.job import JobFailed, run_job

    arguments = invocation.arguments
    literals = [f"++{key}={quoted(value)}" for key, value in arguments.literals.items()]
    own = ",".join(quoted(f"file://{folder}") for folder in config_folders()[1:])
    plumbing = [f"hydra.sweep.dir={quoted(str(invocation.out))}", f"hydra.searchpath=[{own}]"]

    @hydra.main("pkg://segprob.configs", invocation.command, version_base="1.3")
    def app(config: Any) -> None:
        run_job(invocation, config)

    argv = sys.argv
    sys.argv = ["segprob", *arguments.flags, *plumbing, *arguments.overrides, *literals]
    os.environ["HYDRA_FULL_ERROR"] = "1"
    try:
        app()
    except JobFailed as failure:
        print(f"error: {failure}", file=sys.stderr)
        invocation.failures.append(str(failure))
    finally:
        sys.argv = argv
    if COMMANDS[invocation.command].tabulated and invocation.out.is_dir():
        from segprob.experiments.compare import compare_invocation

        print(compare_invocation(invocation.out, invocation.id), end="")
    return int(bool(invocation.failures))
