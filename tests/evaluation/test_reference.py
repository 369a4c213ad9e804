"""Against the outputs of the official BSDS and SEISM benchmarks."""

from dataclasses import replace

import numpy as np
import pytest

from segprob.evaluation import pooling
from segprob.evaluation.hierarchies import cut_ucm, thresholds
from segprob.evaluation.predictions import read_prediction
from segprob.evaluation.regions import best_overlaps
from segprob.evaluation.scores import Scores, Truth, leave_one_out
from segprob.experiments.stream import attempt_each
from segprob.io.labels import read_annotations
from segprob.io.settings import PredictionReading, Scoring

IMAGES = (2018, 3063, 5096, 6046, 8068)
INPUTS = {1: "ucm2/{}.mat", 2: "png/{}.png", 3: "segs/{}.mat", 4: "segs/{}.mat", 5: "segs/{}.mat"}


def best_covered_area(truth, partitions):
    """Covering's numerator when each annotated region picks its own partition."""
    covered = [
        np.concatenate([best_overlaps(t)[1] * t.annotated_area for t in truth.overlaps(labels)])
        for labels in partitions
    ]
    return np.max(covered, axis=0).sum()


def official_files(predictions, truths):
    """The rows of each eval_….txt file."""
    levels, numbers = predictions[0].scales, np.arange(1, 6)
    table = np.stack([p.score(truth) for p, truth in zip(predictions, truths, strict=True)])
    curve, each = pooling.pooled(table), Scores.from_array(table)
    best = pooling.pooled(pooling.at_best_per_image(table, "fb"))
    area = pooling.average_precision(curve.fb_precision, curve.fb_recall)
    files = {
        "bdry": [*pooling.interpolated_best(levels, curve), np.nan, np.nan, best.fb, area],
        "bdry_thr": np.c_[levels, curve.fb_recall, curve.fb_precision, curve.fb],
        "bdry_img": np.c_[
            numbers, [pooling.interpolated_best(levels, Scores.from_array(t)) for t in table]
        ],
    }
    if predictions[0].kind == "boundaries":
        return files
    ods, ois, own = pooling.ods(table), pooling.ois(table), pooling.best_scale(each, "covering")
    at = {name: levels[pooling.best_scale(curve, name)] for name in ods}
    cuts = [
        [cut_ucm(p.maps[0], t) for t in levels] if p.kind == "ucm2" else p.maps for p in predictions
    ]
    covered = sum(best_covered_area(truth, maps) for truth, maps in zip(truths, cuts, strict=True))
    return files | {
        "cover": [
            at["covering"],
            ods["covering"],
            ois["covering"],
            covered / each.annotated_area[:, 0].sum(),
        ],
        "cover_th": np.c_[levels, curve.covering],
        "cover_img": np.c_[
            numbers,
            levels[own],
            each.covering[numbers - 1, own],
            each.reverse_covering[numbers - 1, own],
        ],
        "RI_VOI": [at["pri"], ods["pri"], ois["pri"], at["vi"], ods["vi"], ois["vi"]],
        "RI_VOI_thr": np.c_[levels, curve.pri, curve.vi],
    }


@pytest.mark.parametrize("case", INPUTS)
def test_every_file_of_the_bsds_benchmark(reference, case):
    root = reference / "bsds-bench"
    truths = [Truth(read_annotations(root / f"groundTruth/{n}.mat")) for n in IMAGES]
    ours = official_files(
        [
            read_prediction(root / INPUTS[case].format(n), PredictionReading(thresholds=5))
            for n in IMAGES
        ],
        truths,
    )
    published = sorted((root / f"test_{case}").glob("eval_*.txt"))
    assert len(published) >= 3
    for path in published:
        expected, found = np.loadtxt(path), np.array(ours[path.stem.removeprefix("eval_")])
        # Near-ties move OIS's precision and recall, so only its F is compared.
        known = ~np.isnan(found)
        tolerance = 0.002 if "bdry" in path.name else 1e-5
        np.testing.assert_allclose(found[known], expected[known], atol=tolerance, err_msg=path.name)


def test_seism_on_all_of_val_and_the_human_scores(reference, bsds):
    root, chosen = reference / "seism-gpb-val", slice(5, None, 22)

    def score(name):
        humans = read_annotations(bsds / f"groundTruth/val/{name}.mat")
        gpb = read_prediction(bsds / f"ucm2/val/{name}.mat", PredictionReading())
        scores = replace(gpb, scales=gpb.scales[chosen]).score(Truth(humans))
        return scores, leave_one_out(humans.labels, Scoring()).to_array()

    results = [
        result for _, result in attempt_each(score, (root / "ids.txt").read_text().split(), 2)
    ]
    table, human = map(np.stack, zip(*results, strict=True))
    ours = Scores.from_array(table)
    fb, fop = (
        np.stack([np.loadtxt(root / f"val_{m}_{t:.2f}.txt").T for t in thresholds(99)], 2)
        for m in ("fb", "fop")
    )
    whole, fb, fop = Scores(*fb[3:].sum(axis=1)), fb[..., chosen], fop[..., chosen]
    np.testing.assert_array_equal([ours.annotated_pixels, ours.predicted_pixels], fb[[4, 6]])
    assert (ours.annotated_matched >= fb[3]).all()
    np.testing.assert_allclose([ours.fop, ours.fop_precision, ours.fop_recall], fop, atol=1e-6)
    np.testing.assert_allclose([ours.fb, ours.fb_recall], fb[[0, 2]], atol=0.003)
    np.testing.assert_allclose(ours.fb_precision[fb[6] > 0], fb[1][fb[6] > 0], atol=0.015)
    curve, published = pooling.pooled(table), Scores(*fb[3:].sum(axis=1))
    for name in ("fb", "fb_precision", "fb_recall"):
        np.testing.assert_allclose(getattr(curve, name), getattr(published, name), atol=5e-4)
    assert pooling.average_precision(whole.fb_precision, whole.fb_recall) == pytest.approx(
        0.7312, abs=1e-3
    )
    expected = [0.7870, 0.5591, 0.6827, 0.8668, 1.1610, 0.7275]
    assert list(pooling.ods(human[:, None]).values()) == pytest.approx(expected, abs=5e-4)
