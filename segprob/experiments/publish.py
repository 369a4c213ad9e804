"""Putting a scored data set's summary in place, without a failed command harming an earlier one."""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from segprob.errors import printable
from segprob.experiments import summary
from segprob.experiments.board import Board
from segprob.experiments.records import Record
from segprob.experiments.run import COMPARISONS, INCOMPLETE, SUMMARIES, Run, read_run

SUMMARY_EVENTS = ".summary"


def publish(
    run: Run, records: Mapping[str, Record], missing: Sequence[str], key: str = ""
) -> dict[str, Any]:
    """Write the summary's files and events; ``key`` marks the pictures that belong with them."""
    if not records:
        return {}
    if run.errors and _would_lose(run, records):
        folder = run.out / INCOMPLETE
        print(
            f"The earlier scores stay; this command's are in {printable(folder)}", file=sys.stderr
        )
        return summary.write_summary(folder, records, missing)
    run.changed = True
    result = summary.write_summary(run.out, records, missing)
    for name in COMPARISONS:
        (run.out / name).unlink(missing_ok=True)
    events = run.out / "tensorboard"
    stale = [*events.glob(f"events.out.*{SUMMARY_EVENTS}"), *events.glob("events.out.*.key-*")]
    for path in stale:
        if path.suffix != picture_label(key):
            path.unlink()
    with Board(events, SUMMARY_EVENTS) as board:
        board.log_summary(records, result, run.labels or {"job": run.out.name})
    return result


def picture_label(key: str) -> str:
    return f".key-{key}"


def _would_lose(run: Run, records: Mapping[str, Record]) -> bool:
    """Whether the folder holds another command's scores that are whole, or cover other images."""
    folder = run.out
    if not all((folder / name).exists() for name in SUMMARIES):
        return False
    if read_run(folder).get("invocation", run.invocation) == run.invocation:
        return False
    was_whole = not json.loads((folder / "summary.json").read_text())["missing"]
    with np.load(folder / "counts.npz") as counts:
        return was_whole or not set(counts["images"]) <= set(records)
