"""What the parts of ``segprob reproduce`` share: the data, benchmarks, and the growing report."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from segprob.api import segment
from segprob.atomic import staged
from segprob.data.labels import read_label_maps
from segprob.errors import InputError
from segprob.experiments.benchmark import benchmark
from segprob.experiments.options import BenchmarkOptions, Data, ReproduceOptions
from segprob.experiments.run import Run
from segprob.experiments.tables import to_markdown
from segprob.registry import build_model
from segprob.segmentation import Segmentation
from segprob.types import Sample


@dataclass
class Workbench:
    options: ReproduceOptions
    run: Run
    samples: Sequence[Sample]
    sections: list[str] = field(default_factory=list)
    statistics: dict[str, Any] = field(default_factory=dict)

    def folder(self, name: str) -> Path:
        return self.run.out / "benchmarks" / name

    def benchmark(
        self, name: str, model: Any = None, data: Data | None = None, **changes: Any
    ) -> dict:
        """The summary of a model, by default the one called ``name``; stored records are reused."""
        store = self.options.store or str(self.run.out / "store")
        options = BenchmarkOptions(
            data=data or self.options.data, store=store, seed=self.options.seed, log_images=0
        )
        run = replace(self.run, out=self.folder(name), labels={"model": name}, images={})
        summary = benchmark(build_model(model or name, **changes), options, run)
        self.run.images |= {
            f"{name}/{key}": image for key, image in run.images.items() if image["error"]
        }
        if not summary:
            raise InputError(f"no image could be scored with {name}; see {run.out / 'run.json'}")
        return summary | {
            "seconds": float(np.median([i.get("seconds") or 0 for i in run.images.values()]))
        }

    def segment(self, image: Any, model: Any, **changes: Any) -> Segmentation:
        return segment(image, model, seed=self.options.seed, device=self.run.device, **changes)

    def humans(self, sample: Sample) -> np.ndarray:
        return np.stack(read_label_maps(sample.truths))

    def add_table(self, title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        self.sections.append(f"## {title}\n\n{to_markdown(header, rows)}")

    def add_figure(self, name: str, title: str, figure: Figure, **statistics: Any) -> None:
        figure.suptitle(title)
        with staged(self.run.out / "figures" / f"{name}.png") as draft:
            figure.savefig(draft, dpi=110)
        self.statistics[name] = {key: float(value) for key, value in statistics.items()}
        listed = "".join(
            f"- {key.replace('_', ' ')}: {value:.3g}\n" for key, value in statistics.items()
        )
        self.sections.append(f"## {title}\n\n![{name}](figures/{name}.png)\n\n{listed}")


def gallery(rows: Sequence[Sequence[tuple[str, np.ndarray]]], width: float = 2.6) -> Figure:
    """A grid of titled pictures; an (H, W) map is drawn from 0 to 1."""
    columns = max(map(len, rows))
    aspect = np.mean([row[0][1].shape[0] / row[0][1].shape[1] for row in rows])
    figure = Figure(
        (width * columns, (width * aspect + 0.35) * len(rows) + 0.4), layout="constrained"
    )
    for row, cells in zip(rows, figure.subplots(len(rows), columns, squeeze=False), strict=True):
        for axes in cells:
            axes.set_axis_off()
        for (title, picture), axes in zip(row, cells, strict=False):
            axes.imshow(picture, cmap="magma", vmin=0, vmax=1, interpolation="antialiased")
            axes.set_title(title, fontsize=9)
    return figure


def panels(count: int) -> tuple[Figure, np.ndarray]:
    figure = Figure((4.2 * count + 0.6, 4), layout="constrained")
    return figure, figure.subplots(1, count, squeeze=False)[0]


def correlation(first: Any, second: Any) -> float:
    """Pearson's r, and NaN where either side is constant."""
    return float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else np.nan
