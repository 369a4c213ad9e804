"""With features=raw, the fitted parameters are those of the data."""

import numpy as np
import pytest
from inputs import two

import segprob

pytestmark = pytest.mark.usefixtures("scratch")


@pytest.mark.parametrize("gap", [100, 1000])
def test_raw_parameters_are_unbiased(gap):
    right = np.indices((128, 128))[1] > 64
    fit = two(
        gap * right + np.random.default_rng(0).standard_t(4, right.shape), features="raw"
    ).parameters
    assert np.allclose(fit["scale"], 1, atol=0.15) and np.allclose(fit["dof"], 4, atol=0.8)


def test_converged_includes_the_degrees_of_freedom():
    image = segprob.sample_image((96, 96), dof=(3, 30, 1000)).image
    short, long = (
        np.sort(
            segprob.segment(image, "student", n_segments=3, features="raw", **more).parameters[
                "dof"
            ]
        )
        for more in ({}, {"tolerance": 0, "max_iterations": 500})
    )
    assert np.allclose(1 / short, 1 / long, atol=0.02)


@pytest.mark.parametrize("model", ["student", "student_noprior"])
@pytest.mark.parametrize("gap", [30, 1e4, 1e6])
def test_unlike_components_in_several_channels(model, gap):
    labels, random = np.indices((150, 150))[1] // 50, np.random.default_rng(0)
    dof, deviation = np.array([3, 6, 12]), np.array([1, 0.05, 2])
    spread = deviation[labels] * np.sqrt(dof[labels] / random.chisquare(dof[labels]))
    image = gap * labels[..., None] * [1, -1, 0] + spread[..., None] * random.normal(
        size=(150, 150, 3)
    )
    result = segprob.segment(image, model, n_segments=3, features="raw")
    order = result.parameters["mean"][:, 0].argsort()
    scale = result.parameters["scale"][order] / deviation[:, None, None] ** 2
    assert result.report["converged"] and np.abs(scale - np.eye(3)).max() < 0.08
    np.testing.assert_allclose(1 / result.parameters["dof"][order], 1 / dof, atol=0.02)


def test_long_steps_reach_scipys_maximum_likelihood():
    from scipy import stats

    values = np.random.default_rng(0).standard_t(15, (120, 120))
    dof, _, deviation = stats.t.fit(values.ravel())
    fit = segprob.segment(
        values, "student", n_segments=1, features="raw", tolerance=1e-5
    ).parameters
    assert (fit["dof"].item(), fit["scale"].item()) == pytest.approx((dof, deviation**2), rel=0.02)
    assert np.diff(fit["log_likelihood"]).min() > -1e-6
