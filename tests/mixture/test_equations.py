import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, signal, special, stats
from sklearn.mixture import GaussianMixture

from segprob.mixture.em import BITS, Density, MixtureState, Problem, augmented, em_step
from segprob.mixture.prior import Convolution, gaussian_kernel
from segprob.mixture.sample import sample_image
from segprob.mixture.student_t import Components, solve_dof
from segprob.numerics.convolution import Kernel


def start(channels=3, heavy_tailed=True, dtype=torch.float64, size=(24, 30)):
    truth = sample_image(size, channels=channels, spread=0.15, certainty=3)
    features = torch.from_numpy(truth.image - 0.5).permute(2, 0, 1).flatten(1)[None].to(dtype)
    tril = np.linalg.cholesky(2 * truth.scale)
    near = truth.mean - 0.5 + 0.15 / max(3, channels)  # Further off, a component would be empty.
    mean, tril, dof = (torch.from_numpy(x)[None] for x in (near, tril, truth.dof))
    return truth, features, Components(mean, tril, dof if heavy_tailed else None)


def covariances(components):
    return (components.scale_tril @ components.scale_tril.mT)[0].numpy()


# Features, and the components that the layout of their quadratic forms is chosen for.
LAYOUTS = [(1, 3), (3, 3), (4, 3), (20, 3), (20, 32), (21, 32), (33, 3), (33, 32)]


@pytest.mark.parametrize(("channels", "planned"), LAYOUTS)
@pytest.mark.parametrize("heavy_tailed", [True, False])
def test_densities_match_scipy(channels, planned, heavy_tailed):
    truth, features, components = start(channels, heavy_tailed)
    quadratics = augmented(features, planned)
    ours = (
        Density.of(components, Problem(quadratics, channels)).at(quadratics.chunk(slice(None)))[0][
            0
        ]
        / BITS
    )
    for k, (mean, scale) in enumerate(
        zip(components.mean[0], covariances(components), strict=True)
    ):
        student = stats.multivariate_t(mean, scale, df=truth.dof[k])
        law = student if heavy_tailed else stats.multivariate_normal(mean, scale)
        np.testing.assert_allclose(ours[k], law.logpdf(features[0].T), rtol=1e-8, atol=1e-8)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("channels", "planned"), LAYOUTS)
def test_gaussian_without_prior_matches_scikit_learn_step_for_step(channels, planned):
    _, features, components = start(channels, heavy_tailed=False)
    peer = GaussianMixture(
        3,
        reg_covar=1e-4,
        max_iter=1,
        warm_start=True,
        weights_init=np.full(3, 1 / 3),
        means_init=components.mean[0].numpy(),
        precisions_init=np.linalg.inv(covariances(components)),
    )
    problem = Problem(augmented(features, planned), channels, floor=1e-4)
    state = MixtureState.single(components, torch.full((1, 3, 1), 1 / 3, dtype=torch.float64))
    for _ in range(8):
        state = em_step(problem, state)
        peer.fit(features[0].T.numpy())
        np.testing.assert_allclose(state.components.mean[0], peer.means_, atol=1e-8)
        np.testing.assert_allclose(covariances(state.components), peer.covariances_, atol=1e-8)
        np.testing.assert_allclose(state.mixing[0].ravel(), peer.weights_, atol=1e-8)
        assert state.log_likelihood.item() == pytest.approx(peer.lower_bound_, abs=1e-7)


def paper_step(x, p, mean, scale, dof, kernel, valid):
    """Eqs. 4 to 13 as printed, in float64, for x of shape (H, W, D)."""
    dimensions, parameters = x.shape[2], []
    laws = [stats.multivariate_t(m, s, df=nu) for m, s, nu in zip(mean, scale, dof, strict=True)]
    tau = p * np.stack([law.pdf(x) for law in laws])
    tau = tau / tau.sum(axis=0) * valid
    for t, m, s, nu in zip(tau, mean, scale, dof, strict=True):
        omega = (nu + dimensions) / (
            nu + np.einsum("hwi,ij,hwj->hw", x - m, np.linalg.inv(s), x - m)
        )
        mu = np.einsum("hw,hwi->i", t * omega, x) / (t * omega).sum()
        sigma = np.einsum("hw,hwi,hwj->ij", t * omega, x - mu, x - mu) / t.sum()
        half = (nu + dimensions) / 2
        kappa = np.log(half) - special.psi(half) - 1 - (t * (np.log(omega) - omega)).sum() / t.sum()
        root = optimize.brentq(lambda v, k=kappa: np.log(v / 2) - special.psi(v / 2) - k, 0.1, 1e3)
        parameters.append((mu, sigma, root))

    def blur(maps, weights=kernel):
        return signal.convolve2d(maps, weights, "same")

    support = blur(valid)
    m = np.stack([blur(t) for t in tau]) / support
    spread = sum(blur(t**2) / support - local**2 for t, local in zip(tau, m, strict=True))
    s2 = spread / (len(tau) * (1 - blur(valid, kernel**2) / support**2))
    return (s2 * tau + m) / (s2 + 1), *map(np.array, zip(*parameters, strict=True))


