"""The images that ``segprob segment`` is given: which they are, their names and their hints."""

import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from segprob.errors import InputError, printable
from segprob.experiments.keys import digest
from segprob.io.folders import IMAGE_SUFFIXES, Found, by_stem, find_files, own_file, walk
from segprob.io.results import as_its_image

HINT_SUFFIXES = IMAGE_SUFFIXES | {".npz", ".mat"}


def list_images(inputs: Sequence[Path], out: Path, hints: Mapping[str, Path]) -> list[Found]:
    """The files named and the images in the folders named, once each, without their hints."""
    found: dict[str, Found] = {}
    for source in inputs:
        inside = walk(source, IMAGE_SUFFIXES, skip=out.resolve()) if source.is_dir() else ()
        images = [Found.below(source, path) for path in inside if not _is_hint(path, source, hints)]
        for image in images or [Found(source, source.stem, source.suffix.lower())]:
            found.setdefault(os.path.abspath(image.path), image)
    return list(found.values())


def _is_hint(path: Path, source: Path, hints: Mapping[str, Path]) -> bool:
    """Hints may lie in a folder of their own among the images, or beside them as ``cat_mask``."""
    for kind, place in hints.items():
        if path.resolve().is_relative_to(place.resolve()):
            holds_images_too = source.resolve().is_relative_to(place.resolve())
            if not holds_images_too or path.stem.endswith((f"_{kind}", f"-{kind}")):
                return True
    return False


def output_names(paths: Sequence[Path], reserved: Collection[str]) -> list[str]:
    """Each file's stem, with as much of its suffix and folder as it takes to be unique."""
    longer = (
        lambda path: f"{path.stem}-{path.suffix[1:]}",
        lambda path: f"{path.absolute().parent.name}-{path.stem}-{path.suffix[1:]}",
        lambda path: f"{path.stem}-{digest(os.path.abspath(path))[:8]}",
    )
    names = [path.stem.strip(". ") or "image" for path in paths]
    for lengthen in longer:
        counts = Counter(name.casefold() for name in (*names, *reserved))
        names = [
            name if counts[name.casefold()] == 1 else lengthen(path)
            for name, path in zip(names, paths, strict=True)
        ]
    return names


class HintFinder:
    """Each kind of hint is one file for all images, or a folder in which each has its own."""

    def __init__(self, given: Mapping[str, Path], images: Sequence[Found]) -> None:
        self.given, self.namesakes = given, by_stem(images)
        self.image_paths = {image.path.resolve() for image in images}
        self.folders = {kind: self._index(path) for kind, path in given.items() if path.is_dir()}

    def _index(self, folder: Path) -> dict[str, list[Found]]:
        files = find_files(folder, HINT_SUFFIXES)
        return by_stem([as_its_image(f) for f in files if f.path.resolve() not in self.image_paths])

    def hints_for(self, image: Found) -> dict[str, Path]:
        return {**self.given, **{kind: self._own(kind, image) for kind in self.folders}}

    def _own(self, kind: str, image: Found) -> Path:
        """``cat.jpg`` has ``cat_mask.png``, ``cat.jpg.png`` or ``cat.png``, in that order."""
        files, name, stem = self.folders[kind], image.path.name, image.stem
        refusals = []
        for spelling in (f"{stem}_{kind}", f"{stem}-{kind}", name, stem):
            rivals = self.namesakes[stem]
            rivals = [other for other in rivals if spelling != name or other.path.name == name]
            try:
                return own_file(kind, image, rivals, files.get(spelling, []))
            except InputError as error:
                refusals.append((spelling not in files, error))
        raise InputError(f"{printable(image.path)}: {min(refusals, key=lambda r: r[0])[1]}")
