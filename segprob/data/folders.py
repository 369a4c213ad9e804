"""Finding files in folders and matching them by name."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from segprob.errors import InputError

RESULT_FILE = "result.npz"
BESIDE_RESULT = {"labels.png", "overlay.png", "entropy.png", "result.mat"}


def walk(folder: Path, suffixes: Collection[str], skip: Path | None = None) -> Iterator[Path]:
    """Files below ``folder`` in a fixed order, without hidden ones or segprob's own pictures."""
    visited = set()
    for parent, children, names in os.walk(folder, followlinks=True):
        resolved = Path(parent).resolve()
        if resolved in visited or (resolved == skip and Path(parent) != folder):
            children.clear()
            continue
        visited.add(resolved)
        children[:] = sorted(name for name in children if not name.startswith((".", "__MACOSX")))
        ours = BESIDE_RESULT if RESULT_FILE in names else set()
        for name in sorted(set(names) - ours, key=_numbers_in_order):
            if not name.startswith(".") and Path(name).suffix.lower() in suffixes:
                yield Path(parent, name)


def _numbers_in_order(name: str) -> tuple[str, str]:
    """A sort key under which frame2 comes before frame10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name


def by_stem(folder: Path, suffixes: Collection[str]) -> dict[str, list[Path]]:
    """Files below ``folder`` by the name of their image; a result goes by its folder's name."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder; check the path")
    found = defaultdict(list)
    for path in walk(folder, suffixes):
        found[path.parent.name if path.name == RESULT_FILE else path.stem].append(path)
    return dict(found)
