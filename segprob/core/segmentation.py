"""What every model returns."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from segprob.core import measurements
from segprob.core.decision import Spreading, Timing
from segprob.core.distribution import Distribution
from segprob.core.enlargement import Enlargement
from segprob.core.maps import MASKED, chance_apart, connected_regions, entropy_of, pixel_pairs
from segprob.core.moves import Moves
from segprob.core.uncertainty import uncertainty_of
from segprob.core.wander import Wander
from segprob.errors import MAX_PROBABILITIES, InputError, unknown
from segprob.io import results
from segprob.io.atomic import write_new
from segprob.io.folders import RESULT_FILE
from segprob.numerics.resample import (
    pick,
    working_size,
)
from segprob.numerics.ridges import crests, enlarge_lines
from segprob.plotting import figures, pictures
from segprob.runtime import full_precision

# An area's interval comes from this many samples, of at most this many independent pixels.
INTERVAL_SAMPLES, MOST_INDEPENDENT_PIXELS = 39, 50_000
SHOWN_SAMPLES = 3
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
        if not self._enlargement.interpolates:
            return self._enlargement.labels(self.grid_labels, MASKED)
        labels, best = np.zeros(self.size, np.int32), np.zeros(self.size, np.float32)
        for label, plane in enumerate(self.planes()):
            np.putmask(labels, plane > best, label)
            np.maximum(best, plane, out=best)
        if self.valid is not None:
            labels[~self.valid] = MASKED
        return labels

    @property
    def grid_labels(self) -> np.ndarray:
        """(h, w): the most probable segment on the grid at which the model worked."""
        labels = self._normalised.argmax(axis=0).astype(np.int32)
        return labels if self.sites is None else labels[self.sites]

    @cached_property
    def regions(self) -> np.ndarray:
        """(H, W): ``labels`` split into 4-connected regions."""
        return connected_regions(self.labels)

    @cached_property
    def probs(self) -> np.ndarray:
        """(K, H, W), summing to 1 over K; uniform where masked."""
        self._check_fits(self.n_segments)
        probs = np.empty((self.n_segments, *self.size), np.float32)
        for label, plane in enumerate(self.planes()):
            probs[label] = plane
        return probs

    @cached_property
    def entropy(self) -> np.ndarray:
        """(H, W): the entropy of ``probs``, in nats."""
        if self._enlargement.interpolates:
            return entropy_of(self.planes(), self.size)
        own = entropy_of(self._normalised, self.site_probs.shape[1:])
        on_grid = own if self.sites is None else own[self.sites]
        return self._enlargement.values(on_grid, np.log(self.n_segments))

    @property
    def posterior(self) -> np.ndarray:
        """(K, H, W): a mixture's τ, which weighs each pixel's own features as well as ``probs``."""
        return replace(self, site_probs=self.parameters.get("posterior", self.site_probs)).probs

    @property
    def history(self) -> np.ndarray:
        """(T, K, H, W): ``probs`` after each iteration, from a fit with ``history=True``."""
        if "history" not in self.parameters:
            raise AttributeError("no history was kept; segment with history=True")
        self._check_fits(self.n_segments * len(self.parameters["history"]))
        frames = (replace(self, site_probs=x.clip(1e-7)) for x in self.parameters["history"])
        return np.stack([frame.probs for frame in frames])

    def _check_fits(self, maps: int) -> None:
        if maps * self.size[0] * self.size[1] > MAX_PROBABILITIES:
            raise InputError(
                f"{maps} maps of {self.size[0]}×{self.size[1]} pixels are past the limit of "
                f"{MAX_PROBABILITIES:,} values; ask for fewer segments or samples"
            )

    def planes(self) -> Iterator[np.ndarray]:
        """``probs`` one (H, W) map at a time, for images too large to hold them all."""
        for values in self._normalised:
            plane = values if self.sites is None else values[self.sites]
            yield self._enlargement.values(plane, 1 / self.n_segments)

    @cached_property
    def _enlargement(self) -> Enlargement:
        grid = (self.site_probs if self.sites is None else self.sites).shape[-2:]
        moves = None if self.pixel_moves is None else Moves(self.pixel_moves, grid)
        return Enlargement(grid, self.size, self.valid, moves)

    @property
    def _normalised(self) -> np.ndarray:
        values = self.site_probs.astype(np.float32)
        return np.divide(values, values.sum(axis=0), out=values)

    @cached_property
    def _distribution(self) -> Distribution:
        """On the working grid or, where each pixel is a site, on one that is quick to sample."""
        grid, counted = self._enlargement.grid, self._enlargement.counted
        if self.sites is not None:
            deviation = self.site_wander
            wander = None if deviation is None else Wander(self.sites, deviation.astype(np.float32))
            drawn = self.site_draws, self.site_pairs, wander
            return Distribution(self.sites, self._normalised, counted(grid), *drawn)
        size = working_size(grid, MOST_INDEPENDENT_PIXELS)
        sites = np.arange(size[0] * size[1]).reshape(size)
        probs = pick(self._normalised, size).reshape(self.n_segments, -1)
        return Distribution(sites, probs, counted(size))

    def sample(self, n: int = 1, seed: int = 0) -> np.ndarray:
        """(n, H, W) whole label maps from the model's distribution, with −1 where masked.

        Unless hints or a mixture's components fix the numbers, each numbers its own segments;
        a layered model's from the front.
        """
        for name, value in (("n", n), ("seed", seed)):
            if not hasattr(value, "__index__") or value < 0:
                raise InputError(f"{name}={value!r}: should be a whole number of 0 or more")
        self._check_fits(n)
        random, samples = np.random.default_rng(seed), np.zeros((n, *self.size), np.int32)
        if self.sites is not None:
            for sample, labels in zip(samples, self._distribution.sample(n, random), strict=True):
                sample[:] = self._enlargement.labels(labels, MASKED)
            return samples
        remaining = random.random(samples.shape, np.float32)
        for plane in islice(self.planes(), self.n_segments - 1):
            remaining -= plane
            samples += remaining >= 0
        return samples if self.valid is None else np.where(self.valid, samples, MASKED)

    def same_segment(self, a: Any, b: Any) -> np.ndarray:
        """(n,) chances that a sample joins two pixels, and NaN where either is masked.

        a, b: (n, 2) rows and columns. A single pixel on either side is paired with all the other's.
        """
        first, second = pixel_pairs(a, b, self.size)
        if self.sites is None:
            shared = np.zeros(len(first))
            for plane in self.planes():
                shared += plane[tuple(first.T)] * plane[tuple(second.T)]
        else:
            shared = self._distribution.same(*map(self._enlargement.cells, (first, second)))
        shared = np.where((first == second).all(axis=1), 1, shared.clip(0, 1))
        return self._unless_masked(shared, first, second)

    def in_front(self, a: Any, b: Any) -> np.ndarray:
        """(n,) chances that a sample has ``a``'s layer nearer than ``b``'s; one layer is a half.

        a, b: as for ``same_segment``. Only the layered models order their segments in depth.
        """
        if "depth_order" not in self.parameters:
            raise InputError("this result has no order in depth; segment with model=layered")
        first, second = pixel_pairs(a, b, self.size)
        nearer = self._distribution.lower(*map(self._enlargement.cells, (first, second)))
        return self._unless_masked(nearer, first, second)

    def _unless_masked(self, values: np.ndarray, *ends: np.ndarray) -> np.ndarray:
        for pixels in () if self.valid is None else ends:
            values[~np.asarray(self.valid)[tuple(pixels.T)]] = np.nan
        return values

    def decision_time(self, a: Any, b: Any, timing: Any = None) -> np.ndarray:
        """(n,) mean times to judge whether two pixels share a segment, and NaN where masked.

        timing: parameters that ``pairs`` fitted to your own times; the shipped ones give ms.
        """
        given = timing._asdict() if isinstance(timing, Timing) else dict(timing or {})
        for name in given.keys() - set(Timing._fields):
            raise unknown("parameter", name, Timing._fields)
        return Timing(**given).time(self.spreading.course(*pixel_pairs(a, b, self.size)))

    @cached_property
    def spreading(self) -> Spreading:
        return Spreading(self.size, replace(self).same_segment)

    @cached_property
    def uncertainty(self) -> np.ndarray:
        """(H, W) from 0 to ½: how often two samples disagree on which pixels go with this one."""
        with full_precision():
            return self._enlargement.values(uncertainty_of(self._distribution), 0)

    @cached_property
    def boundaries(self) -> np.ndarray:
        """(H, W): thin lines with strengths from 0 to 1, as an edge benchmark takes them."""
        if self.site_lines is not None:
            lines = self.site_lines / np.float32(255)
        elif self.sites is not None:
            lines = self._distribution.lines()
        else:
            apart = chance_apart(self._normalised)
            lines = apart * crests(apart)
        return self._enlargement.placed(enlarge_lines(lines, self._enlargement.box), 0)

    def measure(self) -> dict[str, np.ndarray]:
        """Columns with one row a segment; docs/python.md lists them."""
        count, distribution = self.n_segments, self._distribution
        table = measurements.geometry(self.labels, count)
        area, labels, counted = (
            table.pop("area"),
            self.labels[self._enlargement.window],
            distribution.valid,
        )
        on_grid = distribution.probs.argmax(axis=0)[distribution.sites][counted]
        samples = distribution.sample(INTERVAL_SAMPLES, np.random.default_rng(0))
        inside, of_people = (sample[counted] for sample in samples), self.site_wander is not None
        low, high = measurements.area_ratios(on_grid, inside, count, of_people)
        areas = {
            "area": area,
            "area_low": np.floor(area * low.clip(max=1)).astype(int),
            "area_high": np.ceil(area * high.clip(min=1)).astype(int).clip(max=area.sum()),
        }
        if self.site_values is not None:
            height, width, _ = self.site_values.shape
            sampled = pick(labels, (height, width))
            kept = sampled != MASKED
            table |= measurements.channel_means(sampled[kept], self.site_values[kept], count)
        return {"segment": np.arange(count)} | areas | table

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
        write_new(files, overwrite)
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
            "uncertainty.png": lambda path: results.write_picture(path, self.uncertainty_picture()),
            "boundaries.png": lambda path: results.write_picture(
                path, pictures.grey(self.boundaries)
            ),
            "segments.csv": lambda path: results.write_table(path, self.measure()),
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
            "uncertainty": self.uncertainty,
            "boundaries": self.boundaries,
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
        return pictures.heat(self.entropy, self.labels < 0, ceiling)

    def uncertainty_picture(self) -> np.ndarray:
        """(H, W, 3) uint8: black where samples agree, and pale yellow where they do not."""
        return pictures.heat(self.uncertainty, self.labels < 0, pictures.UNCERTAINTY_CEILING)

    def at_most(self, pixels: int) -> "Segmentation":
        """The same result for a smaller copy of the image."""
        size = working_size(self.size, pixels)
        if size == self.size:
            return replace(self)
        valid = None if self.valid is None else pick(self.valid, size)
        return replace(self, size=size, valid=valid, pixel_moves=None)

    def plot(self) -> Any:
        """A Matplotlib figure of the image, the answer and ``uncertainty``, above three samples."""
        small = self.at_most(figures.MOST_PIXELS)
        samples = small.sample(SHOWN_SAMPLES)
        return figures.summary(self.preview, small.labels, small.uncertainty, samples)

    def _repr_png_(self) -> bytes:
        return figures.to_png(self.plot())

    def __repr__(self) -> str:
        return (
            f"Segmentation({self.size[0]}×{self.size[1]}, {self.n_segments} segments, "
            f"{len(self.alternatives)} alternatives)"
        )


def load(path: str | Path) -> Segmentation:
    """Read a ``result.npz``, or the folder that holds one. Nothing is unpickled."""
    return Segmentation.read(path)
