"""One job's account: ``run.json`` for what it made, and ``errors.jsonl`` for what failed."""

import json
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock
from tqdm import tqdm

from segprob.errors import InputError, one_line, printable
from segprob.experiments.keys import versions
from segprob.io.atomic import write_json, write_text

ACCOUNT, ERRORS, TRAINING_LOG = "run.json", "errors.jsonl", "train.log"
# The names in a folder that segprob wrote, and may therefore replace.
CLAIMS = ".outputs"
# What a command that scores a data set writes beside its account.
SUMMARIES = "summary.json", "scores.csv", "counts.npz"
COMPARISONS, INCOMPLETE = ("comparison.md", "comparison.csv"), "incomplete"
SCORES = *SUMMARIES, *COMPARISONS, INCOMPLETE
REPORTED = ("seconds", "iterations", "converged", "n_segments", "note")


@dataclass
class Run:
    """Where a job writes, what it was asked, and how each image went.

    labels: the settings that tell it from the other jobs of its sweep.
    invocation: the command that started it, which its shards and sibling jobs share.
    cumulative: whether its account adds to that of earlier commands in the folder.
    changed: whether it has written a result, which ``run.json`` must then describe.
    error: what stopped the job as a whole.
    """

    out: Path
    command: str = ""
    config: Mapping[str, Any] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    invocation: str = ""
    number: int = 0
    device: str = "cpu"
    cumulative: bool = False
    changed: bool = False
    error: str | None = None
    images: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def errors(self) -> list[str]:
        every = (*(image["error"] for image in self.images.values()), self.error)
        return [error for error in every if error]

    def succeed(self, name: str, report: Mapping[str, Any], **more: Any) -> None:
        reported = {key: report.get(key) for key in REPORTED}
        self.images[name] = {"name": name, "error": None} | reported | more

    def fail(self, name: str, source: object, error: BaseException) -> None:
        """Say so at once, in one line that names the file."""
        message, path = one_line(error), printable(source)
        message = message if path in message else f"{path}: {message}"
        tqdm.write(f"error: {message}", sys.stderr)
        self.images[name] = {"name": name, "path": str(source), "error": message}

    def lock(self) -> FileLock:
        return FileLock(self.out / ".lock")

    @contextmanager
    def recorded(self, *outputs: str) -> Iterator[None]:
        """Account for the job however it ends. No file of the user's own is replaced."""
        self.out.mkdir(parents=True, exist_ok=True)
        with self.lock():
            self.claim(ACCOUNT, ERRORS, *outputs)
        try:
            yield
        except BaseException as error:
            self.error = "interrupted" if isinstance(error, KeyboardInterrupt) else one_line(error)
            with suppress(OSError), self.lock():  # A full disk must not hide the first error.
                self._account()
            raise
        with self.lock():
            self._account()

    def claim(self, *outputs: str) -> None:
        """Note these names as segprob's own, unless something else stands under one of them."""
        claims, names = self.out / CLAIMS, set(outputs)
        ours = set(read_run(self.out).get("outputs", ()))  # Where release 0.1 listed them.
        ours |= set(claims.read_text().split()) if claims.exists() else set()
        for name in sorted(names - ours):
            if (self.out / name).exists() and not (name == ACCOUNT and read_run(self.out)):
                raise InputError(f"{self.out / name} is not this command's; choose another out=")
        if not (claims.exists() and names <= ours):
            write_text(claims, "\n".join(sorted(ours | names)))

    def _account(self) -> None:
        """A job that failed and made nothing leaves an earlier command's ``run.json`` alone."""
        if self.errors:
            entry: dict[str, Any] = {
                "time": time.strftime("%Y-%m-%dT%H:%M:%S%z"),
                "errors": self.errors,
            }
            entry |= {"invocation": self.invocation, "config": self.config}
            with (self.out / ERRORS).open("a", encoding="utf-8") as log:
                log.write(json.dumps(entry, default=str) + "\n")
        earlier = read_run(self.out)
        is_own = earlier.get("invocation", self.invocation) == self.invocation
        if self.errors and not (self.changed or is_own):
            return
        if (other := earlier.get("command", self.command)) != self.command:
            (self.out / ACCOUNT).replace(self.out / f"run-{other}.json")
            earlier = {}
        kept = earlier.get("images", []) if self.cumulative or is_own else []
        images = {image["name"]: image for image in kept}
        for name, image in self.images.items():
            # An earlier result still stands in its folder, whatever became of this attempt.
            if not image["error"] or images.get(name, image)["error"]:
                images[name] = image
        content = {
            "versions": versions(),
            "command": self.command,
            "config": self.config,
            "device": self.device,
            "seed": self.config.get("seed"),
            "invocation": self.invocation,
            "job": self.number,
            "labels": self.labels,
            "error": self.error,
            "images": list(images.values()),
        }
        write_json(self.out / ACCOUNT, content)


def read_run(folder: Path) -> dict[str, Any]:
    """A folder's ``run.json``; empty if there is none, or if segprob did not write it."""
    try:
        content = json.loads((folder / ACCOUNT).read_text(encoding="utf-8"))
        return content if "segprob" in content["versions"] else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def sweep_jobs(out: Path) -> dict[Path, dict[str, Any]]:
    """The folders of a sweep's jobs below ``out``, in their order, each with its account."""
    runs = {folder: read_run(folder) for folder in sorted(out.iterdir()) if folder.is_dir()}
    jobs = [folder for folder, run in runs.items() if run.get("labels")]
    return {folder: runs[folder] for folder in sorted(jobs, key=lambda job: runs[job]["job"])}


def job_name(labels: Mapping[str, str]) -> str:
    return " ".join(value if key == "model" else f"{key}={value}" for key, value in labels.items())
