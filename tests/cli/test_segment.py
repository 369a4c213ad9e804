import errno
import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import segprob
from segprob.io import results

QUICK = "model=student", "model.n_segments=2", "log_images=0"


@pytest.fixture
def folder(tmp_path, photo):
    (folder := tmp_path / "in").mkdir()
    for number, name in enumerate(["a.png", "b.png", "c.png"]):
        Image.fromarray(photo[number:]).save(folder / name)
    return folder


def account(out):
    return {image["name"]: image for image in json.loads((out / "run.json").read_text())["images"]}


def test_the_shell_and_python_agree(cli, folder, tmp_path):
    assert cli("segment", folder / "a.png", "model=student", "model.n_segments=4", "seed=3")[0] == 0
    (out,) = (tmp_path / "outputs").iterdir()
    expected = segprob.segment(folder / "a.png", segprob.StudentMixture(n_segments=4), seed=3)
    np.testing.assert_array_equal(segprob.load(out / "a").probs, expected.probs)
    assert {path.name for path in (out / "a").iterdir()} == set(expected.folder_writers())
    run = json.loads((out / "run.json").read_text())
    assert (run["seed"], run["config"]["model"]["sigma"]) == (3, 4.25)
    assert run["images"][0]["converged"] is True and list((out / "tensorboard").iterdir())


@pytest.mark.parametrize("name", ["café (1), x=2", "2024_01", "it's ${HOME} \\ [a]"])
def test_paths_are_taken_literally(cli, photo, tmp_path, name):
    Image.fromarray(photo).save(tmp_path / f"{name}.png")
    assert cli("segment", f"{name}.png", f"out={name}", *QUICK)[0] == 0
    assert (tmp_path / name / name / "result.npz").exists()


@pytest.mark.parametrize("workers", [0, 2])
def test_one_bad_file_stops_nothing_and_no_output_overwrites_another(
    cli, folder, photo, tmp_path, workers
):
    (folder / "b.png").write_bytes((folder / "b.png").read_bytes()[:300])
    (folder / "Thumbs.db").write_text("x")
    (folder / "._a.png").write_text("x")
    (folder / "more").mkdir()
    for name in ("a.JPG", "more/a.png"):
        Image.fromarray(photo).save(folder / name)
    status, _, errors = cli("segment", folder, "out=out", f"workers={workers}", *QUICK)
    assert status == 1 and errors.count("\n") == 1 and "b.png" in errors
    assert {p.parent.name for p in tmp_path.glob("out/*/result.npz")} == {
        "a-JPG",
        "in-a-png",
        "more-a-png",
        "c",
    }
    assert "b.png" in account(tmp_path / "out")["b"]["error"]


@pytest.mark.parametrize(
    ("fault", "status"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "full"), 1)]
)
def test_a_stopped_run_leaves_whole_results_and_resumes(
    cli, folder, tmp_path, monkeypatch, fault, status
):
    write, calls = results.write_label_png, []

    def failing(*arguments):
        calls.append(write(*arguments))
        if len(calls) == 2:
            raise fault

    monkeypatch.setattr(results, "write_label_png", failing)
    assert cli("segment", folder, "out=out", *QUICK)[0] == status
    assert [path.name for path in (tmp_path / "out").iterdir() if path.is_dir()] == ["a"]
    assert cli("segment", folder, "out=out", *QUICK)[0] == 0
    assert [image.get("resumed") for image in account(tmp_path / "out").values()] == [
        True,
        None,
        None,
    ]


def test_nothing_is_overwritten_unasked(cli, folder, tmp_path):
    image, out = folder / "a.png", tmp_path / "out"
    cli("segment", image, "out=out", *QUICK)
    (out / "a/notes.txt").write_text("mine")
    status, _, errors = cli("segment", image, "out=out", *QUICK, "model.n_segments=3")
    assert status == 1 and "overwrite=true" in errors and segprob.load(out / "a").n_segments == 2
    assert cli("segment", image, "out=out", *QUICK, "model.n_segments=3", "overwrite=true")[0] == 0
    assert segprob.load(out / "a").n_segments == 3 and (out / "a/notes.txt").read_text() == "mine"
    (folder / "run.json").write_text("mine")
    assert cli("segment", image, f"out={folder}", *QUICK)[0] == 1
    assert (folder / "run.json").read_text() == "mine"


