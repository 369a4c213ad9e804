"""Results on disk. docs/formats.md describes the files."""

import json
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from segprob import figures
from segprob.atomic import staged
from segprob.data.decode import naming
from segprob.data.folders import RESULT_FILE
from segprob.errors import InputError
from segprob.segmentation import Segmentation

FORMAT_VERSION = 1
# Alternatives share these with the answer unless they carry their own.
SHARED = ("sites", "site_pairs", "valid", "preview")
RESERVED = {"format_version", "labels", "regions", "probs", "entropy", "site_probs", "report"}
MAT_LIMIT = 2**32


def save(result: Segmentation, path: Path, overwrite: bool = False) -> Path:
    """Write by suffix: ``.npz``, ``.mat``, or else a folder with the result and its pictures."""
    writers = {".npz": write_npz, ".mat": write_mat}
    if path.suffix.lower() in writers:
        files = {path: writers[path.suffix.lower()]}
    elif path.suffix.lower() in (".png", ".jpg", ".tif", ".tiff", ".npy", ".pdf"):
        raise InputError(f"{path}: save writes .npz, .mat or a folder; for a picture, use plot()")
    else:
        files = {path / name: write for name, write in FOLDER.items()}
    for target in files:
        if target.exists() and not overwrite:
            raise FileExistsError(f"{target} exists; choose another name, or pass overwrite=True")
    for target, write in files.items():
        with staged(target) as draft:
            write(result, draft)
    return path


def _arrays(result: Segmentation, parent: Segmentation | None = None) -> Iterator[tuple[str, Any]]:
    yield "report", np.array(json.dumps(dict(result.report)))
    yield "site_probs", result.site_probs
    for name in SHARED:
        value = getattr(result, name)
        if value is not None and (parent is None or value is not getattr(parent, name)):
            yield name, value
    for name, value in result.parameters.items():
        if name in RESERVED or name in SHARED or "/" in name:
            raise InputError(f"a parameter cannot be called '{name}'; rename it in the model")
        yield name, value
    for index, other in enumerate(result.alternatives if parent is None else ()):
        for name, value in _arrays(other, result):
            yield f"alternatives/{index}/{name}", value


def write_npz(result: Segmentation, path: Path) -> None:
    """As ``numpy.savez`` would, but ``probs`` is never in memory whole."""
    result.check_probs_fit()
    maps = {name: getattr(result, name) for name in ("labels", "regions", "entropy")}
    with path.open("wb") as file:
        np.savez(
            file, allow_pickle=False, format_version=FORMAT_VERSION, **maps, **dict(_arrays(result))
        )
    header = {"descr": "<f4", "fortran_order": False, "shape": (result.n_segments, *result.size)}
    with (
        zipfile.ZipFile(path, "a") as archive,
        archive.open("probs.npy", "w", force_zip64=True) as file,
    ):
        np.lib.format.write_array_header_1_0(file, header)
        for plane in result.planes():
            file.write(np.ascontiguousarray(plane, "<f4").data.cast("B"))


def write_mat(result: Segmentation, path: Path) -> None:
    """MATLAB's conventions: segments count from 1, 0 is masked, and ``probs`` is H×W×K."""
    from scipy.io import savemat

    if 4 * result.n_segments * result.labels.size >= MAT_LIMIT:
        raise InputError("probs is past the 4 GiB that a .mat variable holds; save as .npz")
    segs = np.empty((1, len(result.alternatives)), object)
    for index, other in enumerate(result.alternatives):
        segs[0, index] = replace(other).labels + 1
    variables = {
        "labels": result.labels + 1,
        "regions": result.regions + 1,
        "probs": result.probs.transpose(1, 2, 0),
        "entropy": result.entropy,
        "alternatives": segs,
        "parameters": dict(result.parameters),
        "report": json.dumps(dict(result.report)),
    }
    with path.open("wb") as file:
        savemat(file, variables, long_field_names=True)


def _write_labels(result: Segmentation, path: Path) -> None:
    """The label numbers themselves, with a palette to make them visible; −1 wraps round."""
    if result.n_segments > 255:
        Image.fromarray(result.labels.astype(np.uint16)).save(path, compress_level=1)
        return
    image = Image.fromarray(result.labels.astype(np.uint8))
    image.putpalette(figures.palette().tobytes())
    image.save(path, compress_level=1)


def _write_overlay(result: Segmentation, path: Path) -> None:
    Image.fromarray(figures.overlay(result)).save(path, compress_level=1)


def _write_entropy(result: Segmentation, path: Path) -> None:
    Image.fromarray(figures.entropy_picture(result)).save(path, compress_level=1)


FOLDER = {
    RESULT_FILE: write_npz,
    "labels.png": _write_labels,
    "overlay.png": _write_overlay,
    "entropy.png": _write_entropy,
}


def load(path: str | Path) -> Segmentation:
    """Read a ``result.npz``, or the folder that holds one. Nothing is unpickled."""
    path = Path(path, RESULT_FILE) if Path(path).is_dir() else Path(path)
    with naming(path):
        if not zipfile.is_zipfile(path.resolve(strict=True)):
            raise InputError("not a segprob result; pass a result.npz")
        with np.load(path, allow_pickle=False) as archive:
            if "format_version" not in archive:
                raise InputError("not a segprob result; pass a result.npz")
            if (version := int(archive["format_version"])) > FORMAT_VERSION:
                raise InputError(f"format {version} is from a later release; upgrade segprob")
            size = archive["labels"].shape
            derived = RESERVED - {"site_probs", "report"}
            groups: dict[str, dict[str, np.ndarray]] = {}
            for key in archive:
                if key not in derived:
                    group, _, name = key.rpartition("/")
                    groups.setdefault(group, {})[name] = archive[key]
        answer = _assemble(groups[""], size, None)
        others = (groups[f"alternatives/{index}"] for index in range(len(groups) - 1))
        return replace(answer, alternatives=tuple(_assemble(g, size, answer) for g in others))


def _assemble(arrays: dict, size: tuple[int, int], parent: Segmentation | None) -> Segmentation:
    shared = {name: arrays.pop(name, getattr(parent, name, None)) for name in SHARED}
    report = json.loads(arrays.pop("report").item())
    return Segmentation(size, arrays.pop("site_probs"), parameters=arrays, report=report, **shared)
