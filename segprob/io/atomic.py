"""Files and folders that appear whole or not at all."""

import json
import shutil
import uuid
from collections.abc import Iterator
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


def write_text(target: Path, text: str) -> None:
    with staged(target) as draft:
        draft.write_text(printable(text), encoding="utf-8", newline="")


def write_json(target: Path, content: Any) -> None:
    write_text(target, json.dumps(content, indent=1, default=str) + "\n")
