"""LabelMe XML annotations as label maps."""

import warnings
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from skimage.draw import polygon2mask

from segprob.data.images import read_mask
from segprob.errors import InputError, check_size


def read_labelme(path: Path, size: tuple[int, ...] | None) -> np.ndarray:
    """(H, W) labels: 0 outside every object, and smaller objects in front of larger ones.

    ``size`` serves files that state none. An object drawn as a mask needs its PNG, beside the
    XML file or in the collection's ``Masks`` folder.
    """
    root = ElementTree.parse(path).getroot()
    stated = [(root.findtext(f"imagesize/{name}") or "").strip() for name in ("nrows", "ncols")]
    if all(stated):
        size = tuple(int(float(side)) for side in stated)
    if size is None:
        raise InputError("states no image size; add <imagesize>, or score it against a result")
    check_size(size[0], size[1])
    objects = []
    for item in root.iterfind("object"):
        if (item.findtext("deleted") or "").strip() == "1":
            continue
        corners = [
            (float(point.findtext("y", "")), float(point.findtext("x", "")))
            for point in item.iterfind("polygon/pt")
        ]
        if len(corners) >= 3:
            objects.append(np.flatnonzero(polygon2mask(size, corners)))
        elif name := (item.findtext("segm/mask") or "").strip():
            if (mask := _find_mask(path, Path(name).name)) is not None:
                objects.append(np.flatnonzero(read_mask(mask, size)))
            else:
                warnings.warn(f"{path}: no mask file {name}; that object is left out", stacklevel=2)
    labels = np.zeros(size, np.int32)
    for number, pixels in enumerate(sorted(objects, key=len, reverse=True), start=1):
        labels.flat[pixels] = number
    return labels


def _find_mask(path: Path, name: str) -> Path | None:
    places = (
        path.parent,
        path.parent.parent / "Masks",
        path.parent.parent.parent / "Masks" / path.parent.name,
    )
    return next((place / name for place in places if (place / name).is_file()), None)
