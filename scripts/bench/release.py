"""This checkout beside release 0.1.0, which git provides. Each runs in processes of its own."""

import compileall
import os
import statistics
import subprocess
import sys
from itertools import count
from pathlib import Path
from unittest import mock

from tqdm import tqdm

from scripts.bench.timing import photographs, shell

RELEASE = "d6c1f23"
ROOT = Path(__file__).parents[2]
WARM = """
import sys, time, numpy, segprob
model, *paths = sys.argv[1:]
pairs = numpy.random.default_rng(0).integers(0, 321, (2, 1000, 2))
for path in paths[:1] + paths:
    began = time.perf_counter()
    result = segprob.segment(path, model)
    result.labels, result.probs, result.entropy, result.same_segment(*pairs)
    print(time.perf_counter() - began)
"""
MANY_FEATURES = """
import time, segprob
image = segprob.sample_image((321, 481), (5,) * 6, 64).image.astype("float32")
for part in (image[:70, :70], image):
    began = time.perf_counter()
    segprob.segment(part, "student", n_segments=32, features="raw", tolerance=0, max_iterations=20)
    print(time.perf_counter() - began)
"""
EM_ITERATION = """
import sys, time, segprob
settings = {"n_segments": range(2, 10), "warmup": 0, "tolerance": 0}
def fit(iterations):
    began = time.perf_counter()
    segprob.segment(sys.argv[1], "student", max_iterations=iterations, **settings)
    return time.perf_counter() - began
print(fit(1), (fit(28) - fit(4)) / 24)
"""
# The release uses Hydra's own parser, whose help Python 3.14's argparse refuses.
LENIENT_PARSER = "import argparse; argparse.ArgumentParser._check_help = lambda *_: None"
# A shared machine's speed drifts, so the two take turns, and each one's best time counts.
TURNS = 3


def release(folder: Path) -> list[list]:
    """Seconds from a 481×321 file to its maps and ``same_segment``; a mean of five, warm."""
    paths, outs = photographs(folder), count()
    (old := folder / "old").mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", old], input=archive, check=True)
    (old / "configs").rename(old / "segprob/configs")
    (old / "sitecustomize.py").write_text(LENIENT_PARSER)
    for tree in (old, ROOT):  # As an install does, even where Python may not write bytecode.
        compileall.compile_dir(tree / "segprob", quiet=1)

    def warm(code: str, *words: object) -> float:
        command = [sys.executable, "-P", "-c", code, *map(str, words)]
        _, *times = map(float, subprocess.check_output(command).split())
        return statistics.mean(times)

    def cold() -> float:
        seconds, _ = shell("segment", paths[0], f"out={folder}/{next(outs)}")
        return seconds

    cases = {m: lambda m=m: warm(WARM, m, *paths) for m in ("student", "layered", "guided")}
    cases["an EM iteration, K = 2…9"] = lambda: warm(EM_ITERATION, paths[0])
    cases |= {"64 features, K = 32": lambda: warm(MANY_FEATURES), "segprob segment, cold": cold}
    rows: list[list] = [["work", "0.1.0, s", "now, s", "speed-up"]]
    for name, measure in tqdm(cases.items(), disable=None):
        turns = []
        for _ in range(TURNS):
            with mock.patch.dict(os.environ, PYTHONPATH=str(old)):
                theirs = measure()
            turns.append((theirs, measure()))
        before, now = map(min, zip(*turns, strict=True))
        rows.append([name, before, now, before / now])
    return rows
