from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import special, stats

import segprob
from segprob.features.words import WORDS
from segprob.layered import ep, trees
from segprob.layered.covariance import cooccurrence_curve, low_rank_loadings, to_correlation
from segprob.layered.likelihood import Appearance, Terms, dirichlet_multinomial
from segprob.layered.moves import Moves
from segprob.layered.posterior import Posterior, compact
from segprob.layered.prior import LayerPrior
from segprob.layered.search import search

ALPHA = 0.2, 0.7


def ring_prior(count=6):
    angles = 0.4 * torch.arange(count, dtype=torch.float64)
    return LayerPrior(0.9 * torch.stack([angles.cos(), angles.sin()], 1), *ALPHA)


def appearance_of(labels, weight=1.0, seed=0):
    random = np.random.default_rng(seed)
    words = random.dirichlet(np.full(2 * WORDS, 0.1), labels.max() + 1)
    pairs = np.c_[np.arange(len(labels) - 1), np.arange(1, len(labels))]
    return Appearance(
        counts=random.multinomial(30, words[labels]).astype(float),
        pseudocounts=np.array([0.1, 0.3]),
        mass=np.ones(len(labels)),
        vectors=random.normal(size=(len(labels), 2)),
        pairs=pairs,
        strength=random.random(len(pairs)),
        length=random.random(len(pairs)),
        weights=Terms(*(weight * np.array([1, 0.01, 0.1, 0.1]))),
    )


def log_prior(prior, labels):
    return Posterior(prior, appearance_of(labels), tolerance=1e-7).score([labels])[0].log_prior


def test_ep_matches_grid_integration():
    prior, labels = ring_prior(), np.array([0, 0, 1, 1, 1, 2])
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    support = np.stack(np.meshgrid(nodes, nodes), -1).reshape(-1, 2) @ prior.loadings.numpy().T
    mass, total = np.outer(weights, weights).ravel() / (2 * np.pi), 0
    for depth in range(3):
        stick = stats.beta(1 - ALPHA[0], ALPHA[1] + (depth + 1) * ALPHA[0])
        threshold = special.ndtri(stick.ppf((np.arange(400) + 0.5) / 400))[:, None, None]
        inside = special.ndtr((threshold - support) / prior.noise.sqrt().numpy())
        factors = np.where(labels == depth, inside, np.where(labels > depth, 1 - inside, 1))
        total += np.log((factors.prod(axis=2) @ mass).mean())
    assert log_prior(prior, labels) == pytest.approx(total, abs=0.1)
    assert log_prior(prior, labels) == pytest.approx(-7.778, abs=0.002)


def test_the_partition_prior_matches_forward_simulation():
    prior = ring_prior(4)
    drawn = prior.sample(200_000, np.random.default_rng(0), most_layers=3)
    for labels in map(np.array, ([0, 0, 0, 0], [0, 0, 1, 1], [1, 0, 0, 0], [0, 1, 1, 2])):
        assert log_prior(prior, labels) == pytest.approx(
            np.log((drawn == labels).all(axis=1).mean()), abs=0.12
        )


@pytest.mark.parametrize("correlation", [0.0, 0.5, 0.9])
def test_the_cooccurrence_curve_matches_simulation(correlation):
    drawn = LayerPrior(torch.full((2, 1), correlation**0.5), *ALPHA).sample(
        100_000, np.random.default_rng(0)
    )
    simulated = np.mean(drawn[:, 0] == drawn[:, 1])
    assert np.interp(correlation, *cooccurrence_curve(*ALPHA)) == pytest.approx(
        simulated, abs=0.006
    )
    assert to_correlation(np.array([simulated]), *ALPHA)[0] == pytest.approx(correlation, abs=0.03)