def test_results_inside_the_input_folder_are_not_inputs(cli, folder):
    for out in ("first", "second"):
        assert cli("segment", folder, f"out={folder / out}", *QUICK)[0] == 0
        assert set(account(folder / out)) == {"a", "b", "c"}


def test_masks_are_matched_by_name(cli, folder, tmp_path):
    (folder / "masks").mkdir()
    for name, height in (("a.tif", 80), ("b_mask.png", 79)):
        Image.fromarray(np.indices((height, 120))[1] > 50).save(folder / "masks" / name)
    status, _, errors = cli("segment", folder, f"mask={folder / 'masks'}", "out=out", *QUICK)
    assert status == 1 and "c.png" in errors and errors.count("\n") == 1
    for name in "ab":
        assert (segprob.load(tmp_path / "out" / name).labels < 0).mean() == pytest.approx(51 / 120)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["segmnt"], "segment, benchmark"),
        (["segment"], "usage"),
        (["segment", "a.png", "model=studnet"], "student_noprior"),
        (["segment", "a.png", "model.detial=1"], "detail"),
        (["segment", "a.png", "model.detail=high"], "model.detail='high'"),
        (["segment", "a.png", "sed=1"], "seed"),
        (["segment", "a.png", "seed=0,1"], "-m"),
        (["segment", "a.png", "seed=(("], "seed"),
        (["segment", "a.png", "shard=2"], "shards"),
        (["benchmark"], "data.root"),
        (["download", "coco"], "bsds500"),
    ],
)
def test_a_mistake_gives_one_line(cli, words, message):
    status, _, errors = cli(*words)
    assert status != 0 and message in errors and errors.count("\n") == 1


def test_help_and_argument_errors_do_not_import_torch(tmp_path):
    lines = [
        ["--help"],
        ["segment", "--help"],
        ["segment", "a", "model.detial=1"],
        ["segment", "a", "model.detail=high"],
        ["segment", "--cfg", "job"],
    ]
    code = f"import sys; from segprob.cli.main import main; [main(w) for w in {lines}];"
    code += "sys.exit('torch' in sys.modules)"
    finished = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert finished.returncode == 0 and "detail: 0.5" in finished.stdout
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("flags", "shown"),
    [
        ("--cfg job -p model", "superpixels"),
        ("--cfg=hydra", "launcher"),
        ("--hydra-help", "Flags"),
        ("--help", "mask=null"),
    ],
)
def test_hydras_flags(cli, flags, shown):
    status, printed, _ = cli("segment", *flags.split())
    assert status == 0 and shown in printed


def test_frames_start_from_each_other_in_numerical_order(cli, photo, tmp_path):
    (tmp_path / "in").mkdir()
    frames = [np.roll(photo, 3 * step, axis=1) for step in range(3)]
    for number, frame in zip((2, 9, 10), frames, strict=True):
        Image.fromarray(frame).save(tmp_path / f"in/frame{number}.png")
    for _ in range(2):
        assert cli("segment", "in", "model=student", "warm_start=true", "out=out")[0] == 0
    expected = segprob.segment_many(frames, "student", warm_start=True)[2]
    np.testing.assert_array_equal(segprob.load(tmp_path / "out/frame10").probs, expected.probs)


def test_masks_beside_their_images_are_neither_inputs_nor_missed(cli, folder, tmp_path):
    Image.fromarray(np.indices((80, 120))[1] > 59).save(folder / "a_mask.png")
    status, _, errors = cli("segment", folder, f"mask={folder}", "out=out", *QUICK)
    assert status == 1 and "b.png" in errors and set(account(tmp_path / "out")) == {"a", "b", "c"}
    assert (segprob.load(tmp_path / "out/a").labels < 0).mean() == 0.5
