"""The ``segprob`` console script."""

import gc
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version

from hydra.errors import HydraException
from omegaconf.errors import OmegaConfBaseException

from segprob.cli.commands import COMMANDS
from segprob.cli.launch import launch
from segprob.cli.schemas import settings_of
from segprob.errors import InputError, one_line, unknown
from segprob.registry import DEFAULT_MODEL, choices

MISUSE, INTERRUPTED = 2, 130
# The imports make over half a million lasting objects, which collections only visit in vain.
OBJECTS_BEFORE_FIRST_COLLECTION, OBJECTS_PER_COLLECTION = 800_000, 50_000


def main(words: Sequence[str] | None = None) -> int:
    """Exit status: 0 if every input succeeded, 1 if a job failed, 2 if none could start."""
    words = sys.argv[1:] if words is None else list(words)
    try:
        if words[:1] == ["--version"]:
            print(f"segprob {version('segprob')}")
        elif not words or words[0] in ("-h", "--help", "help"):
            print(_overview())
        elif words[0] not in COMMANDS:
            raise unknown("command", words[0], COMMANDS)
        elif {"-h", "--help"} & set(words):
            print(_usage(words[0]))
        else:
            return launch(words[0], words[1:])
    except KeyboardInterrupt:
        advice = "Finished results are kept; repeat with the same out= to go on."
        print(f"Interrupted. {advice}", file=sys.stderr)
        return INTERRUPTED
    except (InputError, OSError, HydraException, OmegaConfBaseException) as error:
        print(f"error: {one_line(error).partition(' Config search path')[0]}", file=sys.stderr)
        return MISUSE
    return 0 if words else MISUSE


def script() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.set_threshold(OBJECTS_BEFORE_FIRST_COLLECTION)
    gc.callbacks.append(lambda *_: gc.set_threshold(OBJECTS_PER_COLLECTION))
    status = main()
    gc.freeze()  # Or Python would spend a second on collecting the libraries as it leaves.
    sys.exit(status)


def _overview() -> str:
    lines = [f"  {name:12} {command.purpose}" for name, command in COMMANDS.items()]
    ending = "\nsegprob COMMAND --help lists a command's settings. Add -m to sweep: seed=0,1"
    return "\n".join(["usage: segprob COMMAND [PATH...] [key=value...]\n", *lines, ending])


def _usage(name: str) -> str:
    command = COMMANDS[name]
    rows = [(f"{s.key}={_as_typed(s.default)}", s.help) for s in settings_of(command.options)]
    if command.takes_model:
        advice = "Set its fields as model.n_segments=4; --cfg job lists them"
        rows = [
            (f"model={DEFAULT_MODEL}", advice),
            ("", ", ".join(name for name in choices("model") if "/" not in name)),
            *rows,
        ]
    lines = [f"  {setting:22} {meaning}" for setting, meaning in rows]
    usage = " ".join(f"usage: segprob {name} {command.operands} [key=value...]".split())
    return "\n".join([usage, "", f"{command.purpose}.", "", *lines])


def _as_typed(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{','.join(map(str, value))}]"
    return (
        "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    )
