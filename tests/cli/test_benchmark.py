import csv
import json
import os
import signal
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import jaccard_score
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import segprob
from segprob.io.labels import read_annotations
from segprob.reproduction import observers

QUICK = "model.n_segments=[2,3,4]", "model.max_iterations=8", "log_images=0"


def read(path):
    return json.loads(path.read_text())


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_a_benchmark_agrees_with_the_api_and_fills_tensorboard(cli, dataset, tmp_path):
    status, table, _ = cli(
        "benchmark", "model=student", f"data.root={dataset}", "out=out", *QUICK[:2]
    )
    assert status == 0 and "ods" in table
    summary, settings = (
        read(tmp_path / "out/summary.json"),
        {"n_segments": [2, 3, 4], "max_iterations": 8},
    )
    results = segprob.segment_many(sorted(dataset.glob("images/val/*")), "student", **settings)
    scores = [
        segprob.evaluate(r, dataset / f"groundTruth/val/{n}.mat").ari for n, r in enumerate(results)
    ]
    assert summary["auto"]["ari"] == pytest.approx(np.mean(scores))
    assert summary["ois"]["ari"] >= summary["ods"]["ari"] > 0.5
    assert len(rows(tmp_path / "out/scores.csv")) == 12
    events = EventAccumulator(str(tmp_path / "out/tensorboard"), {"images": 0}).Reload()
    assert len(events.Scalars("em 0/log-likelihood")) == len(events.Scalars("em 0/nu 0")) > 3
    assert len(events.Images("0/entropy")) > 3 and len(events.Scalars("per image/fb")) == 4
    assert events.Images("0/samples") and events.Images("0/uncertainty")
    posterior = summary["uncertainty"]
    answers = [row for row in rows(tmp_path / "out/scores.csv") if row["auto"] == "1"]
    compared = {row["measure"]: row["value"] for row in rows(tmp_path / "out/comparison.csv")}
    for name in ("brier", "human_brier", "energy_distance"):
        assert np.mean([float(row[name]) for row in answers]) == pytest.approx(posterior[name])
    for name in ("brier", "human_brier", "energy_distance", "calibration_error"):
        assert name in table and float(compared[name]) == pytest.approx(posterior[name])
        assert events.Scalars(f"posterior/{name}")[0].value == pytest.approx(posterior[name])
    assert events.PluginTagToContent("hparams") and events.PluginTagToContent("pr_curves")


def test_only_what_changed_is_done_again(cli, dataset, tmp_path):
    def resumed(*more):
        cli("benchmark", "model=gaussian", f"data.root={dataset}", "out=out", *QUICK, *more)
        images = sorted(read(tmp_path / "out/run.json")["images"], key=lambda image: image["name"])
        return [bool(image.get("resumed")) for image in images]

    assert resumed() == [False] * 4
    path = dataset / "images/val/2.png"
    Image.open(path).rotate(180).save(path)
    assert resumed() == [True, True, False, True]
    assert resumed("model.sigma=2") == resumed("seed=1") == [False] * 4


def test_a_failed_image_is_named_and_the_rest_are_scored(cli, dataset, tmp_path):
    (dataset / "images/val/1.png").write_text("broken")
    (dataset / "groundTruth/val/2.mat").unlink()
    status, _, errors = cli("benchmark", "model=one_segment", f"data.root={dataset}", "out=out")
    assert status == 1 and "1.png" in errors and "2.png" in errors
    assert read(tmp_path / "out/summary.json")["missing"] == ["1", "2"]


def test_a_sweep_ends_in_one_paired_comparison(cli, dataset, tmp_path):
    status, table, _ = cli(
        "benchmark", "-m", "model=one_segment,human", f"data.root={dataset}", "out=out"
    )
    assert status == 0 and "human − one_segment" in table
    floor, human = (r for r in rows(tmp_path / "out/comparison.csv") if r["measure"] == "pri")
    assert float(human["difference"]) == pytest.approx(
        float(human["value"]) - float(floor["value"])
    )
    assert 0 < float(human["difference_low"]) < float(human["difference_high"])
    assert "| human" in (tmp_path / "out/comparison.md").read_text()


@pytest.mark.parametrize(("name", "jobs"), [("table1", 4), ("poster", 7), ("ablation", 6)])
def test_each_experiment_is_a_sweep(cli, make_dataset, tmp_path, monkeypatch, name, jobs):
    root = make_dataset(tmp_path / "data", 1, (24, 32))
    words = f"+experiment={name}", f"data.root={root}", "log_images=0", "samples=0"
    assert cli("benchmark", *words, "out=out")[0] == 0
    assert len({row["job"] for row in rows(tmp_path / "out/comparison.csv")}) == jobs


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_merged_shards_score_as_one_run(cli, dataset, tmp_path, launcher):
    words = "benchmark", "model=gaussian", f"data.root={dataset}", *QUICK
    assert cli(*words, "out=whole")[0] == 0
    assert (
        cli(*words, "-m", "shard=0,1", "shards=2", f"hydra/launcher={launcher}", "out=parts")[0]
        == 0
    )
    whole, parts = (read(tmp_path / name / "summary.json") for name in ("whole", "parts"))
    assert parts["images"] == len(read(tmp_path / "parts/run.json")["images"]) == 4
    assert parts["auto"] == pytest.approx(whole["auto"], abs=1e-3)


