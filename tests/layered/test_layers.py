from dataclasses import replace

import numpy as np
import pytest
import skimage.data
import torch
from safetensors.torch import load_file, save_file
from scipy import optimize, special, stats

import segprob
from segprob.features.words import WORDS
from segprob.io.settings import Reading
from segprob.io.weights import SHIPPED
from segprob.layered import ep, moves, trees
from segprob.layered.covariance import cooccurrence_curve, low_rank_loadings, to_correlation
from segprob.layered.fit import build_prior
from segprob.layered.learned import learned_for
from segprob.layered.likelihood import Appearance, Terms, dirichlet_multinomial
from segprob.layered.posterior import Posterior
from segprob.layered.prior import LayerPrior
from segprob.layered.scene import scene_of
from segprob.layered.search import search
from segprob.pipeline import read_job
from segprob.runtime import CPU, full_precision

ALPHA = 0.2, 0.7


def ring_prior(count=6):
    angles = 0.4 * np.arange(count)
    return LayerPrior(0.9 * np.c_[np.cos(angles), np.sin(angles)], *ALPHA)


def appearance_of(labels, weight=1.0, seed=0):
    random = np.random.default_rng(seed)
    words = random.dirichlet(np.full(2 * WORDS, 0.1), labels.max() + 1)
    pairs = np.c_[np.arange(len(labels) - 1), np.arange(1, len(labels))]
    kinship = np.triu(random.normal(size=(len(labels),) * 2), 1).astype(np.float32)
    return Appearance(
        counts=random.multinomial(30, words[labels]).astype(float),
        pseudocounts=np.array([0.1, 0.3]),
        mass=np.ones(len(labels)),
        vectors=random.normal(size=(len(labels), 2)),
        pairs=pairs,
        strength=random.random(len(pairs)),
        length=random.random(len(pairs)),
        kinship=kinship + kinship.T,
        weights=Terms(*(weight * np.array([1, 0.01, 0.1, 0.1, 0.01, 0]))),
    )


def log_prior(prior, labels):
    return Posterior(prior, appearance_of(labels), tolerance=1e-5).score(labels).log_prior


def test_ep_matches_grid_integration():
    prior, labels = ring_prior(), np.array([0, 0, 1, 1, 1, 2])
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    support = np.stack(np.meshgrid(nodes, nodes), -1).reshape(-1, 2) @ prior.loadings.T
    mass, total = np.outer(weights, weights).ravel() / (2 * np.pi), 0
    for depth in range(3):
        stick = stats.beta(1 - ALPHA[0], ALPHA[1] + (depth + 1) * ALPHA[0])
        threshold = special.ndtri(stick.ppf((np.arange(400) + 0.5) / 400))[:, None, None]
        inside = special.ndtr((threshold - support) / np.sqrt(prior.noise))
        factors = np.where(labels == depth, inside, np.where(labels > depth, 1 - inside, 1))
        total += np.log((factors.prod(axis=2) @ mass).mean())
    assert log_prior(prior, labels) == pytest.approx(total, abs=0.1)
    assert log_prior(prior, labels) == pytest.approx(-7.778, abs=0.002)


def importance_sampled(prior, signs, random):
    """log Z of a front layer, by sampling (v, δ) from a Student-t that adapts from the mode."""
    slopes = signs[:, None] * np.c_[-prior.loadings, np.ones(len(signs))]
    slopes /= np.sqrt(prior.noise)[:, None]
    stick = stats.beta(1 - prior.discount, prior.concentration + prior.discount)

    def log_joint(points):
        threshold = stick.logpdf(special.ndtr(points[..., -1]).clip(1e-12, 1 - 1e-12))
        factors = special.log_ndtr(points @ slopes.T).sum(axis=-1)
        return stats.norm.logpdf(points).sum(axis=-1) + threshold + factors

    mean = optimize.minimize(lambda x: -log_joint(x), np.zeros(len(slopes.T)), tol=1e-2).x
    hazard = np.exp(stats.norm.logpdf(slopes @ mean) - special.log_ndtr(slopes @ mean))
    shape = np.linalg.inv(slopes.T * hazard * (hazard + slopes @ mean) @ slopes + np.eye(len(mean)))
    for _ in range(10):
        proposal = stats.multivariate_t(mean, shape, df=30, seed=random)
        points = proposal.rvs(4000)
        log_weights = log_joint(points) - proposal.logpdf(points)
        mean = special.softmax(log_weights / 2) @ points
    assert 1 / (special.softmax(log_weights) ** 2).sum() > 20
    return special.logsumexp(log_weights) - np.log(len(points))


