"""What the parts of ``segprob reproduce`` share: the data, benchmarks, and the growing report."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from tqdm import tqdm

from segprob.api import segment
from segprob.core.picture import Picture
from segprob.core.segmentation import Segmentation
from segprob.errors import InputError
from segprob.evaluation.scores import Truth
from segprob.experiments.benchmark import benchmark
from segprob.experiments.options import BenchmarkOptions, Data, ReproduceOptions
from segprob.experiments.run import SCORES, Run
from segprob.io.atomic import staged
from segprob.io.datasets import Sample
from segprob.io.labels import Annotations
from segprob.io.settings import Reading
from segprob.io.tables import to_markdown
from segprob.numerics.resample import pick
from segprob.pipeline import read_job
from segprob.registry import build_model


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
        self,
        name: str,
        model: Any = None,
        data: Data | None = None,
        samples: int = 0,
        **changes: Any,
    ) -> dict:
        """The summary of a model, by default the one called ``name``; stored records are reused."""
        store = self.options.store or str(self.run.out / "store")
        options = BenchmarkOptions(
            data=data or self.options.data,
            store=store,
            seed=self.options.seed,
            log_images=0,
            samples=samples,
        )
        run = replace(
            self.run, out=self.folder(name), labels={"model": name}, images={}, changed=False
        )
        with run.recorded(*SCORES):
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

    def pictures(self, model: Any, name: str) -> Iterator[tuple[Picture, Truth]]:
        """Each image as ``model`` sees it, on the device, and its annotations at that size."""
        for sample in tqdm(self.samples, name, disable=None):
            picture = read_job(model, sample.image, Reading()).picture
            humans = pick(self.humans(sample), picture.size)
            yield picture.to(torch.device(self.run.device)), Truth(Annotations(list(humans)))

    def humans(self, sample: Sample) -> np.ndarray:
        return sample.annotations().labels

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


def correlation(first: Any, second: Any) -> float:
    """Pearson's r, and NaN where either side is constant."""
    return float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else np.nan
