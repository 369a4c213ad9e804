"""A data set's scores: ``summary.json``, ``scores.csv`` and the counts behind them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from segprob.evaluation import pooling
from segprob.evaluation.boundaries import Matches
from segprob.evaluation.classes import mean_iou, summarise_classes
from segprob.evaluation.posterior import HEADLINE, headline, stack_headline, summarise_posterior
from segprob.evaluation.scores import FIELDS, MEASURES, Scores
from segprob.experiments.records import Record
from segprob.io.atomic import staged, write_json, write_text
from segprob.io.tables import to_csv

CURVES = (*MEASURES, "fb_precision", "fb_recall", "fop_precision", "fop_recall")
PER_IMAGE = (*CURVES, "reverse_covering", *Matches._fields)


def tables_of(records: Sequence[Record], view: str = "labels") -> dict[str, np.ndarray]:
    """(images, scales, FIELDS) for each protocol; ``auto`` has one scale, and NaN without one."""
    rows = [getattr(record, view) for record in records]
    blank = np.full(len(FIELDS), np.nan)
    answers = [
        blank if r.answer is None else row[r.answer] for r, row in zip(records, rows, strict=True)
    ]
    table = pooling.stack_scales(rows)
    return {"auto": np.stack(answers)[:, None], "ods": table, "ois": table}


def _protocols(tables: Mapping[str, np.ndarray]) -> dict[str, Any]:
    pool = {"auto": pooling.ods, "ods": pooling.ods, "ois": pooling.ois}
    return {name: pool[name](table) for name, table in tables.items()}


def summarise(records: Sequence[Record]) -> dict[str, Any]:
    tables = tables_of(records)
    scales = max((record.scales for record in records), key=len)
    curve, each = pooling.pooled(tables["ods"]), Scores.from_array(tables["ods"])
    summary: dict[str, Any] = _protocols(tables) | {
        "regions": _protocols(tables_of(records, "regions")),
        "ods_scale": {name: float(scales[pooling.best_scale(curve, name)]) for name in MEASURES},
        "ods_fb_interpolated": pooling.interpolated_best(scales, curve).fb,
        "ois_mean_of_images": {
            "fb": each.fb.max(axis=1).mean(),
            "fop": each.fop.max(axis=1).mean(),
        },
        "ap": {
            "fb": pooling.average_precision(curve.fb_precision, curve.fb_recall),
            "fop": pooling.average_precision(curve.fop_precision, curve.fop_recall),
        },
        "curve": {"scale": scales.tolist()} | {n: getattr(curve, n).tolist() for n in CURVES},
        "images": len(records),
    }
    if np.isnan(curve.fop).all():
        summary["ap"]["fop"] = None
    extras = [record.extras for record in records]
    return _without_nan(summary | summarise_posterior(extras) | summarise_classes(extras))


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if value != value else value


def write_summary(
    out: Path, records: Mapping[str, Record], missing: Sequence[str]
) -> dict[str, Any]:
    """``missing`` names the images that the scores do not cover."""
    rows = []
    for name, record in records.items():
        scores = Scores.from_array(record.labels)
        for index, values in enumerate(zip(*(getattr(scores, n) for n in PER_IMAGE), strict=True)):
            is_answer = index == record.answer
            extras = record.extras if is_answer else {}
            beyond = *headline(stack_headline([extras])).values(), mean_iou(extras)
            rows.append([name, record.scales[index], int(is_answer), *values, *beyond])
    header = ["image", "scale", "auto", *PER_IMAGE, *HEADLINE, "iou"]
    write_text(out / "scores.csv", to_csv(header, rows))
    tables = tables_of(list(records.values()))
    counts: dict[str, Any] = {"auto": tables["auto"], "scales": tables["ods"]}
    counts |= stack_headline([record.extras for record in records.values()])
    counts["iou"] = [mean_iou(record.extras) for record in records.values()]
    with staged(out / "counts.npz") as draft:
        np.savez(draft, images=list(records), fields=FIELDS, **counts)
    summary = summarise(list(records.values())) | {"missing": list(missing)}
    write_json(out / "summary.json", summary)
    return summary
