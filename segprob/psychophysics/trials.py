"""Which pairs of pixels to ask about, as tables that PsychoPy and jsPsych load."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from segprob.core.reading import read_picture
from segprob.core.segmentation import Segmentation, load
from segprob.errors import InputError
from segprob.io.atomic import write_new
from segprob.io.judgements import COORDINATES
from segprob.io.naming import is_path
from segprob.io.tables import to_csv
from segprob.numerics.groups import distinct_pairs
from segprob.numerics.resample import Size, nearest_indices
from segprob.psychophysics.settings import MOST_TRIALS, TrialSettings
from segprob.schema import construct

CANDIDATES = 50_000
# As shares of the image's side: a disputed pair's least length, and the side of the cells of
# which no two pairs join the same two.
LEAST_LENGTH, CELL = 0.05, 0.08
# A pair counts by its least dispute when both dots move by this share, so none sits on a border.
CLEARANCE = 0.01
NUDGES = np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)])


@dataclass(frozen=True)
class Trials:
    """columns: one (n,) array for each column of the table, by its name."""

    columns: Mapping[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.columns["row1"])

    @property
    def ends(self) -> np.ndarray:
        """(2, n, 2): the rows and columns of both pixels."""
        row1, col1, row2, col2 = (self.columns[name] for name in COORDINATES)
        return np.stack([np.c_[row1, col1], np.c_[row2, col2]])

    @classmethod
    def join(cls, parts: Sequence["Trials"]) -> "Trials":
        names = parts[0].columns
        return cls({name: np.concatenate([p.columns[name] for p in parts]) for name in names})

    def select(self, rows: np.ndarray) -> "Trials":
        return Trials({name: values[rows] for name, values in self.columns.items()})

    def save(self, path: str | Path, overwrite: bool = False) -> Path:
        """Write ``.csv``, PsychoPy's conditions, or ``.json``, jsPsych's timeline variables."""
        path, names = Path(path), list(self.columns)
        rows = zip(*(values.tolist() for values in self.columns.values()), strict=True)
        if path.suffix.lower() == ".csv":
            text = to_csv(names, rows)
        elif path.suffix.lower() == ".json":
            text = json.dumps([dict(zip(names, row, strict=True)) for row in rows]) + "\n"
        else:
            raise InputError(f"{path}: trials are saved as .csv or .json")
        write_new({path: lambda draft: draft.write_text(text, "utf-8", newline="")}, overwrite)
        return path


def make_trials(*sources: Any, **settings: Any) -> Trials:
    """A grid of pairs on each of some image files or (H, W) sizes, or two results' disputed pairs.

    docs/experiments.md lists the settings.
    """
    return design_trials(sources, construct(TrialSettings, settings))


def design_trials(sources: Sequence[Any], settings: TrialSettings) -> Trials:
    """Each image's trials stay together. Each repeat shows all its pairs, in a fresh order."""
    random = np.random.default_rng(settings.seed)
    if settings.design == "disputed":
        designs = [_disputed(sources, settings.count, random)]
    else:
        designs = [_on_grid(source, settings, random) for source in sources]
    if not 0 < (total := sum(map(len, designs)) * settings.repeats) <= MOST_TRIALS:
        raise InputError(f"that makes {total:,} trials; ask for 1 to {MOST_TRIALS:,}")
    repeated = [design for design in designs for _ in range(settings.repeats)]
    return Trials.join([design.select(random.permutation(len(design))) for design in repeated])


def _table(image: str, size: Size, ends: np.ndarray) -> Trials:
    """From (2, n, 2) pixels. The centred columns are PsychoPy's: from the middle, with y up."""
    columns = {"image": np.full(ends.shape[1], image)}
    for number, (rows, across) in enumerate(ends.swapaxes(1, 2), start=1):
        columns |= {f"row{number}": rows, f"col{number}": across}
        columns[f"centred_x{number}"] = across + 0.5 - size[1] / 2
        columns[f"centred_y{number}"] = size[0] / 2 - rows - 0.5
    return Trials(columns)


def _on_grid(source: Any, settings: TrialSettings, random: np.random.Generator) -> Trials:
    """K random tours of the N² points: every point has up to 2K partners, and all are connected."""
    if is_path(source):
        name, size = Path(source).as_posix(), read_picture(source).size
    elif isinstance(source, tuple | list) and len(source) == 2:
        name, size = "", (int(source[0]), int(source[1]))
    else:
        raise InputError("a grid needs image files or (H, W) sizes; results need design=disputed")
    if settings.grid > min(size):
        raise InputError(f"grid={settings.grid} is finer than {size[0]}×{size[1]} pixels; lower it")
    rows, columns = (nearest_indices(side, settings.grid) for side in size)
    points = np.stack(np.meshgrid(rows, columns, indexing="ij"), axis=2).reshape(-1, 2)
    tours = np.array([random.permutation(len(points)) for _ in range(settings.n_segments)])
    pairs, _ = distinct_pairs(np.c_[tours.ravel(), np.roll(tours, 1, axis=1).ravel()])
    return _table(name, size, points[random.permuted(pairs, axis=1).T])


def _disputed(sources: Sequence[Any], count: int, random: np.random.Generator) -> Trials:
    results = [load(source) if is_path(source) else source for source in sources]
    if len(results) != 2 or not all(isinstance(result, Segmentation) for result in results):
        raise InputError("design=disputed needs two results of one image")
    first, second = results
    names = {result.report["source"] for result in results if "source" in result.report}
    if first.size != second.size or len(names) > 1:
        raise InputError("the two results are of different images; segment one with both models")
    side, last = np.sqrt(np.prod(first.size)), np.subtract(first.size, 1)
    ends = random.integers(0, first.size, (2, CANDIDATES, 2))
    ends = ends[:, np.hypot(*(ends[0] - ends[1]).T) >= LEAST_LENGTH * side]
    nudged = (ends[:, None] + round(CLEARANCE * side) * NUDGES[:, None]).clip(0, last)
    ours, theirs = (result.same_segment(*nudged.reshape(2, -1, 2)) for result in results)
    dispute = abs(ours - theirs).reshape(len(NUDGES), -1).min(axis=0)
    ranked = np.argsort(-dispute, kind="stable")[: np.count_nonzero(dispute > 0)]
    if not len(ranked):
        raise InputError("the two results agree on every pair; choose other models")
    cells = (ends[:, ranked] // (CELL * side)).astype(int) @ [max(first.size), 1]
    _, leaders = np.unique(distinct_pairs(cells.T)[1], return_index=True)
    chosen = ends[:, ranked[np.sort(leaders)[:count]]]
    table = _table(first.report.get("path", ""), first.size, chosen)
    chances = {f"probability{n}": r.same_segment(*chosen) for n, r in enumerate(results, start=1)}
    return Trials({**table.columns, **chances})