def test_the_probit_terms_match_scipy_far_into_the_tail():
    x = np.linspace(-60, 8, 500)
    log_cdf, hazard = ep.log_cdf_and_hazard(torch.tensor(x).float())
    np.testing.assert_allclose(log_cdf, special.log_ndtr(x), rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(
        hazard, np.exp(stats.norm.logpdf(x) - special.log_ndtr(x)), rtol=1e-4, atol=1e-6
    )


def test_the_evidence_of_counts_matches_scipy():
    counts = np.array([3, 0, 5, 1])
    orders = special.gammaln(10) - special.gammaln(counts + 1).sum()
    expected = stats.dirichlet_multinomial([0.3] * 4, 9).logpmf(counts) - orders
    assert dirichlet_multinomial(counts, 0.3) == pytest.approx(expected)


def test_projection_recovers_a_low_rank_correlation():
    true = (
        torch.nn.functional.normalize(torch.rand(60, 4, generator=torch.Generator().manual_seed(0)))
        * 0.9
    )
    correlation = (true @ true.T).fill_diagonal_(1)
    loadings = low_rank_loadings(correlation, 4, steps=300)
    assert ((loadings @ loadings.T).fill_diagonal_(1) - correlation).abs().max() < 0.01
    assert low_rank_loadings(torch.ones(9, 9), 3).square().sum(1).max() <= 0.9801


def grid_problem(labels):
    places = np.argwhere(np.ones(labels.shape))
    affinity = np.exp(-((places[:, None] - places) ** 2).sum(axis=2) / 50)
    prior = LayerPrior(low_rank_loadings(torch.tensor(affinity).float(), 16), *ALPHA)
    appearance = appearance_of(labels.ravel(), 0.3)
    tree = trees.average_linkage(np.corrcoef(appearance.counts).clip(0, 1) * affinity**0.1)
    return prior, appearance, affinity, trees.pieces(tree)


def planted():
    """A bar that lies across a disc, on a background."""
    rows, columns = np.indices((16, 16))
    return np.where(abs(rows - 7.5) < 2, 0, np.where(np.hypot(rows - 7.5, columns - 7.5) < 6, 1, 2))


def test_cached_and_warm_started_scores_equal_scoring_from_scratch():
    prior, appearance, affinity, pieces = grid_problem(planted())
    posterior, random = Posterior(prior, appearance, 1e-4), np.random.default_rng(0)
    current = posterior.score([planted().ravel()])[0]
    for _ in range(6):
        moves = Moves(current, posterior, pieces, affinity, random)
        batch = posterior.score([moves.propose() for _ in range(4)], current)
        current = batch[-1]
        scratch = Posterior(prior, appearance, 1e-4).score([current.labels])[0]
        assert current.score == pytest.approx(scratch.score, abs=0.02)


def test_merge_gains_equal_rescoring():
    labels = planted().ravel()
    appearance = appearance_of(labels)
    change = np.subtract(
        appearance.terms(compact(np.where(labels == 2, 0, labels))), appearance.terms(labels)
    )
    assert appearance.merge_gains(labels, np.array([[0, 2]]))[0] == pytest.approx(
        change @ appearance.weights
    )


def test_search_recovers_a_planted_partition_and_its_occlusion_order():
    prior, appearance, affinity, pieces = grid_problem(planted())
    ranked = search(
        Posterior(prior, appearance),
        [np.zeros(256, int)],
        pieces,
        affinity,
        300,
        np.random.default_rng(0),
    )
    found = ranked[0].labels.reshape(16, 16)
    assert segprob.evaluate(found, planted()).ari == 1
    # The bar cuts both other layers in two, so it must lie in front. Their own order is open.
    np.testing.assert_array_equal(found == 0, planted() == 0)


@pytest.mark.parametrize("model", ["layered", "layered_dist", "layered_heur", "layered_guided"])
def test_shipped_models_find_coloured_cells(cells, model):
    image, labels = cells((120, 160), 4, 0)
    result = segprob.segment(image, model, proposals=40)
    assert segprob.evaluate(result, labels).ari > 0.85
    scores = [part.report["score"] for part in (result, *result.alternatives)]
    assert len(scores) > 1 and scores == sorted(scores, reverse=True)
    assert all(segprob.evaluate(other, result.labels).ari < 0.999 for other in result.alternatives)


def test_the_users_contours_decide_where_the_image_does_not():
    image = np.random.default_rng(0).random((96, 128))
    contours = np.zeros(image.shape)
    contours[:, 40] = 1
    model = replace(segprob.LayeredModel(), n_segments=2, proposals=40)
    result = segprob.segment(image, model, contours=contours)
    assert segprob.evaluate(result, np.indices(image.shape)[1] > 40).ari > 0.9
