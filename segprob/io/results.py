"""Results on disk. docs/formats.md describes the files."""

import json
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any, Self

import numpy as np
import tifffile
from PIL import Image

from segprob.errors import InputError
from segprob.io.folders import RESULT_FILE, Found, find_files
from segprob.io.naming import naming
from segprob.io.tables import to_csv

FORMAT_VERSION = 2
# Alternatives share these with the answer unless they carry their own.
SHARED = (
    "sites",
    "site_pairs",
    "valid",
    "preview",
    "site_draws",
    "site_wander",
    "site_lines",
    "site_values",
    "pixel_moves",
)
# Written for other programs, and by format 1 the last three too; reading computes them afresh.
DERIVED = ("format_version", "size", "labels", "regions", "probs", "entropy")
RESERVED = {*SHARED, *DERIVED, "site_probs", "report"}
NOT_A_RESULT = "not a segprob result; pass a result.npz"


@dataclass(frozen=True, eq=False, repr=False)
class Compact:
    """A result as a model gives it and a file keeps it, from which every map can be computed.

    Its (h, w) grid is the one at which the model worked, and covers the mask's bounding box.

    size: the input's (H, W).
    site_probs: (K, h, w), or (K, S) over the sites of ``sites``.
    sites: (h, w) numbers of superpixels, for models that work on them.
    site_pairs: (S, S) probabilities of sharing a segment, which format 1 has in place of draws.
    valid: (H, W) bool, or None without a mask.
    parameters: the fitted parameters, by name.
    report: iterations, convergence, score, scale and notes, as plain JSON values.
    preview: a small (h, w, 3) uint8 copy of the image, for pictures.
    site_draws: (N, S) equally likely partitions. Without them, sites are independent.
    site_wander: (h, w), how far borders move between samples, as a deviation in pixels.
    site_lines: (h, w) uint8 thin boundaries, where the model has better ones than its draws give.
    site_values: (h', w', C), the image's stored values within the box, or an even sample of them.
    pixel_moves: uint8 for each pixel of the box, a code for the cell whose values it takes.
    """

    size: tuple[int, int]
    site_probs: np.ndarray
    sites: np.ndarray | None = None
    site_pairs: np.ndarray | None = None
    valid: np.ndarray | None = None
    parameters: Mapping[str, np.ndarray] = field(default_factory=dict)
    report: Mapping[str, Any] = field(default_factory=dict)
    alternatives: tuple[Self, ...] = ()
    preview: np.ndarray | None = None
    site_draws: np.ndarray | None = None
    site_wander: np.ndarray | None = None
    site_lines: np.ndarray | None = None
    site_values: np.ndarray | None = None
    pixel_moves: np.ndarray | None = None

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """Read a ``result.npz``, or the folder that holds one. Nothing is unpickled."""
        path = Path(path, RESULT_FILE) if Path(path).is_dir() else Path(path)
        with naming(path):
            if not is_result(path.resolve(strict=True)):
                raise InputError(NOT_A_RESULT)
            with np.load(path, allow_pickle=False) as archive:
                if (version := int(archive["format_version"])) > FORMAT_VERSION:
                    raise InputError(f"format {version} is from a later release; upgrade segprob")
                height, width = (
                    archive["labels"].shape if version == 1 else archive["size"].tolist()
                )
                parts: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
                for key in archive:
                    if key not in DERIVED:
                        part, _, name = key.rpartition("/")
                        parts[part][name] = archive[key]
            answer = cls._assemble(parts[""], (height, width), None)
            others = (parts[f"alternatives/{index}"] for index in range(len(parts) - 1))
            alternatives = tuple(cls._assemble(other, answer.size, answer) for other in others)
            return replace(answer, alternatives=alternatives)

    @classmethod
    def _assemble(cls, arrays: dict, size: tuple[int, int], parent: Self | None) -> Self:
        shared = {name: arrays.pop(name, getattr(parent, name, None)) for name in SHARED}
        if parent is not None and shared["sites"] is None:
            shared["pixel_moves"] = None  # A mixture's other fits have borders of their own.
        report = json.loads(arrays.pop("report").item())
        return cls(size, arrays.pop("site_probs"), parameters=arrays, report=report, **shared)

    def _arrays(self, parent: Self | None = None) -> Iterator[tuple[str, Any]]:
        yield "report", np.array(json.dumps(dict(self.report)))
        yield "site_probs", self.site_probs
        for name in SHARED:
            value = getattr(self, name)
            if value is not None and (parent is None or value is not getattr(parent, name)):
                yield name, value
        for name, value in self.parameters.items():
            if name in RESERVED or "/" in name:
                raise InputError(f"a parameter cannot be called '{name}'; rename it in the model")
            yield name, value
        for index, other in enumerate(self.alternatives if parent is None else ()):
            for name, value in other._arrays(self):
                yield f"alternatives/{index}/{name}", value


def write_npz(path: Path, result: Compact, labels: np.ndarray) -> None:
    """As ``numpy.savez_compressed`` would, at a level that is several times as fast."""
    header = {"format_version": FORMAT_VERSION, "size": result.size, "labels": labels}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, value in (*header.items(), *result._arrays()):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, np.asarray(value), allow_pickle=False)


def write_mat(path: Path, variables: Mapping[str, Any]) -> None:
    from scipy.io import savemat

    with path.open("wb") as file:
        savemat(file, variables, long_field_names=True)


def write_label_png(path: Path, labels: np.ndarray, palette: np.ndarray) -> None:
    """The label numbers themselves, with a (256, 3) palette to show them; −1 wraps round."""
    if labels.max() >= 255:
        Image.fromarray(labels.astype(np.uint16)).save(path, compress_level=1)
        return
    image = Image.fromarray(labels.astype(np.uint8))
    image.putpalette(palette.tobytes())
    image.save(path, compress_level=1)


def write_label_tiff(path: Path, labels: np.ndarray) -> None:
    """(H, W) or (n, H, W) labels as signed 16-bit numbers, so that −1 stays −1."""
    options: Any = {"photometric": "minisblack", "compression": "zlib"}
    tifffile.imwrite(path, labels.astype(np.int16), compressionargs={"level": 1}, **options)


def count_pages(path: Path) -> int:
    """Of a TIFF; 0 if it is missing or damaged."""
    try:
        with tifffile.TiffFile(path) as tiff:
            return len(tiff.pages)
    except (OSError, tifffile.TiffFileError):
        return 0


def write_picture(path: Path, picture: np.ndarray) -> None:
    Image.fromarray(picture).save(path, compress_level=1)


def write_table(path: Path, columns: Mapping[str, np.ndarray]) -> None:
    path.write_text(to_csv(list(columns), zip(*columns.values(), strict=True)), newline="")


def is_result(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return "format_version.npy" in archive.namelist()


def read_report(path: Path) -> dict[str, Any] | None:
    """A result's ``report`` alone; None if the file is not a whole result."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            return json.loads(archive["report"].item())
    except Exception:  # Missing, damaged, or another program's.
        return None


def as_its_image(file: Found) -> Found:
    """A result under the name of the image that it was made from, where it records one."""
    report = read_report(file.path) if file.path.name == RESULT_FILE else None
    if not report or "source" not in report:
        return file
    source = PurePosixPath(report["source"])
    return Found(file.path, source.stem, source.suffix.lower(), tuple(report.get("subfolders", ())))


def find_results(folder: Path) -> list[Found]:
    return [file for file in find_files(folder, {".npz"}) if is_result(file.path)]
