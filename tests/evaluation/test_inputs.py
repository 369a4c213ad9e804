"""Predictions and truths are scored as what they are."""

import base64
import io
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from inputs import (
    BOX,
    COLUMNS,
    GREY,
    HALVES,
    ROWS,
    TWO,
    asks_for,
    noise,
    put,
)
from PIL import Image
from scipy.io import savemat
from scipy.ndimage import gaussian_filter
from scipy.sparse import csc_array

import segprob
from segprob.cli.main import main

pytestmark = pytest.mark.usefixtures("scratch")

SOFT = np.where(COLUMNS == 48, 230, np.where((ROWS % 6 == 2) & (COLUMNS < 40), 20, 0)).astype("u1")


def test_truth_with_boundaries_only():
    cell = np.empty((1, 1), object)
    cell[0, 0] = {"Boundaries": (COLUMNS == 48).astype("u1")}
    savemat("t.mat", {"groundTruth": cell})
    assert segprob.evaluate(HALVES, "t.mat").fb == 1


def test_soft_edges_in_a_mat_file_and_another_tolerance():
    savemat("a.mat", {"result": 0.9 * (COLUMNS == 49)})
    np.save("t.npy", HALVES)
    assert main(["score", "a.mat", "t.npy", "kind=boundaries", "tolerance=0.011", "out=o"]) == 0
    assert json.loads(Path("o/summary.json").read_text())["ods"]["fb"] > 0.99


def test_labelme_json():
    shape = {
        "label": "wall",
        "shape_type": "polygon",
        "points": [[49, 0], [96, 0], [96, 64], [49, 64]],
    }
    Path("a.json").write_text(json.dumps({"shapes": [shape], "imageHeight": 64, "imageWidth": 96}))
    assert segprob.evaluate(HALVES, "a.json").ari > 0.95


@pytest.mark.parametrize("decoy", ["t/a.tif", "t/Annotations/a.xml"])
def test_only_an_annotation_is_truth(decoy):
    (
        put("p/a.png", HALVES),
        put("t/a_masks.png" if decoy.endswith("tif") else "t/SegmentationClass/a.png", HALVES),
    )
    Path(decoy).parent.mkdir(exist_ok=True)
    sides = "<xmin>50</xmin><ymin>1</ymin><xmax>96</xmax><ymax>64</ymax>"
    box = f"<object><name>wall</name><bndbox>{sides}</bndbox></object>"
    put(decoy, GREY) if decoy.endswith("tif") else Path(decoy).write_text(
        f"<annotation>{box}</annotation>"
    )
    main(["score", "p", "t", "out=o"])
    summary = Path("o/summary.json")
    assert not summary.exists() or json.loads(summary.read_text())["auto"]["ari"] == 1


@pytest.mark.parametrize(
    ("edges", "kind"),
    [
        (255 - SOFT, "dark_boundaries"),
        (SOFT + 3, "boundaries"),
        ((SOFT > 99).astype("u1"), "boundaries"),
        ((4 * gaussian_filter(SOFT * 1.0 + abs(noise(3)), 2)).astype("u1"), "boundaries"),
    ],
    ids=["dark", "lifted", "ones", "blurred"],
)
@pytest.mark.parametrize("as_file", [True, False])
def test_an_edge_map_is_not_labels(edges, kind, as_file):
    put("e.png", edges)
    with asks_for("kind"):
        segprob.evaluate("e.png" if as_file else edges, [HALVES])
    scores = segprob.evaluate("e.png" if as_file else edges, [HALVES], kind=kind)
    assert np.max(scores.fb) > 0.9 and np.isnan(scores.ari).all()


def test_soft_edges_in_an_array_or_a_sparse_matrix():
    savemat("a.mat", {"pb": csc_array(SOFT / 255)})
    for source in (SOFT / 255, torch.tensor(SOFT / 255), "a.mat"):
        assert segprob.evaluate(source, HALVES).fb.max() == 1


@pytest.mark.parametrize("width", [1, 3])
def test_edges_as_truth(width):
    put("e.png", (abs(COLUMNS - 48) <= width // 2).astype("u1") * 255)
    with asks_for("truth_kind"):
        segprob.evaluate(HALVES, "e.png")
    scores = segprob.evaluate(HALVES, "e.png", truth_kind="boundaries")
    assert scores.fb > 0.97 and np.isnan(scores.ari)


def test_small_cells_and_speckle_are_labels():
    cells = (1 + ROWS // 8 * 12 + COLUMNS // 8) * ((ROWS % 8 < 3) & (COLUMNS % 8 < 3))
    speckle = np.random.default_rng(0).random(HALVES.shape) < 0.1
    for labels in (cells.astype("u1"), speckle, np.arange(64 * 96).reshape(64, 96)):
        assert segprob.evaluate(labels, labels).ari == 1


def test_the_tolerance_is_a_share_of_the_diagonal():
    truth, ours = (np.indices((300, 400))[1] > edge for edge in (200, 205))
    assert [segprob.evaluate(ours, truth, tolerance=t).fb for t in (0.0075, 0.011)] == [0, 1]


def test_a_benchmark_takes_boundaries_as_truth():
    put("d/images/a.png", GREY), put("d/groundTruth/a.png", (COLUMNS == 48).astype("u1") * 255)
    assert main(["benchmark", *TWO, "data.root=d", "data.truth_kind=boundaries", "out=o"]) == 0
    summary = json.loads(Path("o/summary.json").read_text())
    assert summary["auto"]["fb"] > 0.95 and summary["auto"]["ari"] is None


def test_a_matlab_7_3_file_names_the_remedy():
    Path("t.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + bytes(400))
    with pytest.raises(segprob.InputError, match="-v7"):
        segprob.evaluate(HALVES, "t.mat")


def test_labelmes_other_shapes_and_groups():
    buffer = io.BytesIO()
    Image.new("L", (10, 5), 1).save(buffer, "PNG")
    mask = base64.b64encode(buffer.getvalue()).decode()
    shapes = [
        {"label": "a", "group_id": 1, "shape_type": "rectangle", "points": [[19, 9], [0, 0]]},
        {
            "label": "a",
            "group_id": 1,
            "shape_type": "mask",
            "points": [[80, 0], [89, 4]],
            "mask": mask,
        },
        {"label": "a", "shape_type": "circle", "points": [[48, 40], [48, 55]]},
    ]
    Path("a.json").write_text(json.dumps({"shapes": shapes, "imageHeight": 64, "imageWidth": 96}))
    expected = 2 * (np.hypot(ROWS - 40, COLUMNS - 48) < 15.5)
    expected[:10, :20] = expected[:5, 80:90] = 1
    assert segprob.evaluate(expected, "a.json").ari > 0.98


@pytest.mark.parametrize(("others", "status"), [("day1/a day2/a", 0), ("day2/a", 1), ("a a_1", 1)])
def test_a_prediction_meets_only_its_own_truth(others, status):
    put("p/day1/a.png", HALVES)
    for name in others.split():
        put(f"t/{name}.png", HALVES if name in ("day1/a", "a") else BOX)
    assert main(["score", "p", "t", "out=o"]) == status
    summary = Path("o/summary.json")
    assert others == "day2/a" or json.loads(summary.read_text())["auto"]["ari"] == 1
    assert summary.exists() != (others == "day2/a")
