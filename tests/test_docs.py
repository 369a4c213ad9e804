"""The manual's examples run as they are printed, on small stand-ins for the files they name."""

import dataclasses
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import segprob

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need a network or a cluster, or take long and have tests of their own, so only their
# settings are checked here.
ONLY_PARSED = (
    *("train", "reproduce", "download", "+experiment=table1"),
    *("hydra/launcher=slurm", "hydra/launcher=joblib"),
)
SWEPT = r"shard=|\+experiment="


@pytest.fixture
def workspace(tmp_path, photo, make_dataset):
    make_dataset(tmp_path / "data/bsds500", 2)
    for folder in ("photos", "predictions"):
        (tmp_path / folder).mkdir()
    scribbles = np.zeros((80, 120), np.uint8)
    scribbles[5, 5:25], scribbles[40, 50:70] = 1, 2
    images = {"photo.jpg": photo, "photos/a.png": photo[::-1], "photos/b.png": photo[5:]}
    images |= {"cells_mask.png": np.indices((80, 120))[1] < 100, "cells_scribbles.png": scribbles}
    images |= {f"predictions/{n}.png": np.indices((48, 64), np.uint8)[1] // 20 for n in (0, 1)}
    for name, image in images.items():
        Image.fromarray(image).save(tmp_path / name)
    tifffile.imwrite(tmp_path / "cells.tif", photo[..., 1] * np.uint16(16))
    (tmp_path / "judgements.csv").write_text("image,y1,x1,y2,x2,same\nphoto,1,1,40,60,0\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, workspace, cli, monkeypatch):
    text, names = page.read_text(), {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if file := re.match(r"# (\S+\.(py|yaml))\n", code):
            Path(file[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(file[1]).write_text(code)
        elif language == "python":
            exec(code, names)
        for line in code.splitlines() if language == "sh" else ():
            program, *words = shlex.split(line, comments=True)
            if program == "export":
                for name, value in (word.split("=") for word in words):
                    monkeypatch.setenv(name, value)
                monkeypatch.syspath_prepend(value)
            elif program == "segprob":
                if set(words) & set(ONLY_PARSED):
                    words = [w for w in words if w != "-m" and not re.match(SWEPT, w)] + [
                        "--cfg",
                        "job",
                    ]
                status, _, errors = cli(*words)
                assert status == 0, (line, errors)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("kind", ["StudentMixture", "GuidedModel", "LayeredModel"])
def test_every_setting_is_documented(kind):
    section = (ROOT / "docs/settings.md").read_text().split(f"## {kind}")[1].split("\n## ")[0]
    listed = re.findall(r"`(\w+)`", "".join(re.findall(r"^\|[^|]*", section, re.MULTILINE)))
    assert {*listed, "max_pixels"} == {f.name for f in dataclasses.fields(getattr(segprob, kind))}
