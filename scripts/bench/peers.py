"""EM and the boundary matcher, beside the fastest other implementations."""

from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
import torch
from skimage import morphology
from sklearn.mixture import GaussianMixture

import segprob
from scripts.bench.timing import per_iteration, photographs, seconds, seven_features, val_samples
from segprob.evaluation.hierarchies import cut_ucm
from segprob.evaluation.scores import Truth
from segprob.io.variables import read_variables
from segprob.numerics.thinning import label_boundaries, thin

COUNTS = range(2, 10)
GPU_BATCH = 16
# An iteration reads or writes each component's map about this many times.
PASSES = 6


def _floor(device: str, pixels: int) -> float:
    """Seconds that the K = 2…9 sweep's memory traffic alone takes on this device."""
    source = torch.ones(1 << 27, device=device)
    target = torch.zeros_like(source)
    per_value = seconds(lambda: target.copy_(source)) / (2 * len(source))
    return PASSES * sum(COUNTS) * pixels * per_value


def em(folder: Path) -> list[list]:
    """Per iteration: a 481×321 image with 7 features, K = 2…9."""
    from studenttmixture import EMStudentMixture

    image = seven_features(photographs(folder)[0])
    points = image.reshape(-1, 7)

    def ours(model: str, device: str, batch: int, iterations: int) -> None:
        fixed = {"features": "raw", "tolerance": 0, "warmup": 0, "max_iterations": iterations}
        segprob.segment_many([image] * batch, model, n_segments=COUNTS, device=device, **fixed)

    def scikit_learn(iterations: int) -> None:
        for count in COUNTS:
            options = {"tol": 0, "reg_covar": 1e-4, "init_params": "k-means++", "random_state": 0}
            GaussianMixture(count, max_iter=iterations, **options).fit(points)

    def student_t(iterations: int) -> None:
        for count in COUNTS:
            peer = EMStudentMixture(
                count, tol=1e-30, max_iter=iterations, fixed_df=False, init_type="k++"
            )
            with redirect_stdout(None):
                peer.fit(points.astype(float))

    rows = [["fit", "ms", "floor, ms", "peer", "peer, ms", "speed-up"]]
    peers = {
        "student": ("studenttmixture", student_t),
        "gaussian_noprior": ("scikit-learn", scikit_learn),
    }
    for model, (name, peer) in peers.items():
        theirs = per_iteration(peer, 1, 4, repeats=1)
        for device, batch in [("cpu", 1)] + [("cuda", GPU_BATCH)] * torch.cuda.is_available():
            time = per_iteration(partial(ours, model, device, batch), 8, 32) / batch
            times = 1e3 * time, 1e3 * _floor(device, len(points))
            rows.append([f"{model}, {device}", *times, name, 1e3 * theirs, theirs / time])
    return rows


def boundaries(folder: Path) -> list[list]:
    """F_b per partition with all annotators, thinning included: gPb's cuts of 10 val images."""
    times = []
    for sample in val_samples()[::10]:
        truth = Truth(sample.annotations())
        ucm2 = read_variables(sample.image.parents[2] / "ucm2" / "val" / f"{sample.id}.mat")["ucm2"]
        for level in (0.05, 0.12, 0.3):
            marked = label_boundaries(cut_ucm(ucm2, level))
            thinning = (seconds(partial(work, marked)) for work in (thin, morphology.thin))
            times.append([seconds(partial(truth.match, marked)), *thinning])
    if not times:
        return [["skipped"], ["set SEGPROB_DATA to BSDS500 with gPb's ucm2 files"]]
    ours, our_thinning, their_thinning = 1e3 * np.mean(times, axis=0)
    return [
        ["work", "ms", "peer", "peer, ms", "speed-up"],
        ["F_b", ours, None, None, None],
        ["thinning", our_thinning, "scikit-image", their_thinning, their_thinning / our_thinning],
    ]
