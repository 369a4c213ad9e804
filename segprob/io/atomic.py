"""Files and folders that appear whole or not at all."""

import json
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from segprob.errors import printable


@contextmanager
def staged(target: Path, folder: bool = False) -> Iterator[Path]:
    """Give a hidden path beside ``target`` to write, and rename it into place on success."""
    target.parent.mkdir(parents=True, exist_ok=True)
    suffix = "" if folder else target.suffix
    draft = target.with_name(f".partial-{uuid.uuid4().hex}{suffix}")
    try:
        yield draft
        if draft.exists():
            draft.replace(target)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink(missing_ok=True)


def write_new(files: Mapping[Path, Callable[[Path], Any]], overwrite: bool) -> None:
    """Write each file with its writer, unless any of them is there already."""
    for target in files:
        if target.exists() and not overwrite:
            raise FileExistsError(f"{target} exists; choose another name, or pass overwrite=True")
    for target, write in files.items():
        with staged(target) as draft:
            write(draft)


def write_text(target: Path, text: str) -> None:
    with staged(target) as draft:
        draft.write_text(printable(text), encoding="utf-8", newline="")


def write_json(target: Path, content: Any) -> None:
    write_text(target, json.dumps(content, indent=1, default=str) + "\n")
