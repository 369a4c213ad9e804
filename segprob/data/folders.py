"""Finding files in folders and matching them by name."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from segprob.errors import InputError

RESULT_FILE = "result.npz"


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
        for name in [RESULT_FILE] if RESULT_FILE in names else sorted(names):
            if not name.startswith(".") and Path(name).suffix.lower() in suffixes:
                yield Path(parent, name)


def by_stem(folder: Path, suffixes: Collection[str]) -> dict[str, list[Path]]:
    """Files below ``folder`` by the name of their image; a result goes by its folder's name."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder; check the path")
    found = defaultdict(list)
    for path in walk(folder, suffixes):
        found[path.parent.name if path.name == RESULT_FILE else path.stem].append(path)
    return dict(found)
