"""Every model, and training, on the simulated CUDA device. Its work is done in another process."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import device_jobs
import pytest
import torch

pytestmark = [
    pytest.mark.skipif(torch.version.cuda is None, reason="needs a CUDA build of torch"),
    pytest.mark.xdist_group("simulated device"),
]
MIXTURES = ("student", "student_noprior", "gaussian", "gaussian_noprior")
LAYERED = ("layered", "layered_all", "layered_dist", "layered_heur", "layered_guided")
OTHERS = ("guided", "guided_large", "felzenszwalb", "ncut", "meanshift")


@pytest.fixture(scope="module")
def run():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield lambda job, *given, **named: pool.submit(job, *given, **named).result()


@pytest.mark.parametrize("model", MIXTURES + LAYERED + OTHERS)
def test_each_model_gives_the_cpus_answer(run, cells, model):
    settings = {"superpixels": 60, "proposals": 10} if model in LAYERED else {}
    settings |= {"max_iterations": 8} if model in MIXTURES else {}
    assert run(device_jobs.agreement, cells((48, 64), 3, 0)[0], model, **settings) > 0.98


@pytest.mark.parametrize(
    ("model", "hint"),
    [("student", hint) for hint in ("mask", "scribbles", "prior", "start")]
    + [("guided", hint) for hint in ("mask", "scribbles", "prior")],
)
def test_hints_reach_the_device(run, cells, model, hint):
    image, labels = cells((48, 64), 3, 0)
    assert run(device_jobs.hinted_agreement, image, labels, model, hint) > 0.98


@pytest.mark.parametrize("features", ["raw", "rgb+steerable"])
def test_one_feature_and_a_warm_up_need_no_compiler(run, cells, features):
    grey = cells((220, 220), 3, 0)[0][..., 0]
    settings = {"features": features, "warmup": 4, "max_iterations": 4}
    assert run(device_jobs.agreement, grey, "student", **settings) > 0.98


@pytest.mark.parametrize(
    ("model", "most_operators", "most_waits"),
    [("student", 1500, 5), ("guided", 600, 5), ("layered", 3000, 20)],
)
def test_an_image_of_a_batch_takes_few_operators_and_waits(run, model, most_operators, most_waits):
    on_the_host = {"proposals": 0} if model == "layered" else {}
    operators, waits = run(device_jobs.costs, model, **on_the_host)
    assert 0 < operators <= most_operators and 0 < waits <= most_waits


@pytest.mark.parametrize(("channels", "count"), [(3, 9), (64, 3), (64, 32)])
def test_the_memory_estimate_covers_the_peak(run, channels, count):
    peak, estimate = run(device_jobs.memory, channels, count)
    assert estimate / 5 < peak <= estimate


def test_two_batches_are_under_way_and_keep_their_order(run):
    assert run(device_jobs.overlapped_sizes) == [20, 21, 22, 23]


@pytest.mark.parametrize("model", ["guided", "layered"])
def test_training_runs(run, make_dataset, tmp_path, model):
    root = make_dataset(tmp_path / "data", 2, (60, 70), "train")
    words = f"model={model}", "model.superpixels=40", f"data.root={root}", f"out={tmp_path}/out"
    status, operators = run(device_jobs.training, *words)
    assert status == 0 and operators["training/boundary.py"] > 0
    assert (tmp_path / f"out/weights/{model}.safetensors").exists()
