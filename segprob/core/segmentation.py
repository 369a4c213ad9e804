"""What every model returns."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from segprob.errors import MAX_PROBABILITIES, InputError
from segprob.io import results
from segprob.io.atomic import staged
from segprob.io.folders import RESULT_FILE
from segprob.numerics.resample import bounding_box, nearest_indices, resize
from segprob.plotting import figures, pictures

MASKED = -1
# People place one boundary a pixel or two apart, so pair tables are read at these offsets.
JITTER = np.array([(0, 0), (-2, -1), (1, -2), (2, 1), (-1, 2), (0, 0)])
MAT_LIMIT = 2**32
Writer = Callable[[Path], None]


@dataclass(frozen=True, eq=False, repr=False)
class Segmentation(results.Compact):
    """Segments and their probabilities. Every map is a NumPy array of the input's size.

    A model fills in the fields of ``Compact``. The maps are computed from them on first use.
    """

    @classmethod
    def from_labels(cls, labels: Any, **report: Any) -> "Segmentation":
        """A result without uncertainty, from any (h, w) label map."""
        values, sites = np.unique(np.asarray(labels), return_inverse=True)
        probs = np.eye(len(values), dtype=np.float16)
        return cls((sites.shape[0], sites.shape[1]), probs, sites.astype(np.int32), report=report)

    @property
    def n_segments(self) -> int:
        return len(self.site_probs)

    @cached_property
    def labels(self) -> np.ndarray:
        """(H, W): the most probable segment, and −1 where masked."""
        if self.sites is not None and self.sites.shape == self.size:
            labels = self._normalised.argmax(axis=0).astype(np.int32)[self.sites]
        else:
            labels, best = np.zeros(self.size, np.int32), np.zeros(self.size, np.float32)
            for label, plane in enumerate(self.planes()):
                np.putmask(labels, plane > best, label)
                np.maximum(best, plane, out=best)
        if self.valid is not None:
            labels[~self.valid] = MASKED
        return labels

    @cached_property
    def regions(self) -> np.ndarray:
        """(H, W): ``labels`` split into 4-connected regions."""
        return connected_regions(self.labels)

    @cached_property
    def probs(self) -> np.ndarray:
        """(K, H, W), summing to 1 over K; uniform where masked."""
        self._check_probs_fit()
        probs = np.empty((self.n_segments, *self.size), np.float32)
        for label, plane in enumerate(self.planes()):
            probs[label] = plane
        return probs

    @cached_property
    def entropy(self) -> np.ndarray:
        """(H, W): the entropy of ``probs``, in nats."""
        total = torch.zeros(self.size, dtype=torch.float32, device="cpu")
        for plane in map(torch.from_numpy, self.planes()):
            total.addcmul_(plane, plane.clamp(1e-30, 1).log_(), value=-1)
        return total.numpy()

    @property
    def posterior(self) -> np.ndarray:
        """(K, H, W): a mixture's τ, which weighs each pixel's own features as well as ``probs``."""
        return replace(self, site_probs=self.parameters.get("posterior", self.site_probs)).probs

    @property
    def history(self) -> np.ndarray:
        """(T, K, H, W): ``probs`` after each iteration, from a fit with ``history=True``."""
        if "history" not in self.parameters:
            raise AttributeError("no history was kept; segment with history=True")
        self._check_probs_fit(len(self.parameters["history"]))
        frames = (replace(self, site_probs=x.clip(1e-7)) for x in self.parameters["history"])
        return np.stack([frame.probs for frame in frames])

    def _check_probs_fit(self, times: int = 1) -> None:
        if (maps := times * self.n_segments) * self.size[0] * self.size[1] > MAX_PROBABILITIES:
            raise InputError(
                f"{maps} maps of {self.size[0]}×{self.size[1]} pixels are past the limit of "
                f"{MAX_PROBABILITIES:,} probabilities; ask for fewer segments"
            )

    def planes(self) -> Iterator[np.ndarray]:
        """``probs`` one (H, W) map at a time, for images too large to hold them all."""
        rows, columns = self._window
        size = rows.stop - rows.start, columns.stop - columns.start
        for values in self._normalised:
            plane = values if self.sites is None else values[self.sites]
            plane = resize(torch.from_numpy(plane)[None], size)[0].numpy()
            if self.valid is not None:
                inside, plane = plane, np.full(self.size, 1 / self.n_segments, np.float32)
                np.copyto(plane[self._window], inside, where=self.valid[self._window])
            yield plane

    @cached_property
    def _window(self) -> tuple[slice, slice]:
        return bounding_box(self.valid, self.size)

    @property
    def _normalised(self) -> np.ndarray:
        values = self.site_probs.astype(np.float32)
        return np.divide(values, values.sum(axis=0), out=values)

    def same_segment(self, a: Any, b: Any) -> np.ndarray:
        """(n,) probabilities that pixels share a segment, and NaN where either is masked.

        a, b: (n, 2) rows and columns.
        """
        first, second = self._pixels(a), self._pixels(b)
        if first.shape != second.shape:
            raise InputError(f"a has {len(first)} pixels and b {len(second)}; pass pairs")
        if self.site_pairs is None:
            shared = np.zeros(len(first))
            for plane in self.planes():
                shared += plane[tuple(first.T)] * plane[tuple(second.T)]
        else:
            ends = [(self._sites_at(first, step), self._sites_at(second, step)) for step in JITTER]
            shared = np.mean([self.site_pairs[pair] for pair in ends], axis=0, dtype=float)
        shared = np.where((first == second).all(axis=1), 1, shared.clip(0, 1))
        if self.valid is not None:
            shared[~(self.valid[tuple(first.T)] & self.valid[tuple(second.T)])] = np.nan
        return shared

    def _pixels(self, points: Any) -> np.ndarray:
        points = np.asarray(points.cpu() if isinstance(points, torch.Tensor) else points)
        points = points.reshape(-1, 2) if points.size in (0, 2) else points
        if points.ndim != 2 or points.shape[1] != 2 or (points != np.round(points)).any():
            raise InputError(f"pixels are (n, 2) whole rows and columns; got {points.shape}")
        outside = ((points < 0) | (points >= self.size)).any(axis=1)
        if outside.any():
            raise InputError(
                f"pixel {points[outside][0].tolist()} is outside the {self.size[0]}×{self.size[1]} "
                "image; give rows, then columns, from 0"
            )
        return points.astype(np.int64)

    def _sites_at(self, points: np.ndarray, step: np.ndarray) -> np.ndarray:
        assert self.sites is not None
        indices = []
        for axis, (small, span) in enumerate(zip(self.sites.shape, self._window, strict=True)):
            cells = nearest_indices(small, span.stop - span.start)
            indices.append(cells.take(points[:, axis] - span.start, mode="clip") + step[axis])
        return self.sites.flat[np.ravel_multi_index(indices, self.sites.shape, mode="clip")]

    def save(self, path: str | Path, overwrite: bool = False) -> Path:
        """Write ``.npz``, which ``load`` reads; ``.mat``; labels as ``.tif``; or a whole folder."""
        is_folder = str(path).endswith(("/", "\\")) or Path(path).is_dir()
        path = Path(path)
        if is_folder or not re.fullmatch(r"\.[a-zA-Z][a-zA-Z\d]{0,7}", path.suffix):
            files = {path / name: write for name, write in self.folder_writers().items()}
        elif (write := self.file_writers().get(path.suffix.lower())) is not None:
            files = {path: write}
        else:
            raise InputError(
                f"{path}: save writes {', '.join(self.file_writers())} or a folder, whose name "
                "may end in /; for a picture, use plot()"
            )
        for target in files:
            if target.exists() and not overwrite:
                raise FileExistsError(
                    f"{target} exists; choose another name, or pass overwrite=True"
                )
        for target, write in files.items():
            with staged(target) as draft:
                write(draft)
        return path

    def file_writers(self) -> dict[str, Writer]:
        """By suffix."""
        return {
            ".npz": lambda path: results.write_npz(path, self, self.labels),
            ".mat": lambda path: results.write_mat(path, self._matlab_variables()),
            ".tif": lambda path: results.write_label_tiff(path, self.labels),
            ".tiff": lambda path: results.write_label_tiff(path, self.labels),
        }

    def folder_writers(self) -> dict[str, Writer]:
        """By the name of each file in a result's folder."""
        return {
            RESULT_FILE: self.file_writers()[".npz"],
            "labels.png": lambda path: results.write_label_png(path, self.labels, pictures.PALETTE),
            "overlay.png": lambda path: results.write_picture(path, self.overlay()),
            "entropy.png": lambda path: results.write_picture(path, self.entropy_picture()),
        }

    def _matlab_variables(self) -> dict[str, Any]:
        """MATLAB's conventions: segments count from 1, 0 is masked, and ``probs`` is H×W×K."""
        if 4 * self.n_segments * self.labels.size >= MAT_LIMIT:
            raise InputError("probs is past the 4 GiB that a .mat variable holds; save as .npz")
        others = np.empty((1, len(self.alternatives)), object)
        for index, other in enumerate(self.alternatives):
            others[0, index] = replace(other).labels + 1  # A copy, so that no map stays cached.
        return {
            "labels": self.labels + 1,
            "regions": self.regions + 1,
            "probs": self.probs.transpose(1, 2, 0),
            "entropy": self.entropy,
            "alternatives": others,
            "parameters": dict(self.parameters),
            "report": json.dumps(dict(self.report)),
        }

    def overlay(self) -> np.ndarray:
        """(H, W, 3) uint8: the image tinted by segment, with white borders."""
        return pictures.overlay(self.labels, self.preview)

    def entropy_picture(self) -> np.ndarray:
        """(H, W, 3) uint8: black where the model is sure, and pale yellow where it is not."""
        ceiling = pictures.entropy_ceiling(self.n_segments)
        return pictures.heat(self.entropy / np.float32(ceiling), self.labels < 0)

    def plot(self) -> Any:
        """A Matplotlib figure of the segments, their entropy and the largest ones' maps."""
        return figures.summary(self.preview, self.labels, self.entropy, self.planes())

    def _repr_png_(self) -> bytes:
        return figures.to_png(self.plot())

    def __repr__(self) -> str:
        return (
            f"Segmentation({self.size[0]}×{self.size[1]}, {self.n_segments} segments, "
            f"{len(self.alternatives)} alternatives)"
        )


def connected_regions(labels: np.ndarray) -> np.ndarray:
    """Number the 4-connected regions of (H, W) labels from 0; MASKED stays MASKED."""
    from skimage.measure import label

    return np.subtract(label(labels, background=MASKED, connectivity=1), 1, dtype=np.int32)


def load(path: str | Path) -> Segmentation:
    """Read a ``result.npz``, or the folder that holds one. Nothing is unpickled."""
    return Segmentation.read(path)
