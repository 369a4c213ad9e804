"""Label maps, from annotators or from any method."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from segprob.data.decode import naming
from segprob.data.images import check_aligned, naming_source, split_alpha, to_array
from segprob.errors import InputError, check_size

IGNORED = -1


def read_label_image(source: Any) -> np.ndarray:
    """(H, W) integers from numbers, palette indices or colours; transparent is IGNORED."""
    values, visible = split_alpha(to_array(source, indices=True))
    with naming_source(source):
        if values.shape[2] == 3 and (values == values[..., :1]).all():
            values = values[..., :1]
        if values.shape[2] == 1:
            if not np.array_equal(values, np.round(values)) or np.isinf(values).any():
                raise InputError("labels must be whole numbers; this map holds fractions or NaN")
            labels = values[..., 0].astype(np.int64)
        elif values.shape[2] == 3:
            scale = 255 if values.dtype.kind == "f" and values.max() <= 1 else 1
            red, green, blue = np.moveaxis(np.round(values * scale).astype(np.int64), 2, 0)
            labels = red << 32 | green << 16 | blue
        else:
            raise InputError(f"a label map is (H, W), or (H, W, 3) colours, not {values.shape}")
    return labels if visible is None else np.where(visible, labels, IGNORED)


def read_label_maps(source: Any, size: tuple[int, ...] | None = None) -> list[np.ndarray]:
    """One or more (H, W) label maps from a file, an array, a stack, or a list of these."""
    if isinstance(source, str | os.PathLike):
        with naming(os.fspath(source)):
            maps = _read_file(Path(source), size)
            if not maps:
                raise InputError("holds no label map")
            for labels in maps:
                check_aligned("label map", labels.shape, size or maps[0].shape)
            return maps
    if isinstance(source, list | tuple) and not _is_nested_list_of_numbers(source):
        return [labels for item in source for labels in read_label_maps(item, size)]
    if not isinstance(source, Image.Image):
        source = source.detach().cpu() if isinstance(source, torch.Tensor) else source
        source = np.asarray(source)
    maps = _split_stack(source, size)
    for labels in maps:
        check_aligned("label map", labels.shape, size or labels.shape)
    return maps


def _is_nested_list_of_numbers(source: list | tuple) -> bool:
    return bool(source) and isinstance(source[0], list | tuple) and np.ndim(source[0]) == 1


def _split_stack(array: Any, size: tuple[int, ...] | None) -> list[np.ndarray]:
    if isinstance(array, np.ndarray) and array.ndim == 3:
        stacked = array.shape[1:] == tuple(size) if size else array.shape[2] > 4
        if stacked:
            return [read_label_image(layer) for layer in array]
    return [read_label_image(array)]


def _read_file(path: Path, size: tuple[int, ...] | None) -> list[np.ndarray]:
    match path.suffix.lower():
        case ".mat":
            return maps_in(read_mat(path), size)
        case ".npz":
            with np.load(path, allow_pickle=False) as archive:
                return maps_in(archive, size)
        case ".npy":
            return _split_stack(np.load(path, mmap_mode="r", allow_pickle=False), size)
        case ".xml":
            from segprob.data.labelme import read_labelme

            return [read_labelme(path, size)]
        case ".seg":
            return [_read_runs(path)]
        case ".jpg" | ".jpeg":
            raise InputError("JPEG changes label values; save label maps as PNG")
    return [read_label_image(path)]


def read_mat(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat

    return {name: value for name, value in loadmat(path).items() if not name.startswith("__")}


def maps_in(variables: Any, size: tuple[int, ...] | None) -> list[np.ndarray]:
    """The label maps among the variables of a ``.mat`` or ``.npz`` file."""
    names = [name for name in ("groundTruth", "segs", "labels") if name in variables]
    names = names or list(variables)
    if not names or (len(names) > 1 and names[0] not in ("groundTruth", "segs", "labels")):
        raise InputError(f"holds {names}; name the label map 'labels', 'segs' or 'groundTruth'")
    value = variables[names[0]]
    if value.dtype.kind not in "OV":
        return _split_stack(value, size)
    cells = [np.asarray(cell) for cell in value.ravel()]
    return [
        read_label_image(cell["Segmentation"].item() if cell.dtype.names else cell)
        for cell in cells
    ]


def _read_runs(path: Path) -> np.ndarray:
    """BSDS300's text format: a header, then rows of segment, row, first and last column."""
    header, _, body = path.read_text().partition("\ndata")
    fields = dict(line.split(maxsplit=1) for line in header.splitlines() if " " in line.strip())
    check_size(int(fields["height"]), int(fields["width"]))
    labels = np.zeros((int(fields["height"]), int(fields["width"])), np.int64)
    for segment, row, first, last in np.array(body.split(), int).reshape(-1, 4):
        labels[row, first : last + 1] = segment
    return labels
