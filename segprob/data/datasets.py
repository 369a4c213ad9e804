"""Data sets as lists of Samples: BSDS500, BSDS300, LabelMe and the user's own folder."""

import re
from collections.abc import Collection
from pathlib import Path

from segprob.data.decode import IMAGE_SUFFIXES
from segprob.data.folders import by_stem
from segprob.errors import InputError
from segprob.types import Sample

TRUTH_SUFFIXES = IMAGE_SUFFIXES | {".mat", ".npz", ".xml", ".seg"}
NESTINGS = (".", "data", "BSDS500", "BSDS500/data", "BSR/BSDS500/data", "BSDS300")
TRUTH_FOLDERS = ("groundTruth", "Annotations", "annotations", "human/color", "labels")


def find_root(root: Path) -> Path:
    """The folder that holds ``images``, directly or as the official archives nest it."""
    if not root.is_dir():
        raise InputError(f"{root}: no such folder; set data.root, or run segprob download bsds500")
    return next((root / way for way in NESTINGS if (root / way / "images").is_dir()), root)


def list_samples(root: Path, split: str | None, limit: int | None = None) -> list[Sample]:
    """Every image of a split, with its annotation files; an image without any has none.

    A data set that has no split folders is taken whole. A LabelMe folder may keep each XML
    file beside its image.
    """
    root = find_root(root)
    images = next((root / name for name in ("images", "Images") if (root / name).is_dir()), root)
    truths = next((root / name for name in TRUTH_FOLDERS if (root / name).is_dir()), None)
    splits = sorted(path.name for path in images.iterdir() if path.is_dir())
    if split in splits:
        images = images / str(split)
        truths = truths / str(split) if truths and (truths / str(split)).is_dir() else truths
    elif split is not None and (split != "val" or {"train", "test"} & set(splits)):
        raise InputError(f"{images}: no split '{split}'; choose from {splits}, or data.split=null")
    pictures = by_stem(images, IMAGE_SUFFIXES)
    if not pictures:
        raise InputError(f"{images}: no images; data.root holds images/ and groundTruth/")
    for paths in pictures.values():
        if len(paths) > 1:
            raise InputError(f"{paths[0]} and {paths[1]} share a name; rename one")
    files = find_truths(truths, pictures) if truths else by_stem(images, {".xml"})
    samples = [Sample(name, pictures[name][0], tuple(files.get(name, ()))) for name in pictures]
    return sorted(samples, key=lambda sample: sample.id)[:limit]


def find_truths(folder: Path, names: Collection[str]) -> dict[str, list[Path]]:
    """Annotation files by image name, one annotator or more each.

    Annotators of ``cat`` may be ``cat.png`` in several subfolders, any files in a folder
    ``cat``, or numbered files such as ``cat_1.png``.
    """
    found: dict[str, list[Path]] = {}
    for stem, paths in by_stem(folder, TRUTH_SUFFIXES).items():
        for path in paths:
            unnumbered = re.sub(r"[-_.][A-Za-z]*\d+$", "", stem)
            parent = path.parent.name if path.parent != folder else stem
            if parent != stem and parent in names and stem in names:
                raise InputError(
                    f"{path} could belong to image {parent} or {stem}; "
                    "give annotators names that no image has"
                )
            name = next((name for name in (parent, stem, unnumbered) if name in names), stem)
            found.setdefault(name, []).append(path)
    return found
