"""The GPU path. Meta tensors hold no values, so on them any wait for the device is an error."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import segprob
from segprob.contours.backbone import Frozen
from segprob.contours.network import DeepBoundaryNetwork
from segprob.core.picture import Picture
from segprob.features.color import Raw, Rgb
from segprob.features.steerable import Steerable
from segprob.layered.covariance import low_rank_loadings
from segprob.mixture.em import MixtureState, Problem, augmented, components_from, em_step
from segprob.mixture.layout import Layout
from segprob.mixture.prior import Convolution, gaussian_kernel
from segprob.runtime import choose_device, full_precision

META = torch.device("meta")
cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


class OneDevice(TorchDispatchMode):
    """Fails when an operation mixes devices, as it would on a GPU."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor) and x.ndim]
        assert len({tensor.device for tensor in tensors}) <= 1, operation
        return operation(*args, **(kwargs or {}))


def mixture_steps(features, spatial, heavy_tailed):
    weight = torch.ones_like(features[:, :1])
    prior = (
        Convolution.over(weight, gaussian_kernel(2.0, features.shape[2:], features))
        if spatial
        else None
    )
    problem = Problem(augmented(features.flatten(2)), features.shape[1], weight.flatten(2), prior)
    members = torch.cat([features[:, :3], features[:, :2]], 1).flatten(2).sigmoid()
    components, layout = (
        components_from(problem, members, heavy_tailed),
        Layout((2, 3), weight.device),
    )
    state = MixtureState(components, torch.ones_like(members[..., :1]) / 2, layout)
    for _ in range(3):
        state = em_step(problem, state, True)
    return state


def projected(correlation):
    loadings = low_rank_loadings(correlation, 8)
    return loadings @ loadings.T


@pytest.mark.parametrize("channels", [3, 20])
@pytest.mark.parametrize("spatial", [False, True])
@pytest.mark.parametrize("heavy_tailed", [False, True])
def test_em_stays_on_the_device_and_never_waits(channels, spatial, heavy_tailed):
    with OneDevice():
        state = mixture_steps(torch.empty(2, channels, 12, 16, device=META), spatial, heavy_tailed)
    assert state.log_likelihood.device == META and state.log_likelihood.shape == (2, 2)


def test_the_projection_stays_on_the_device_and_never_waits():
    with OneDevice():
        assert projected(torch.empty(40, 40, device=META)).device == META


def test_features_and_the_network_stay_on_the_device():
    picture = Picture(torch.empty(3, 56, 56, device=META), torch.zeros(3), torch.ones(3))
    network = DeepBoundaryNetwork().to(META).eval()
    with OneDevice():
        maps = [feature(picture) for feature in (Rgb(), Raw(), Steerable(6, 2))]
        maps += network(picture.pixels[None], Frozen(torch.empty(1, 1536, 4, 4, device=META)))
    assert {values.device for values in maps} == {META}


TF32_CHECK = """
import torch
from segprob.runtime import exact_convolutions, full_precision

backends = torch.backends
switches = backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv
with full_precision():
    assert backends.cudnn.allow_tf32
for inherited in ("none", "tf32"):
    backends.fp32_precision = inherited
    before = [switch.fp32_precision for switch in switches]
    with full_precision(), exact_convolutions:
        assert {switch.fp32_precision for switch in switches} == {"ieee"}
    assert [switch.fp32_precision for switch in switches] == before
    backends.fp32_precision = "ieee"
    assert {switch.fp32_precision for switch in switches} == {"ieee"}
"""


def test_precision_flags_that_were_inherited_stay_so():
    """In a process of its own, since torch cannot put the flags back to their first state."""
    assert subprocess.run([sys.executable, "-c", TF32_CHECK]).returncode == 0


def test_a_card_without_kernels_is_refused_in_one_line(monkeypatch):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nSearch the docs")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 8)
    monkeypatch.setattr(torch, "ones", no_kernel)
    with pytest.raises(segprob.InputError, match=r"^torch .*no kernel image.*use device=cpu$"):
        choose_device("cuda:7")


def test_local_workers_see_the_commands_gpus(cli, photo, monkeypatch, tmp_path):
    plugins = tmp_path / "plugins"
    (plugins / "model").mkdir(parents=True)
    (plugins / "model/seeing.yaml").write_text("_target_: seeing.Seeing")
    (plugins / "seeing.py").write_text(
        "import os, segprob\n"
        "@segprob.settings\n"
        "class Seeing(segprob.Model):\n"
        "    def __call__(self, picture, seed):\n"
        "        seen = os.environ['CUDA_VISIBLE_DEVICES']\n"
        "        return segprob.Segmentation.from_labels(picture.pixels[0] > 0.5, note=seen)\n"
    )
    Image.fromarray(photo).save("photo.png")
    for name in ("SEGPROB_CONFIGS", "PYTHONPATH"):
        monkeypatch.setenv(name, str(plugins))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,6")
    words = "segment", "photo.png", "-m", "model=seeing", "device=cpu", "log_images=0", "out=out"
    status, _, errors = cli(*words, "hydra/launcher=submitit_local")
    assert status == 0, errors
    assert segprob.load("out/photo").report["note"] == "5,6"


def test_a_batch_is_halved_when_memory_runs_out(photo, monkeypatch):
    many, sizes = segprob.StudentMixture.many, []

    def limited(model, pictures, seed):
        sizes.append(len(pictures))
        if len(pictures) > 2:
            raise torch.OutOfMemoryError
        return many(model, pictures, seed)

    monkeypatch.setattr(segprob.StudentMixture, "many", limited)
    results = segprob.segment_many([photo[: 20 + n] for n in range(5)], "student", n_segments=2)
    assert sizes == [5, 2, 3, 1, 2]
    assert [result.size[0] for result in results] == [20, 21, 22, 23, 24]


@pytest.fixture(params=["ieee", "tf32"])
def tf32(request, monkeypatch):
    for switch in (torch.backends.cuda.matmul, torch.backends.cudnn.conv):
        monkeypatch.setattr(switch, "fp32_precision", request.param)


@cuda
def test_em_and_the_projection_on_cuda_match_the_cpu_in_float64(tf32):
    features = torch.randn(2, 7, 64, 80, generator=torch.Generator().manual_seed(0)).double()
    correlation = torch.exp(
        -((torch.arange(60.0)[:, None] - torch.arange(60.0)) ** 2) / 200
    ).double()
    with full_precision():
        found = (
            mixture_steps(features.float().cuda(), True, True).mixing,
            projected(correlation.float().cuda()),
        )
    expected = mixture_steps(features, True, True).mixing, projected(correlation)
    for ours, exact, tolerance in zip(found, expected, (1e-4, 0.02), strict=True):
        np.testing.assert_allclose(ours.cpu(), exact, atol=tolerance)


@cuda
@pytest.mark.parametrize(
    "model", ["student", "gaussian_noprior", "guided", "layered", "layered_guided"]
)
def test_each_model_on_cuda_matches_the_cpu(cells, tf32, model):
    image = cells((240, 320), 4, 0)[0]
    ours, expected = (
        segprob.segment(image, model, n_segments=4, device=d) for d in ("cuda", "cpu")
    )
    assert segprob.evaluate(ours, expected.labels).ari > 0.98
