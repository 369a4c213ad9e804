"""Data sets as lists of Samples: BSDS500, BSDS300, LabelMe and the user's own folder."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from segprob.errors import InputError
from segprob.io.folders import IMAGE_SUFFIXES, Found, by_stem, find_files
from segprob.io.labelme import is_labelme
from segprob.io.labels import Annotations, read_annotations
from segprob.io.settings import TruthKind

MAP_SUFFIXES = IMAGE_SUFFIXES | {".mat", ".npz", ".seg"}
OUTLINE_SUFFIXES = {".xml", ".json"}
NESTINGS = (".", "data", "BSDS500", "BSDS500/data", "BSR/BSDS500/data", "BSDS300")
TRUTH_FOLDERS = ("groundTruth", "Annotations", "annotations", "human/color", "labels")


@dataclass(frozen=True)
class Sample:
    """One image of a data set, with the files that hold its annotations."""

    id: str
    image: Path
    truths: tuple[Path, ...]
    truth_kind: TruthKind = "auto"

    def annotations(self, size: tuple[int, ...] | None = None) -> Annotations:
        return read_annotations(self.truths, size, self.truth_kind)


def find_root(root: Path) -> Path:
    """The folder that holds ``images``, directly or as the official archives nest it."""
    if not root.is_dir():
        raise InputError(f"{root}: no such folder; set data.root, or run segprob download bsds500")
    return next((root / way for way in NESTINGS if (root / way / "images").is_dir()), root)


def list_samples(root: Path, split: str | None, truth_kind: TruthKind = "auto") -> list[Sample]:
    """Every image of a split, with its annotation files; an image without any has none.

    A data set that has no split folders is taken whole. A LabelMe folder may keep each
    annotation beside its image.
    """
    root = find_root(root)
    images = next((root / name for name in ("images", "Images") if (root / name).is_dir()), root)
    truths = next((root / name for name in TRUTH_FOLDERS if (root / name).is_dir()), None)
    splits = sorted(path.name for path in images.iterdir() if path.is_dir())
    other_splits: set[str] = set()
    if split in splits:
        images, other_splits = images / str(split), set(splits) - {split}
        truths = truths / str(split) if truths and (truths / str(split)).is_dir() else truths
    elif split is not None and (split != "val" or {"train", "test"} & set(splits)):
        raise InputError(f"{images}: no split '{split}'; choose from {splits}, or data.split=null")
    pictures = by_stem(find_files(images, IMAGE_SUFFIXES))
    if not pictures:
        raise InputError(f"{images}: no images; data.root holds images/ and groundTruth/")
    for first, *others in pictures.values():
        if others:
            raise InputError(f"{first.path} and {others[0].path} share a name; rename one")
    files = annotation_files(truths) if truths else _outline_files(images)
    files = [file for file in files if not other_splits & set(file.subfolders)]
    matched = match_truths(files, {name: found[0] for name, found in pictures.items()})
    return [
        Sample(name, pictures[name][0].path, tuple(matched.get(name, ())), truth_kind)
        for name in sorted(pictures)
    ]


def _outline_files(folder: Path) -> list[Found]:
    return [file for file in find_files(folder, OUTLINE_SUFFIXES) if is_labelme(file.path)]


def annotation_files(folder: Path) -> list[Found]:
    """A LabelMe folder also holds photographs and masks, which are not annotators."""
    return _outline_files(folder) or find_files(folder, MAP_SUFFIXES)


def match_truths(files: list[Found], images: Mapping[str, Found]) -> dict[str, list[Path]]:
    """Annotation files by image name, one annotator or more each; strays go by their own name.

    Annotators of ``cat`` may be ``cat.png`` in several subfolders, any files in a folder
    ``cat``, or numbered files such as ``cat_1.png``.
    """
    named = defaultdict(list)
    unnumbered = {(file.subfolders, file.stem) for file in files}
    for file in files:
        parent = file.subfolders[-1] if file.subfolders else file.stem
        shorter = re.sub(r"[-_.][A-Za-z]*\d+$", "", file.stem)
        if parent != file.stem and parent in images and file.stem in images:
            raise InputError(
                f"{file.path} could belong to image {parent} or {file.stem}; "
                "give annotators names that no image has"
            )
        if file.subfolders and parent in images:
            named[parent].append(replace(file, subfolders=file.subfolders[:-1]))
        elif file.stem not in images and shorter in images:
            # Beside cat.png, cat_1.png is as likely to belong to an image cat_1.
            has_own = (file.subfolders, shorter) in unnumbered
            named[file.stem if has_own else shorter].append(file)
        else:
            named[file.stem].append(file)
    return {name: _own(found, images.get(name)) for name, found in named.items()}


def _own(files: list[Found], image: Found | None) -> list[Path]:
    """Subfolders that mirror the images' tell images apart. Any others name annotators."""
    if image is not None and image.subfolders:
        mirrored = [file for file in files if set(image.subfolders) & set(file.subfolders)]
        if mirrored or len(files) == 1:
            files = [file for file in mirrored or files if file.may_belong_to(image)]
    return [file.path for file in files]
