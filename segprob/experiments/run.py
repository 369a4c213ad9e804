"""One job's identity and its account in ``run.json``."""

import dataclasses
import hashlib
import inspect
import json
import platform
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock
from tqdm import tqdm

import segprob
from segprob.atomic import write_json
from segprob.errors import InputError, one_line

PACKAGE = Path(segprob.__file__).parent
# Code in these folders cannot change a result.
PRESENTATION = ("cli", "reproduction", "training")


@dataclass
class Run:
    """Where a job writes, what it was asked, and how each image went.

    labels: the settings that tell it from the other jobs of its sweep.
    invocation: the command that started it, which its shards and sibling jobs share.
    cumulative: whether its account adds to that of earlier commands in the folder.
    """

    out: Path
    config: Mapping[str, Any] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    invocation: str = ""
    number: int = 0
    device: str = "cpu"
    cumulative: bool = False
    images: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def first_error(self) -> str | None:
        return next((image["error"] for image in self.images.values() if image["error"]), None)

    def succeed(self, name: str, report: Mapping[str, Any], **more: Any) -> None:
        shown = ("seconds", "iterations", "converged", "n_segments", "note")
        self.images[name] = {"name": name, "error": None} | {k: report.get(k) for k in shown} | more

    def fail(self, name: str, source: object, error: BaseException) -> None:
        """Say so at once, in one line that names the file."""
        message = one_line(error)
        message = message if str(source) in message else f"{source}: {message}"
        tqdm.write(f"error: {message}", sys.stderr)
        self.images[name] = {"name": name, "path": str(source), "error": message}

    def lock(self) -> FileLock:
        return FileLock(self.out / ".lock")

    @contextmanager
    def recorded(self, *outputs: str) -> Iterator[None]:
        """Write ``run.json`` however the job ends. No file of the user's own is replaced."""
        self.out.mkdir(parents=True, exist_ok=True)
        with self.lock():
            ours = read_run(self.out).get("outputs", [])
            for name in ("run.json", *outputs):
                if (self.out / name).exists() and name not in ours:
                    raise InputError(
                        f"{self.out / name} is not this command's; choose another out="
                    )
            self._write(["run.json", *outputs])
        try:
            yield
        finally:
            with self.lock():
                self._write([])

    def _write(self, outputs: list[str]) -> None:
        earlier = read_run(self.out)
        adds = self.cumulative or earlier.get("invocation") == self.invocation
        kept = earlier.get("images", []) if adds else []
        images = {image["name"]: image for image in kept} | self.images
        packages = ("torch", "numpy", "scipy", "scikit-image")
        content = {
            "versions": {"segprob": segprob.__version__, "python": platform.python_version()}
            | {name: version(name) for name in packages},
            "config": self.config,
            "device": self.device,
            "seed": self.config.get("seed"),
            "invocation": self.invocation,
            "job": self.number,
            "labels": self.labels,
            "outputs": sorted({*earlier.get("outputs", []), *outputs}),
            "images": list(images.values()),
        }
        write_json(self.out / "run.json", content)


def read_run(folder: Path) -> dict[str, Any]:
    """A folder's ``run.json``; empty if there is none, or if segprob did not write it."""
    try:
        content = json.loads((folder / "run.json").read_text(encoding="utf-8"))
        return content if "segprob" in content["versions"] else {}
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return {}


def digest(*parts: Any, files: Iterable[Path] = ()) -> str:
    """A short hash of some JSON values and the contents of some files."""
    total = hashlib.sha256(json.dumps(parts, sort_keys=True, default=repr).encode())
    for path in files:
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()[:20]


@cache
def code_digest() -> str:
    sources = sorted([*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.safetensors")])
    return digest(files=(path for path in sources if path.parent.name not in PRESENTATION))


def model_digest(model: Any, seed: int) -> str:
    """Everything that decides a model's answers: its settings, code, weights and features."""
    from segprob.registry import build_feature

    values = dataclasses.asdict(model)
    features = [build_feature(feature, {}) for feature in values.get("features", ())]
    sources = (inspect.getmodule(part) for part in (model, *features))
    files = [Path(path) for module in sources if (path := getattr(module, "__file__", None))]
    for name in ("weights", "backbone", "kernel"):
        if isinstance(values.get(name), str) and (given := Path(values[name])).exists():
            files += sorted(given.glob("*.safetensors")) if given.is_dir() else [given]
    return digest(
        type(model).__name__, values, [vars(f) for f in features], seed, code_digest(), files=files
    )
