import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import segprob
from segprob.mixture.em import em_step

MIXTURES = ["student", "student_noprior", "gaussian", "gaussian_noprior"]


def test_parameters_and_maps_are_recovered():
    truth = segprob.sample_image()
    result = segprob.segment(
        truth.image, "student", n_segments=3, features="raw", sigma=5.25, tolerance=1e-5
    )
    fitted = result.parameters
    order = linear_sum_assignment(np.linalg.norm(truth.mean[:, None] - fitted["mean"], axis=2))[1]
    np.testing.assert_allclose(fitted["mean"][order], truth.mean, atol=0.003)
    np.testing.assert_allclose(fitted["scale"][order], truth.scale, atol=3e-4)
    np.testing.assert_allclose(fitted["dof"][order], truth.dof, rtol=0.15)
    assert np.abs(result.probs[order] - truth.probs).mean() < 0.03


@pytest.mark.parametrize("model", ["student", "student_noprior"])
@pytest.mark.parametrize("count", [2, 5])
def test_the_true_number_of_segments_is_chosen(model, count):
    truth = segprob.sample_image((96, 96), (6,) * count, spread=0.03, seed=count)
    result = segprob.segment(truth.image, model, features="raw")
    assert result.n_segments == count
    assert sorted(r.report["scale"] for r in (result, *result.alternatives)) == list(range(2, 10))


def test_a_fit_is_the_same_alone_in_a_sweep_and_in_a_batch(photo):
    alone = segprob.segment(photo, "student", n_segments=4)
    images = [photo[::-1], photo[:50], photo, photo[:, ::-1]]
    batch = segprob.segment_many(images, "student", n_segments=[2, 4, 7])
    assert [result.size for result in batch] == [image.shape[:2] for image in images]
    same = next(r for r in (batch[2], *batch[2].alternatives) if r.report["scale"] == 4)
    np.testing.assert_allclose(same.probs, alone.probs, atol=5e-3)
    assert same.report["iterations"] == alone.report["iterations"]


def test_a_grey_image_shares_a_batch_with_a_coloured_one(photo):
    grey = photo.mean(axis=2)
    alone = segprob.segment(grey, "student", n_segments=3)
    coloured, batched = segprob.segment_many([photo, grey], "student", n_segments=3)
    assert alone.parameters["projection"].shape[0] < coloured.parameters["projection"].shape[0]
    np.testing.assert_allclose(batched.probs, alone.probs, atol=5e-3)
    for name in ("scale", "dof", "log_likelihood"):
        np.testing.assert_allclose(batched.parameters[name], alone.parameters[name], 0.01, 1e-4)


def test_a_losing_count_stops_early(photo):
    settings = {"warmup": 8, "tolerance": 1e-4, "max_iterations": 24}
    chosen = segprob.segment(photo, "student", **settings)
    given = segprob.segment(photo, "student", n_segments=chosen.report["scale"], **settings)
    np.testing.assert_allclose(chosen.probs, given.probs, atol=5e-3)
    stopped = chosen.alternatives[0].report
    assert (stopped["iterations"], stopped["converged"]) == (8, False)
    listed = segprob.segment(photo, "student", n_segments=[2, given.n_segments], **settings)
    assert listed.alternatives[0].report["iterations"] > 8


def test_only_the_chosen_count_goes_on_at_full_size(cells):
    images = [cells((240, 240), count, 0)[0] for count in (2, 4)]
    results = segprob.segment_many(
        images, "student", warmup=12, mask=np.tri(240, k=200, dtype=bool)
    )
    assert [result.n_segments for result in results] == [2, 4]
    given = segprob.segment(images[1], "student", warmup=12, n_segments=4, mask=results[1].valid)
    np.testing.assert_allclose(results[1].probs, given.probs, atol=5e-3)
    other = next(part for part in results[1].alternatives if part.report["scale"] == 2)
    assert other.site_probs.shape == (2, 120, 120) and other.labels.shape == (240, 240)
    np.testing.assert_array_equal(other.labels < 0, given.labels < 0)


def test_converged_fits_leave_the_batch(photo, cells, monkeypatch):
    shapes = []

    def counted(problem, state, keep):
        shapes.append(tuple(state.components.mean.shape[:2]))
        return em_step(problem, state, keep)

    monkeypatch.setattr("segprob.mixture.iterate.em_step", counted)
    segprob.segment_many(
        [photo, cells((80, 120), 3, 0)[0]], "student", features="raw", n_segments=[3, 8]
    )
    assert shapes[0] == (2, 11)
    assert shapes[-1] == (1, 8)


def test_zero_tolerance_runs_every_iteration(photo):
    result = segprob.segment(
        photo, "gaussian", n_segments=2, tolerance=0, max_iterations=37, history=True
    )
    assert (result.report["iterations"], result.report["converged"]) == (37, False)
    assert result.history.shape == (37, 2, 80, 120)
    np.testing.assert_allclose(result.history[-1], result.probs, atol=1e-3)


def test_history_includes_the_warm_up_and_changes_nothing(cells):
    image, settings = cells((240, 240), 3, 0)[0], {"n_segments": 3, "warmup": 5}
    result = segprob.segment(image, "student", history=True, **settings)
    assert len(result.history) == 5 + result.report["iterations"]
    np.testing.assert_array_equal(result.probs, segprob.segment(image, "student", **settings).probs)


def test_restarts_never_lose_likelihood(photo):
    once, often = (segprob.segment(photo, "student", n_segments=5, restarts=n) for n in (1, 4))
    assert often.report["log_likelihood"] >= once.report["log_likelihood"] - 1e-4


def test_textures_that_differ_only_in_orientation_are_told_apart():
    rows, columns = np.indices((96, 96))
    labels = columns > 47
    image = np.sin(1.5 * np.where(labels, rows, columns)) + np.random.default_rng(0).normal(
        0, 0.2, (96, 96)
    )
    assert segprob.evaluate(segprob.segment(image, "student", n_segments=2), labels).ari > 0.85


@pytest.mark.parametrize("model", MIXTURES)
def test_a_clipped_sky_does_not_break_the_factorisation(bsds, model, monkeypatch):
    import torch

    failures, factorise = [], torch.linalg.cholesky_ex

    def watched(scale):
        failures.append(int(factorise(scale).info.count_nonzero()))
        return factorise(scale)

    monkeypatch.setattr(torch.linalg, "cholesky_ex", watched)
    result = segprob.segment(bsds / "images/val/241048.jpg", model, floor=1e-4, max_iterations=8)
    assert failures and not any(failures)
    assert all(np.isfinite(part.probs).all() for part in (result, *result.alternatives))


@pytest.mark.parametrize("features", ["lab", "rgb+dino", [lambda picture: picture.pixels]])
def test_other_features_find_coloured_cells(cells, features):
    image, labels = cells((64, 80), 3, 0)
    assert (
        segprob.evaluate(
            segprob.segment(image, "student", n_segments=3, features=features), labels
        ).ari
        > 0.85
    )