def test_ep_matches_importance_sampling_on_a_photograph():
    model = segprob.LayeredModel()
    picture = read_job(model, skimage.data.coffee()[::2, ::2], Reading()).picture
    with full_precision():
        prior, affinity = build_prior(model, scene_of(model, picture, 0), learned_for(model), CPU)
    (labels,) = trees.cuts(trees.average_linkage(affinity), [4])
    assert prior.loadings.shape[0] > 700 and prior.loadings.shape[1] == 32
    for signs in (np.where(labels == front, 1, -1).astype(np.int8) for front in (0, 2)):
        layer = ep.solve(ep.Factors.of(prior), signs, ep.Messages.blank(len(signs)), ep.TOLERANCE)
        expected = importance_sampled(prior, signs, np.random.default_rng(0))
        assert layer.settled and expected < -5
        # With so many sharp factors, EP is known to fall short by a few nats.
        assert -3.5 < ep.layer_log_evidence(layer.evidence, 1, prior) - expected < 0.5


def test_ep_reports_a_failure_to_converge_and_hides_no_nan(photo, monkeypatch):
    quick = {"proposals": 0, "superpixels": 100}
    assert segprob.segment(photo, "layered", **quick).report["converged"] is True
    monkeypatch.setattr(ep, "ATTEMPTS", ((0.6, 2),))
    assert segprob.segment(photo, "layered", **quick).report["converged"] is False
    factors = ep.Factors.of(ring_prior())
    factors.offsets[2] = np.nan
    with pytest.raises(FloatingPointError):
        ep.solve(factors, np.ones(6, np.int8), ep.Messages.blank(6), ep.TOLERANCE)


def test_the_partition_prior_matches_forward_simulation():
    prior = ring_prior(4)
    drawn = prior.sample(200_000, np.random.default_rng(0), most_layers=3)
    for labels in map(np.array, ([0, 0, 0, 0], [0, 0, 1, 1], [1, 0, 0, 0], [0, 1, 1, 2])):
        assert log_prior(prior, labels) == pytest.approx(
            np.log((drawn == labels).all(axis=1).mean()), abs=0.12
        )


@pytest.mark.parametrize("correlation", [0.0, 0.5, 0.9])
def test_the_cooccurrence_curve_matches_simulation(correlation):
    drawn = LayerPrior(np.full((2, 1), correlation**0.5), *ALPHA).sample(
        100_000, np.random.default_rng(0)
    )
    simulated = np.mean(drawn[:, 0] == drawn[:, 1])
    assert np.interp(correlation, *cooccurrence_curve(*ALPHA)) == pytest.approx(
        simulated, abs=0.006
    )
    assert to_correlation(np.array([simulated]), *ALPHA)[0] == pytest.approx(correlation, abs=0.03)


def test_the_probit_terms_match_scipy_far_into_the_tail():
    x = np.linspace(-60, 8, 500)
    log_cdf, hazard = np.transpose([ep.log_cdf_and_hazard(value) for value in x])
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
    prior = LayerPrior(low_rank_loadings(torch.tensor(affinity).float(), 16).numpy(), *ALPHA)
    appearance = appearance_of(labels.ravel(), 0.3)
    tree = trees.average_linkage(np.corrcoef(appearance.counts).clip(0, 1) * affinity**0.1)
    return prior, appearance, trees.pieces(tree)


def planted():
    """A bar that lies across a disc, on a background."""
    rows, columns = np.indices((16, 16))
    return np.where(abs(rows - 7.5) < 2, 0, np.where(np.hypot(rows - 7.5, columns - 7.5) < 6, 1, 2))


def test_cached_and_warm_started_scores_equal_scoring_from_scratch():
    prior, appearance, pieces = grid_problem(planted())
    posterior = Posterior(prior, appearance, 1e-3)
    current, move = (
        posterior.score(planted().ravel()),
        moves.Moves(posterior, pieces, np.random.default_rng(0)),
    )
    for rank in range(6):
        moved = posterior.score(move.apply(move.transfers(current)[rank], current.labels), current)
        current = posterior.score(move.swap(moved), moved)
        scratch = Posterior(prior, appearance, 1e-3).score(current.labels)
        assert current.score == pytest.approx(scratch.score, abs=0.05)


