"""Label maps and boundary maps, from annotators or from any method."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from segprob.errors import InputError, check_size
from segprob.io import strengths
from segprob.io.decode import load_array
from segprob.io.decoded import MOST_COLOUR_CHANNELS, Decoded
from segprob.io.images import check_aligned, read_map
from segprob.io.labelme import read_labelme_json, read_labelme_xml
from segprob.io.naming import is_path, naming
from segprob.io.settings import TruthKind
from segprob.io.variables import dense, read_variables, sole_variable

TRANSPARENT = -1
VARIABLES = ("ucm2", "groundTruth", "segs", "labels")


@dataclass(frozen=True)
class StoredMap:
    """One map of a file or a list. kind: labels, boundaries or ucm2, where the file says so."""

    decoded: Decoded
    kind: str | None = None

    @property
    def grey(self) -> np.ndarray | None:
        """(H, W) numbers, or None for a map of colours."""
        values = self.decoded.values
        return values[..., 0] if values.shape[2] == 1 else None

    @property
    def may_be_boundaries(self) -> bool:
        grey = self.grey
        tests = strengths.has_fractions, strengths.are_lines, strengths.is_shaded
        return grey is not None and any(test(grey) for test in tests)


@dataclass(frozen=True)
class Annotations:
    """maps: (H, W) for each annotator: labels, or with ``are_lines`` true on their boundaries."""

    maps: list[np.ndarray]
    are_lines: bool = False

    @property
    def labels(self) -> np.ndarray:
        """(A, H, W), for work that cannot do with boundaries alone."""
        if self.are_lines:
            raise InputError("the ground truth holds only boundaries, and this needs regions")
        return np.stack(self.maps)


def colour_codes(values: np.ndarray) -> np.ndarray:
    """(H, W) integers: the numbers of one channel, or one number for each RGB colour."""
    if values.shape[2] == 1:
        if strengths.has_fractions(values) or np.isinf(values).any():
            raise InputError("labels must be whole numbers; this map holds fractions or NaN")
        return values[..., 0].astype(np.int64)
    scale = 255 if values.dtype.kind == "f" and values.max() <= 1 else 1
    red, green, blue = np.moveaxis(np.round(values * scale).astype(np.int64), 2, 0)
    return red << 32 | green << 16 | blue


def to_labels(decoded: Decoded) -> np.ndarray:
    """(H, W) integers from numbers, palette indices or colours, and TRANSPARENT where hidden."""
    if decoded.visible is None:
        return colour_codes(decoded.values)
    shown = np.where(decoded.visible[..., None], decoded.values, 0)
    return np.where(decoded.visible, colour_codes(shown), TRANSPARENT)


def read_annotations(
    source: Any, size: tuple[int, ...] | None = None, kind: TruthKind = "auto"
) -> Annotations:
    """One annotator or several, from a file, an array, a stack, or a list of these."""
    found = []
    for item in _items(source):
        with naming(item):
            for stored in stored_maps(item, size, prefer_lines=kind == "boundaries"):
                size = size or stored.decoded.values.shape[:2]
                check_aligned("ground truth", stored.decoded.values.shape[:2], size)
                found.append(_annotation(stored, kind))
    if not found:
        raise InputError("there is no ground truth; pass at least one label map")
    if len({one.are_lines for one in found}) > 1:
        raise InputError("some annotators give regions and others boundaries; keep one kind")
    return Annotations([one.maps[0] for one in found], found[0].are_lines)


def _annotation(stored: StoredMap, kind: TruthKind) -> Annotations:
    if stored.kind == "ucm2":
        raise InputError("a ucm2 hierarchy is a prediction, not ground truth")
    if stored.decoded.lossy:
        raise InputError("JPEG and HEIC change stored numbers; save ground truth as PNG")
    if (stored.kind or kind) == "boundaries":
        lines = stored.decoded.values.max(axis=2) != 0
        if lines.mean() > 0.5:
            raise InputError(
                "over half of it is non-zero, which truth_kind=boundaries reads as lines"
            )
        return Annotations([lines], are_lines=True)
    if stored.kind is None and kind == "auto" and stored.may_be_boundaries:
        raise InputError(
            "this ground truth looks like an edge map or a photograph, not like regions; set "
            "truth_kind=boundaries or truth_kind=labels (data.truth_kind= for a data set)"
        )
    return Annotations([to_labels(stored.decoded)])


def _items(source: Any) -> Iterator[Any]:
    """The files and arrays in nested lists; a list of rows of numbers is one array."""
    if not isinstance(source, list | tuple):
        yield source
    elif source and isinstance(source[0], list | tuple) and _is_row(source[0]):
        yield np.asarray(source)
    else:
        for item in source:
            yield from _items(item)


def _is_row(items: list | tuple) -> bool:
    return bool(items) and isinstance(items[0], int | float | np.number)


def stored_maps(
    source: Any, size: tuple[int, ...] | None = None, prefer_lines: bool = False
) -> list[StoredMap]:
    """Every map of one file or array. ``size`` tells a stack from colours, and serves LabelMe."""
    if not is_path(source):
        source = source.detach().cpu().numpy() if isinstance(source, torch.Tensor) else source
        return _split_stack(np.asarray(source) if isinstance(source, list) else source, size)
    path = Path(source)
    match path.suffix.lower():
        case ".mat" | ".npz":
            return _maps_in(path, size, prefer_lines)
        case ".npy":
            return _split_stack(load_array(path), size)
        case ".xml":
            return _labelled(read_labelme_xml(path, size))
        case ".json":
            return _labelled(read_labelme_json(path))
        case ".seg":
            return _labelled(_read_runs(path))
    return [StoredMap(read_map(path))]


def _labelled(labels: np.ndarray) -> list[StoredMap]:
    return [StoredMap(read_map(labels), "labels")]


def _split_stack(
    array: Any, size: tuple[int, ...] | None, kind: str | None = None
) -> list[StoredMap]:
    layers = [array]
    if isinstance(array, np.ndarray) and array.ndim == 3:
        if size and array.shape[:2] == tuple(size) and array.shape[2] > MOST_COLOUR_CHANNELS:
            layers = list(np.moveaxis(array, 2, 0))
        elif array.shape[1:] == tuple(size) if size else array.shape[2] > MOST_COLOUR_CHANNELS:
            layers = list(array)
    return [StoredMap(read_map(layer), kind) for layer in layers]


def _maps_in(path: Path, size: tuple[int, ...] | None, prefer_lines: bool) -> list[StoredMap]:
    """BSDS's cell of structs, a cell of label maps, or one array."""
    name, value = sole_variable(read_variables(path), VARIABLES)
    kind = {"labels": "labels", "segs": "labels", "ucm2": "ucm2"}.get(name)
    if value.dtype.kind not in "OV":
        return _split_stack(value, size, kind)
    if not value.size:
        raise InputError("holds no label map")
    return [_cell(np.asarray(cell), kind, prefer_lines) for cell in value.ravel()]


def _cell(cell: np.ndarray, kind: str | None, prefer_lines: bool) -> StoredMap:
    if not cell.dtype.names:
        return StoredMap(read_map(cell), kind)
    fields = {"Segmentation": "labels", "Boundaries": "boundaries"}
    present = [field for field in fields if field in cell.dtype.names]
    if not present:
        raise InputError(f"its struct has {cell.dtype.names}, not Segmentation or Boundaries")
    field = present[-1] if prefer_lines else present[0]
    return StoredMap(read_map(dense(cell[field].item())), fields[field])


def _read_runs(path: Path) -> np.ndarray:
    """BSDS300's text format: a header, then rows of segment, row, first and last column."""
    header, _, body = path.read_text().partition("\ndata")
    fields = dict(line.split(maxsplit=1) for line in header.splitlines() if " " in line.strip())
    check_size(int(fields["height"]), int(fields["width"]))
    labels = np.zeros((int(fields["height"]), int(fields["width"])), np.int64)
    for segment, row, first, last in np.array(body.split(), int).reshape(-1, 4):
        labels[row, first : last + 1] = segment
    return labels