def test_a_killed_run_resumes_to_the_same_scores(cli, make_dataset, tmp_path):
    root = make_dataset(tmp_path / "data", 8)
    words = "benchmark", "model=gaussian", f"data.root={root}", *QUICK
    with subprocess.Popen([sys.executable, "-m", "segprob", *words, "out=killed"]) as process:
        while process.poll() is None and len(list(tmp_path.glob("killed/store/*/[!.]*.npz"))) < 2:
            time.sleep(0.002)
        os.kill(process.pid, signal.SIGKILL)
    assert cli(*words, "out=killed")[0] == cli(*words, "out=whole")[0] == 0
    assert any(image.get("resumed") for image in read(tmp_path / "killed/run.json")["images"])
    killed, whole = (read(tmp_path / name / "summary.json") for name in ("killed", "whole"))
    assert killed["auto"] == pytest.approx(whole["auto"], abs=1e-3)


def test_score_names_missing_and_wrong_sized_files(cli, dataset, tmp_path):
    truths = dataset / "groundTruth/val"
    (truths / "0.mat").rename(truths / "=1+1.mat")
    (tmp_path / "mine").mkdir()
    for name in ("=1+1", "1"):
        np.save(tmp_path / f"mine/{name}.npy", read_annotations(truths / f"{name}.mat").maps[0])
    np.save(tmp_path / "mine/2.npy", np.zeros((5, 5)))
    status, _, errors = cli("score", "mine", truths, "out=out")
    assert status == 1 and "2.npy" in errors and "3.mat" in errors
    assert [row["image"] for row in rows(tmp_path / "out/scores.csv")] == ["1", "'=1+1"]
    assert read(tmp_path / "out/summary.json")["auto"]["fop"] > 0.8


def test_segmented_folders_are_scored_against_truths_and_judgements(cli, dataset, tmp_path):
    cli("segment", dataset / "images/val", "model=student", "out=results", *QUICK)
    assert cli("score", "results", dataset / "groundTruth/val", "out=scores")[0] == 0
    assert read(tmp_path / "scores/summary.json")["curve"]["scale"] == [2, 3, 4]
    (tmp_path / "pairs.csv").write_text(
        "Image;X1;Y1;X2;Y2;Same\n0.png;1;1;2;2;yes\n3;1;1;64;48;no\n"
    )
    assert cli("pairs", "results", "pairs.csv", "origin=1", "out=pairs")[0] == 0
    expected = segprob.load(tmp_path / "results/3").same_segment([0, 0], [47, 63])[0]
    assert float(rows(tmp_path / "pairs/pairs.csv")[1]["probability"]) == pytest.approx(expected)


def test_reproduce_makes_every_table_and_figure(cli, make_dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("segprob.reproduction.poster.RANKS", (4, 8))
    monkeypatch.setattr(observers, "GRID", (8, 8))
    monkeypatch.setattr(observers, "make_trials", partial(observers.make_trials, grid=8))
    monkeypatch.setattr("segprob.reproduction.depth.SIZE", (60, 80))
    quick = {"brief": {"max_iterations": 4, "local_start": False}}
    monkeypatch.setattr("segprob.reproduction.mixture_paper.VARIANTS", quick)
    for name in ("LAYOUTS", "SWEEPS"):
        monkeypatch.setattr(observers, name, dict([next(iter(getattr(observers, name).items()))]))
    root = make_dataset(tmp_path / "data", 1, (24, 32))
    (labelme := tmp_path / "labelme").mkdir()
    Image.open(root / "images/val/0.png").save(labelme / "a.jpg")
    corners = "".join(f"<pt><x>{x}</x><y>{y}</y></pt>" for x, y in ((0, 0), (20, 0), (9, 20)))
    (labelme / "a.xml").write_text(
        f"<annotation><object><polygon>{corners}</polygon></object></annotation>"
    )
    assert (
        cli(
            "reproduce", f"data.root={root}", f"labelme={labelme}", f"figures={labelme}", "out=out"
        )[0]
        == 0
    )
    report = (tmp_path / "out/report.md").read_text()
    assert all(
        title in report
        for title in ("Table 1", "layered_all on LabelMe", "Ablation", "Figure and ground")
    )
    assert len(list(tmp_path.glob("out/figures/*.png"))) == report.count("![") == 12
    assert read(tmp_path / "out/statistics.json")["figure1"]["low_uncertainty_error_of_p"] < 0.03


def test_scribbles_beside_the_images_are_used_and_give_iou(cli, cells, tmp_path):
    image, labels = cells((60, 80), 3, 0)
    marks = np.zeros_like(labels)
    for label, mark in enumerate((200, 40, 90)):
        marks[::7][labels[::7] == label] = mark
    truth = labels + 4
    truth[1], truth[2] = 255, 4
    for folder, values in (("images", image), ("groundTruth", truth), ("scribbles", marks)):
        (tmp_path / "set" / folder).mkdir(parents=True)
        Image.fromarray(values.astype(np.uint8)).save(tmp_path / "set" / folder / "a.png")
    words = "benchmark", "data.root=set", "data.ignore=255", "samples=0", "log_images=0"
    counted, found = truth != 255, labels + 4
    expected = [jaccard_score(truth[counted] == c, found[counted] == c) for c in (4, 5, 6)]
    for name, more in (("marked", []), ("matched", ["scribbles=false", "model.n_segments=3"])):
        status, printed, _ = cli(*words, "model=gaussian_noprior", *more, f"out={name}")
        iou = json.loads((tmp_path / name / "summary.json").read_text())["iou"]
        assert status == 0 and "iou" in printed and list(iou["by_class"]) == ["4", "5", "6"]
        assert list(iou["by_class"].values()) == pytest.approx(expected, abs=0.002)
    status, _, errors = cli(*words, "model=layered")
    assert status == 1 and "scribbles=false" in errors