@pytest.mark.parametrize("lopsided", [False, True])
def test_fast_step_matches_the_printed_equations(lopsided):
    truth, features, components = start(dtype=torch.float32, size=(200, 190))
    valid = np.ones((200, 190))
    valid[20:23, 40:90] = 0
    column, row = factors = gaussian_kernel(1.5, valid.shape, features)
    kernel = (column * row).double().numpy()
    if lopsided:
        kernel = np.random.default_rng(0).random((7, 3))
        factors = (torch.from_numpy(kernel).float(),)
    weight = torch.from_numpy(valid).float()[None, None]
    problem = Problem(
        augmented(features), 3, weight.flatten(2), Convolution.over(weight, factors), floor=0
    )
    assert len(problem.chunks(3)) > 1
    state = em_step(
        problem, MixtureState.single(components, torch.tensor(truth.probs).flatten(1)[None].float())
    )
    given = components.mean[0].numpy(), covariances(components), truth.dof
    p, mean, scale, dof = paper_step(truth.image - 0.5, truth.probs, *given, kernel, valid)
    np.testing.assert_allclose(
        state.mixing[0].view(p.shape)[:, valid > 0], p[:, valid > 0], atol=2e-5
    )
    np.testing.assert_allclose(state.components.mean[0], mean, atol=1e-5)
    np.testing.assert_allclose(covariances(state.components), scale, atol=1e-5)
    np.testing.assert_allclose(state.components.dof[0], dof, rtol=1e-3)


@given(st.integers(1, 50), st.integers(0, 3), st.integers(0, 40))
def test_convolution_matches_scipy_for_any_width_and_reach(width, down, across):
    random = np.random.default_rng(0)
    maps, kernel = random.random((2, 3, 9, width)), random.random((2 * down + 1, 2 * across + 1))
    ours = Kernel.of((torch.from_numpy(kernel),))(torch.from_numpy(maps))
    np.testing.assert_allclose(ours[1, 2], signal.convolve2d(maps[1, 2], kernel, "same"))


@given(st.floats(0.5, 200))
def test_newton_solves_for_the_degrees_of_freedom(dof):
    target = torch.tensor(np.log(dof / 2) - special.psi(dof / 2))
    assert solve_dof(target).item() == pytest.approx(dof, rel=1e-6)


@pytest.mark.parametrize("heavy_tailed", [True, False])
def test_likelihood_never_falls_without_the_prior(heavy_tailed):
    _, features, components = start(heavy_tailed=heavy_tailed)
    problem = Problem(augmented(features), 3, floor=1e-12)
    state = MixtureState.single(components, torch.full((1, 3, 1), 1 / 3, dtype=torch.float64))
    curve = [(state := em_step(problem, state)).log_likelihood.item() for _ in range(40)]
    assert np.diff(curve).min() > -1e-10
    assert curve[-1] > curve[0] + 0.1


def test_sparse_moments_equal_the_dense_sum_and_an_empty_component_keeps_a_shape():
    random = torch.Generator().manual_seed(0)
    features = torch.randn(2, 40, 3000, generator=random)
    weights = (30 * torch.randn(2, 8, 3000, generator=random)).softmax(1)
    weights[:, 0] = 1e-20
    quadratics = augmented(features, 8)
    points = quadratics.table.double()
    exact = torch.einsum("bcn,bin,bjn->bcij", weights.double(), points, points)
    ours, mass = quadratics.unpack(quadratics.accumulate(weights)), exact[..., :1, :1]
    np.testing.assert_allclose(ours / mass, exact / mass, atol=1e-5)
