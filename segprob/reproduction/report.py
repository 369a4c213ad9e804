"""``segprob reproduce``: every table and figure, gathered in ``report.md``."""

from pathlib import Path

from segprob.experiments.benchmark import samples_of
from segprob.experiments.options import ReproduceOptions
from segprob.experiments.run import Run
from segprob.io.atomic import write_json, write_text
from segprob.reproduction import (
    depth,
    guided,
    layers,
    mixture_paper,
    observers,
    poster,
    variability,
)
from segprob.reproduction.workbench import Workbench

PARTS = {
    "mixture": (
        mixture_paper.table_1,
        mixture_paper.speckle,
        mixture_paper.figure_1,
        mixture_paper.figure_2,
        variability.figures_3_to_5,
    ),
    "layered": (poster.table, poster.prior_figures, poster.modes, poster.ranks, layers.table),
    "depth": (depth.shapes, depth.figures),
    "guided": (guided.tables, guided.mosaics),
    "observers": (observers.maps, observers.settings),
}


def reproduce(options: ReproduceOptions, run: Run) -> Path:
    """The report is rewritten after each step, so an interrupted run still has one."""
    samples = [sample for sample in samples_of(options.data) if sample.truths]
    bench, report = Workbench(options, run, samples), run.out / "report.md"
    title = f"# Results on {len(samples)} images\n"
    for step in (step for part in options.parts for step in PARTS[part]):
        step(bench)
        run.changed = True
        write_text(report, "\n".join([title, *bench.sections]))
        write_json(run.out / "statistics.json", bench.statistics)
    return report
