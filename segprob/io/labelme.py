"""Polygon annotations as label maps: MIT LabelMe's XML, and the labelme program's JSON."""

import base64
import io
import json
import math
import warnings
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from PIL import Image, ImageDraw

from segprob.errors import InputError, check_size
from segprob.io.images import check_aligned, read_map

# The sizes in pixels at which labelme's own exporter draws shapes that have no area.
LINE_WIDTH, POINT_RADIUS = 10, 5


def is_labelme(path: Path) -> bool:
    """Whether an XML or JSON file holds outlines, and not boxes, a log or anything else."""
    text = path.read_bytes().replace(b"\0", b"")
    if path.suffix.lower() == ".json":
        return b'"shapes"' in text
    is_pascal = b"<bndbox" in text and b"<polygon" not in text
    return b"<annotation" in text and not is_pascal


def read_labelme_xml(path: Path, size: tuple[int, ...] | None) -> np.ndarray:
    """(H, W) labels: 0 outside every object, and smaller objects in front of larger ones.

    ``size`` serves files that state none. An object drawn as a mask needs its PNG, beside the
    XML file or in the collection's ``Masks`` folder.
    """
    from skimage.draw import polygon2mask

    root = ElementTree.parse(path).getroot()
    if not is_labelme(path):
        raise InputError("holds no LabelMe outlines; give a label map or polygons, not boxes")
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
            objects += _masked_object(path, Path(name).name, size)
    labels = np.zeros(size, np.int32)
    for number, pixels in enumerate(sorted(objects, key=len, reverse=True), start=1):
        labels.flat[pixels] = number
    return labels


def _masked_object(path: Path, name: str, size: tuple[int, ...]) -> list[np.ndarray]:
    places = (
        path.parent,
        path.parent.parent / "Masks",
        path.parent.parent.parent / "Masks" / path.parent.name,
    )
    for place in places:
        if (place / name).is_file():
            mask = read_map(place / name).coloured()
            check_aligned("mask", mask.values.shape[:2], size)
            drawn = mask.values.any(axis=2) if mask.visible is None else mask.visible
            return [np.flatnonzero(drawn)]
    warnings.warn(f"{path}: no mask file {name}; that object is left out", stacklevel=2)
    return []


def read_labelme_json(path: Path) -> np.ndarray:
    """(H, W) labels: later shapes lie in front, and those of one label and group are one object."""
    content = json.loads(path.read_bytes())
    if not isinstance(content, dict) or not {"shapes", "imageHeight", "imageWidth"} <= set(content):
        raise InputError("not labelme's JSON, which has shapes, imageHeight and imageWidth")
    height, width = int(content["imageHeight"]), int(content["imageWidth"])
    check_size(height, width)
    canvas = Image.new("I", (width, height))
    numbers: dict[Any, int] = {}
    for index, shape in enumerate(content["shapes"]):
        group = shape.get("group_id")
        identity = index if group is None else (shape.get("label"), group)
        _draw(ImageDraw.Draw(canvas), shape, numbers.setdefault(identity, len(numbers) + 1))
    return np.array(canvas)


def _draw(pen: ImageDraw.ImageDraw, shape: dict[str, Any], number: int) -> None:
    points = [(float(x), float(y)) for x, y in shape["points"]]
    corner, opposite = np.min(points, axis=0).tolist(), np.max(points, axis=0).tolist()
    match shape.get("shape_type") or "polygon":
        case "polygon" | "oriented_rectangle":
            pen.polygon(points, number)
        case "rectangle":
            pen.rectangle([*corner, *opposite], number)
        case "circle":
            pen.circle(points[0], math.dist(*points), number)
        case "line" | "linestrip":
            pen.line(points, number, LINE_WIDTH)
        case "point":
            pen.circle(points[0], POINT_RADIUS, number)
        case "mask":
            drawn = read_map(Image.open(io.BytesIO(base64.b64decode(shape["mask"])))).values
            pen.bitmap([int(side) for side in corner], Image.fromarray(drawn.any(axis=2)), number)
        case other:
            raise InputError(f"has a shape of type '{other}'; redraw it as a polygon")
