"""Finding files in folders, and matching each to its own image."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from segprob.errors import InputError

IMAGE_SUFFIXES = frozenset(
    f".{suffix}"
    for suffixes in (
        "jpg jpeg jpe jfif png tif tiff bmp webp gif npy",
        "ppm pgm pbm pnm jp2 j2k avif heic heif",
    )
    for suffix in suffixes.split()
)
RESULT_FILE, MAT_FILE, SAMPLES_FILE = "result.npz", "result.mat", "samples.tif"
BESIDE_RESULT = {
    "labels.png",
    "overlay.png",
    "entropy.png",
    "uncertainty.png",
    "boundaries.png",
    "segments.csv",
}
ON_REQUEST = {MAT_FILE, SAMPLES_FILE}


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
        ours = BESIDE_RESULT | ON_REQUEST if RESULT_FILE in names else set()
        for name in sorted(set(names) - ours, key=_numbers_in_order):
            if not name.startswith(".") and Path(name).suffix.lower() in suffixes:
                yield Path(parent, name)


def _numbers_in_order(name: str) -> tuple[str, str]:
    """A sort key under which frame2 comes before frame10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name


@dataclass(frozen=True)
class Found:
    """A file, with the name of the image that it stands for and the folders that tell it apart.

    stem, suffix: of that name. subfolders: those between the searched folder and the file.
    """

    path: Path
    stem: str
    suffix: str = ""
    subfolders: tuple[str, ...] = ()

    @classmethod
    def below(cls, folder: Path, path: Path) -> "Found":
        """A result goes by its folder's name."""
        named = path.parent if path.name == RESULT_FILE else path
        subfolders = named.relative_to(folder).parts[:-1] if named != folder else ()
        if path.name == RESULT_FILE:
            return cls(path, named.resolve().name, "", subfolders)
        return cls(path, path.stem, path.suffix.lower(), subfolders)

    @property
    def folders(self) -> set[str]:
        return {*self.subfolders, *self.path.absolute().parent.parts}

    def may_belong_to(self, image: "Found") -> bool:
        """Whether its subfolders are among the image's folders, or hold all of the image's."""
        ours, theirs = set(self.subfolders), set(image.subfolders)
        return ours <= image.folders or (bool(theirs) and theirs <= ours)

    def closeness(self, image: "Found") -> tuple[int, bool]:
        """Greater for the image that shares more folders with this file, and then its suffix."""
        shared = set(self.subfolders) & image.folders
        apart = set(image.subfolders) ^ set(self.subfolders)
        return 2 * len(shared) - len(apart), self.suffix == image.suffix


def find_files(folder: Path, suffixes: Collection[str]) -> list[Found]:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder; check the path")
    return [Found.below(folder, path) for path in walk(folder, suffixes)]


def by_stem(files: Sequence[Found]) -> dict[str, list[Found]]:
    groups = defaultdict(list)
    for file in files:
        groups[file.stem].append(file)
    return dict(groups)


def own_file(kind: str, image: Found, namesakes: Sequence[Found], files: Sequence[Found]) -> Path:
    """The one of ``files``, all of the image's name, that is its own and no namesake's."""
    others = [other for other in namesakes if other != image]
    ours = [
        file
        for file in files
        if file.may_belong_to(image)
        and all(file.closeness(image) > file.closeness(other) for other in others)
    ]
    best = [file for file in ours if all(file.closeness(image) >= f.closeness(image) for f in ours)]
    if len(best) > 1:
        raise InputError(f"{best[0].path} and {best[1].path} could both be its {kind}; keep one")
    if not best:
        rival = f"{files[0].path} may be another image's" if files else "none has its name"
        raise InputError(f"no {kind} of its own: {rival}; mirror the images' names and subfolders")
    return best[0].path
