"""Judgement tables as experiment software exports them, each met with its own result."""

import csv
import json
from pathlib import Path

import pytest
from inputs import (
    GREY,
    ROWS,
    TWO,
    asks_for,
    noise,
    put,
    two,
)

import segprob
from segprob.cli.main import main

pytestmark = pytest.mark.usefixtures("scratch")

HEADER, TRIALS = "image,x1,y1,x2,y2,response\n", "{0},5,5,9,9,same\n{0},5,5,80,9,different\n"


@pytest.mark.parametrize(
    "other", ["welcome,,,,,", "a,5,5,9,9,None", "a,5,5,9,9,null", "a,5,5,9,9,"]
)
def test_instruction_rows_and_missed_trials(other):
    Path("j.csv").write_text(f"{HEADER}{other}\n{TRIALS.format('a')}")
    assert segprob.score_pairs({"a": two()}, "j.csv").pairs == 2


def test_judgements_meet_their_own_image():
    put("g/day1/cell.png", (60 + 120.0 * (ROWS > 32) + noise(6)).astype("u1"))
    main(["segment", "g", *TWO, "out=o"])
    put("g/day2/cell.png", GREY)
    main(["segment", "g", *TWO, "out=o"])
    Path("j.csv").write_text(HEADER + TRIALS.format("day2/cell.png"))
    assert segprob.score_pairs("o", "j.csv").brier < 0.05


def test_pairs_scores_every_job_of_a_sweep(capsys):
    put("a.png", GREY)
    main(["segment", "a.png", "-m", *TWO, "model.sigma=1.25,8.75", "out=o"])
    Path("j.csv").write_text(HEADER + TRIALS.format("a"))
    capsys.readouterr()
    assert main(["pairs", "o", "j.csv", "out=p"]) == 0
    printed = capsys.readouterr().out
    assert "1.25" in printed and "8.75" in printed


@pytest.mark.parametrize(
    ("rows", "units"),
    [
        ("0.1,0.2,0.3,0.2,1\n0.1,0.2,0.85,1,0", "fractions"),
        ("-40,20,-9,-30,1\n-9,0,9,0,0", "centred"),
    ],
)
def test_coordinates_in_other_units(rows, units):
    Path("j.csv").write_text(f"x1,y1,x2,y2,same\n{rows}\n")
    with asks_for("units"):
        segprob.score_pairs(two(), "j.csv")
    assert segprob.score_pairs(two(), "j.csv", units=units).brier < 0.05


PSYCHOPY = (
    "\ufeffimage,x1,y1,x2,y2,welcome.keys,key_resp.keys,trials.key_resp.keys,key_resp.rt,participant,\n"
    ",,,,,space,,,,José,\n"
    "stimuli/a.png,5,5,9,9,,f,f,0.51,José,\n"
    "stimuli/a.png,5,5,9,9,,None,None,,José,\n"
    "stimuli/a.png,5,5,80,9,,['j'],['j'],-0.7,=José,\n"
)


def test_psychopy(capsys):
    put("a.png", GREY), main(["segment", "a.png", *TWO, "out=o"])
    Path("j.csv").write_text(PSYCHOPY)
    with asks_for("same_key"):
        segprob.score_pairs("o", "j.csv")
    assert main(["pairs", "o", "j.csv", "same_key=f", "different_key=j", "out=p"]) == 0
    scores = json.loads(Path("p/pairs.json").read_text())
    assert [scores[name] for name in ("pairs", "not_trials", "missed", "accuracy")] == [2, 1, 1, 1]
    rows = list(csv.DictReader(Path("p/pairs.csv").read_text().splitlines()))
    assert [(row["key_resp.rt"], row["participant"]) for row in rows] == [
        ("0.51", "José"),
        ("-0.7", "'=José"),
    ]


JSPSYCH = (
    '"rt","stimulus","response","trial_type","image","x1","y1","x2","y2"\r\n'
    '"900","<p>Welcome,\n""friend""</p>","0","html-button-response","","","","",""\r\n'
    '"510","<canvas>","0","html-button-response","a","5","5","9","9"\r\n'
    '"null","<canvas>","null","html-button-response","a","5","5","9","9"\r\n'
    '"700","<canvas>","1","html-button-response","a","5","5","80","9"\r\n'
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_jspsych_buttons(encoding):
    Path("j.csv").write_bytes(JSPSYCH.replace("friend", "señor").encode(encoding))
    with asks_for("same_key"):
        segprob.score_pairs({"a": two()}, "j.csv")
    scores = segprob.score_pairs({"a": two()}, "j.csv", same_key=0, different_key=1)
    assert (scores.pairs, scores.not_trials, scores.missed, scores.accuracy) == (2, 1, 1, 1)


def test_settings_name_the_columns():
    put("a.png", GREY), main(["segment", "a.png", *TWO, "out=o"])
    Path("j.csv").write_text("dot (x),y1,x2,y2,same,response\n5,5,9,9,0,1\n5,5,80,9,1,0\n")
    with asks_for("columns.col1"):
        segprob.score_pairs("o", "j.csv")
    with asks_for("columns.same"):
        segprob.score_pairs("o", "j.csv", columns={"col1": "dot (x)"})
    assert (
        main(["pairs", "o", "j.csv", "columns.col1=dot (x)", "columns.same=response", "out=p"]) == 0
    )
    assert json.loads(Path("p/pairs.json").read_text())["accuracy"] == 1


@pytest.mark.parametrize(
    ("segmented", "results", "named"),
    [
        ("g", "o", "cell.png"),
        ("g/day1", "o", "day2/cell.png"),
        ("g/day1", "o/cell/result.npz", "other.png"),
        ("g/day1", "o", "x/cell.png y/cell.png"),
    ],
)
def test_another_images_result_is_never_scored(segmented, results, named):
    put("g/day1/cell.png", GREY), put("g/day2/cell.png", GREY[:, ::-1])
    main(["segment", segmented, *TWO, "out=o", "log_images=0"])
    Path("j.csv").write_text(HEADER + "".join(TRIALS.format(name) for name in named.split()))
    with pytest.raises(segprob.InputError, match="result"):
        segprob.score_pairs(results, "j.csv")
