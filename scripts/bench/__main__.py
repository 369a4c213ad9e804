"""Run the parts named on the command line, or all of them, and print Markdown tables."""

import sys
import tempfile
import warnings
from pathlib import Path

import torch
from tabulate import tabulate

from scripts.bench import jobs, peers, release

PARTS = (
    peers.em,
    peers.boundaries,
    release.release,
    jobs.models,
    jobs.batches,
    jobs.sizes,
    jobs.members,
    jobs.hints,
    jobs.experiments,
    jobs.borders,
    jobs.features,
    jobs.commands,
)


def main() -> None:
    parts = {part.__name__: part for part in PARTS}
    if unknown := set(sys.argv[1:]) - set(parts):
        sys.exit(f"unknown parts {sorted(unknown)}; choose from {', '.join(parts)}")
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, {gpu}")
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            header, *rows = parts[name](Path(folder))
        table = tabulate(rows, header, "github", floatfmt=".4g")
        print(f"\n{name}: {parts[name].__doc__}\n\n{table}", flush=True)


main()
