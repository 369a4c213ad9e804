"""A failed command loses nothing, a rerun completes, and nothing stale is reused."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from inputs import (
    GREY,
    HALVES,
    TWO,
    put,
    snapshot,
    two,
)
from PIL import Image
from skimage import data

import segprob
from segprob.cli.main import main

pytestmark = pytest.mark.usefixtures("scratch")


def test_a_failed_command_leaves_earlier_records():
    put("p/a.png", HALVES), put("t/a.png", HALVES), put("other/z.png", HALVES), put("a.png", GREY)
    main(["score", "p", "t", "out=s"]), main(["segment", "a.png", *TWO, "out=r"])
    kept = [Path(name) for name in ("s/summary.json", "s/scores.csv", "r/run.json")]
    before = [path.read_bytes() for path in kept]
    assert (
        main(["score", "p", "other", "out=s"])
        == main(["segment", "a.png", "model=gaussian", "out=r"])
        == 1
    )
    assert [path.read_bytes() for path in kept] == before


def test_a_rerun_writes_what_it_is_asked_for():
    put("a.png", GREY)
    main(["segment", "a.png", *TWO, "out=o"])
    assert (
        main(["segment", "a.png", *TWO, "out=o", "mat=true"]) == 0
        and Path("o/a/result.mat").exists()
    )


def test_a_latin_1_name():
    name = os.fsdecode(b"caf\xe9.png")
    put(f"d/images/{name}", GREY), put(f"d/groundTruth/{name}", HALVES)
    assert (
        main(["segment", "d/images", *TWO, "out=o"])
        == main(["benchmark", *TWO, "data.root=d", "out=b"])
        == 0
    )


def test_saving_as_csv_makes_no_folder():
    with pytest.raises(segprob.InputError, match="save writes"):
        two().save("a.csv")
    assert not Path("a.csv").is_dir()


def test_a_twelve_megapixel_result_is_small():
    segprob.segment(Image.fromarray(data.astronaut()).resize((4000, 3000))).save("a.npz")
    size = os.path.getsize("a.npz")
    os.remove("a.npz")
    assert size < 40e6


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ("score p t", "score p half", "no ground truth"),
        ("score p t", "score p absent", "no such file"),
        ("segment p model=one_segment", "segment p model=felzenszwalb", "another image, setting"),
        ("segment p model=one_segment", "segment p mask=absent", "no such file"),
        ("benchmark model=one_segment data.root=d", "benchmark data.root=absent", "no such folder"),
        (
            "benchmark model=one_segment data.root=d",
            "benchmark data.root=d model.weights=p",
            "weights",
        ),
        (
            "benchmark -m model=one_segment data.root=d seed=0,1",
            "benchmark -m data.root=absent seed=0,1",
            "no such folder",
        ),
        ("pairs r j.csv", "pairs r p/a.png", "no header"),
    ],
)
def test_a_failure_changes_no_file_and_is_recorded(first, second, cause):
    for name in ("p/a", "p/b", "t/a", "t/b", "half/a", "d/groundTruth/a"):
        put(f"{name}.png", HALVES)
    put("d/images/a.png", GREY), two().save("r/a")
    Path("j.csv").write_text("x1,y1,x2,y2,same\n1,1,2,2,1\n")
    assert main([*first.split(), "out=o"]) == 0
    before = snapshot("o")
    assert main([*second.split(), "out=o"]) == 1
    assert before.items() <= snapshot("o").items()
    assert cause in next(Path("o").rglob("errors.jsonl")).read_text()


def test_another_command_in_the_same_folder_keeps_the_earlier_account():
    put("a.png", GREY), main(["segment", "a.png", *TWO, "out=o"])
    before = Path("o/run.json").read_bytes()
    Path("j.csv").write_text("x1,y1,x2,y2,same\n1,1,2,2,1\n")
    assert main(["pairs", "o", "j.csv", "out=o"]) == 0
    assert Path("o/run-segment.json").read_bytes() == before


def test_mending_one_of_two_bad_files_updates_the_scores():
    for name in ("p/a", "p/b", "p/c", "t/a"):
        put(f"{name}.png", HALVES)
    assert main(["score", "p", "t", "out=o"]) == 1
    put("t/b.png", HALVES)
    assert main(["score", "p", "t", "out=o"]) == 1
    assert json.loads(Path("o/summary.json").read_text())["missing"] == ["c"]


@pytest.mark.parametrize("lost", ["overlay.png", "labels.png", "result.npz"])
def test_a_rerun_restores_a_deleted_file(lost):
    put("a.png", GREY), main(["segment", "a.png", *TWO, "out=o"])
    expected = segprob.load("o/a").labels
    Path("o/a/notes.txt").write_text("mine"), Path("o/a", lost).unlink()
    assert main(["segment", "a.png", *TWO, "out=o"]) == 0
    assert Path("o/a", lost).exists() and Path("o/a/notes.txt").exists()
    np.testing.assert_array_equal(Image.open("o/a/labels.png"), expected)


def test_a_rerun_adds_the_alternatives():
    put("a.png", GREY)
    words = "segment", "a.png", "model=student", "model.n_segments=[2,3]", "out=o"
    assert main([*words, "alternatives=false"]) == main(words) == 0
    assert len(segprob.load("o/a").alternatives) == 1


def test_keys_cover_the_device_and_the_libraries(monkeypatch):
    from segprob.experiments import keys

    model = segprob.StudentMixture()
    found = [keys.model_digest(model, 0, device) for device in ("cpu", "cuda:0", "cuda:1")]
    monkeypatch.setitem(keys.versions(), "numpy", "0")
    assert found[0] != found[1] == found[2] and keys.model_digest(model, 0, "cpu") != found[0]


def test_scoring_works_where_numba_cannot_keep_a_cache():
    code = "import numpy, segprob; x = numpy.eye(9) > 0; assert segprob.evaluate(x, x).fb == 1"
    # This locator serves only notebooks, so numba finds no place, as in a read-only install.
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
