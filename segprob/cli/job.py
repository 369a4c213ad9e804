"""One Hydra job, here or in a launcher's worker: plain settings in, a command's work done."""

import dataclasses
import os
import re
import sys
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from segprob.cli.arguments import Arguments
from segprob.cli.commands import COMMANDS
from segprob.cli.schemas import MODEL_SETTINGS
from segprob.errors import InputError, one_line, printable
from segprob.experiments.run import Run
from segprob.registry import build_model
from segprob.schema import construct

VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"


class JobFailed(Exception):
    """Carries a failure back from a launcher's worker, whose own output may go to a log."""


@dataclass(frozen=True)
class Invocation:
    """What all the jobs of one command line share."""

    command: str
    arguments: Arguments
    out: Path
    id: str
    folder: Path = field(default_factory=Path.cwd)
    visible_gpus: str | None = field(default_factory=lambda: os.environ.get(VISIBLE_GPUS))
    failures: list[str] = field(default_factory=list)


def run_job(invocation: Invocation, config: DictConfig) -> None:
    """A sweep reports a failed job only at its end, so the job says what went wrong itself."""
    os.chdir(invocation.folder)  # A launcher's worker may have been started somewhere else.
    try:
        failure = _run(invocation, config)
    except (InputError, OSError, MemoryError) as error:
        failure = one_line(error)
        print(f"error: {failure}", file=sys.stderr)
    if failure is None:
        return
    invocation.failures.append(failure)
    if invocation.arguments.multirun and "BasicLauncher" not in HydraConfig.get().launcher._target_:
        raise JobFailed(failure)


def _run(invocation: Invocation, config: DictConfig) -> str | None:
    command, hydra = COMMANDS[invocation.command], HydraConfig.get()
    values: Any = OmegaConf.to_container(config, resolve=True)
    is_local_worker = invocation.arguments.multirun and "Local" in hydra.launcher._target_
    if is_local_worker and hydra.launcher.get("gpus_per_node") is None:
        _reveal_gpus(invocation.visible_gpus)
    described = values.pop("model", None)
    options = construct(command.options, values)
    model = None if described is None else _model(described)
    resolved = dataclasses.asdict(options) | {"inputs": invocation.arguments.paths}
    labels = {}
    if model is not None:
        labels["model"] = hydra.runtime.choices["model"]
        resolved["model"] = {"name": labels["model"]} | dataclasses.asdict(model)
    given = dict(override.lstrip("+").split("=", 1) for override in hydra.overrides.task)
    swept = {
        key: given[key] for key in invocation.arguments.swept if key in given and key != "shard"
    }

    number = hydra.job.num if invocation.arguments.multirun else 0
    run = Run(
        invocation.out / _folder_name(swept),
        invocation.command,
        resolved,
        labels | swept,
        invocation.id,
        number,
    )
    with nullcontext() if command.outputs is None else run.recorded(*command.outputs):
        if hasattr(options, "device"):
            at_once = invocation.arguments.jobs if is_local_worker else 1
            run.device = _claim_hardware(options.device, options.threads, number, at_once)
        said = command.work(
            [Path(path) for path in invocation.arguments.paths], model, options, run
        )
    if said:
        print(printable(said))
    return next(iter(run.errors), None)


def _reveal_gpus(visible: str | None) -> None:
    """submitit's local launcher hides them all. A job sees those that its command saw."""
    os.environ.pop(VISIBLE_GPUS, None)
    os.environ.update({} if visible is None else {VISIBLE_GPUS: visible})


def _model(config: dict[str, Any]) -> Any:
    """A built-in model's settings are checked first, since importing the model takes seconds."""
    if (kind := MODEL_SETTINGS.get(config.get("_target_", ""))) is not None:
        construct(kind, {name: config[name] for name in config if name != "_target_"}, "model.")
    return build_model(config, "model.")


def _folder_name(swept: dict[str, str]) -> str:
    name = ",".join(f"{key}={value}" for key, value in swept.items())
    return re.sub(r"[^\w=,.+\[\]-]", "_", name)


def _claim_hardware(device: str | None, threads: int | None, number: int, at_once: int) -> str:
    """One device and a fair share of the cores. joblib's workers come with their share."""
    import torch

    from segprob.runtime import choose_device

    share = int(os.environ.get("SLURM_CPUS_PER_TASK") or torch.get_num_threads() // at_once)
    torch.set_num_threads(threads or max(1, share))
    chosen = choose_device(device)
    if chosen.type == "cuda" and chosen.index is None:
        return f"cuda:{number % torch.cuda.device_count()}"
    return str(chosen)