def test_the_gains_of_transfers_equal_rescoring(monkeypatch):
    monkeypatch.setattr(moves, "NATS_PER_LAYER", 0)
    monkeypatch.setattr(moves, "NATS_PER_BORDER", 0)
    prior, appearance, pieces = grid_problem(planted())
    posterior = Posterior(prior, appearance)
    current, move = (
        posterior.score(planted().ravel()),
        moves.Moves(posterior, pieces, np.random.default_rng(0)),
    )
    layers = np.r_[current.segments, np.zeros((1, 256), bool)]
    for part, source, target in move.transfers(current)[::9]:
        ends = [np.flatnonzero((layers == members).all(axis=1)) for members in (source, target)]
        after = posterior.score(move.apply(moves.Transfer(part, source, target), current.labels))
        gain = np.subtract(after.terms, current.terms) @ appearance.weights
        guessed = move.guessed_gains(layers, part[None], ends[0], ends[1][None])
        assert guessed.item() == pytest.approx(gain, abs=0.01)


def test_wholeness_counts_the_pieces_past_one_a_segment():
    labels = np.array([0, 0, 1, 0, 2, 1, 0])
    prior = ring_prior(len(labels))
    assert Posterior(prior, appearance_of(labels)).score(labels).terms.wholeness == -3


def test_search_recovers_a_planted_partition_and_its_occlusion_order():
    prior, appearance, pieces = grid_problem(planted())
    posterior, random = Posterior(prior, appearance), np.random.default_rng(0)
    ranked = search(posterior, [np.zeros(256, int)], pieces, 300, random)
    found = ranked[0].labels.reshape(16, 16)
    assert segprob.evaluate(found, planted()).ari == 1
    # The bar cuts both other layers in two, so it must lie in front. Their own order is open.
    np.testing.assert_array_equal(found == 0, planted() == 0)


@pytest.mark.parametrize(
    "model", ["layered", "layered_all", "layered_dist", "layered_heur", "layered_guided"]
)
def test_shipped_models_find_coloured_cells(cells, model):
    image, labels = cells((120, 160), 4, 0)
    result = segprob.segment(image, model, proposals=40)
    assert segprob.evaluate(result, labels).ari > 0.85
    scores = [part.report["score"] for part in (result, *result.alternatives)]
    assert len(scores) > 1 and scores == sorted(scores, reverse=True)
    assert all(segprob.evaluate(other, result.labels).ari < 0.999 for other in result.alternatives)


def test_the_posters_models_differ_in_their_prior_alone(photo):
    results = [segprob.segment(photo, f"layered_{x}", proposals=0) for x in ("all", "dist", "heur")]
    for result in results:
        np.testing.assert_array_equal(result.sites, results[0].sites)
    for name in ("all", "dist", "heur"):
        assert load_file(SHIPPED / f"layered_{name}.safetensors")["weights"].count_nonzero() == 1


def test_weights_with_the_first_four_terms_still_segment(cells, tmp_path):
    state = load_file(SHIPPED / "layered.safetensors")
    state["weights"] = torch.tensor([0.0025, 0.1, 150, 119])
    save_file(state, tmp_path / "layered.safetensors")
    model = segprob.LayeredModel(weights=str(tmp_path), proposals=20)
    assert learned_for(model).weights.tolist() == [*state["weights"].tolist(), 0, 0]
    image, labels = cells((90, 120), 4, 0)
    assert segprob.evaluate(segprob.segment(image, model), labels).ari > 0.85


def test_the_users_contours_decide_where_the_image_does_not():
    image = np.random.default_rng(0).random((96, 128))
    contours = np.zeros(image.shape)
    contours[:, 40] = 1
    model = replace(segprob.LayeredModel(), n_segments=2, proposals=40)
    result = segprob.segment(image, model, contours=contours)
    assert segprob.evaluate(result, np.indices(image.shape)[1] > 40).ari > 0.9


@pytest.mark.parametrize("scatters", [True, False])
def test_the_posters_search_makes_no_stray_pieces(scatters):
    labels = np.zeros((16, 16), int)
    labels[2:6, 2:6] = labels[10:14, 10:14] = 1
    prior, appearance, pieces = grid_problem(labels)
    posterior, random = Posterior(prior, appearance), np.random.default_rng(0)
    ranked = search(posterior, [np.zeros(256, int)], pieces, 100, random, scatters=scatters)
    assert len(ranked) > 1
    assert all(appearance.wholeness(x.labels) == x.terms.wholeness for x in ranked)
    assert any(x.terms.wholeness < 0 for x in ranked) == scatters
