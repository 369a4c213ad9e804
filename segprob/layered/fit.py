"""From a picture to its most probable layers, and the uncertainty around them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster
from scipy.spatial.distance import squareform
from scipy.special import logit, softmax

from segprob.core.picture import Picture
from segprob.core.segmentation import Segmentation
from segprob.layered import trees
from segprob.layered.covariance import low_rank_loadings, to_correlation
from segprob.layered.learned import Learned, learned_for
from segprob.layered.likelihood import Appearance, Terms
from segprob.layered.posterior import Posterior, Scored
from segprob.layered.prior import LayerPrior
from segprob.layered.scene import Scene
from segprob.layered.search import distinct, search
from segprob.layered.settings import LayeredSettings
from segprob.numerics.groups import square, sum_rows
from segprob.numerics.partitions import herded_towards, pivot_partitions

START_COUNTS = (1, 2, 3, 5, 8, 12, 18)
MODES = 8
CANDIDATES = 384
# The deviation of a border's place, as a share of the image's side.
WANDER = 0.0035
# Neighbouring sites are not independent evidence, so raw conditionals are far too sure.
RATING_TEMPERATURE = 3.0
# Sites vote with this power of their affinity, and a site's own layer leads by at least this ratio.
VOTE_SHARPNESS, OWN_LEAD = 3, 1.01


def build_posterior(
    scene: Scene, learned: Learned, rank: int, device: torch.device
) -> tuple[Posterior, np.ndarray]:
    """The image's posterior over partitions, and its (S, S) prior pair probabilities."""
    discount, concentration = learned.pitman_yor.tolist()
    if learned.pairs is None:
        probability = correlation = scene.heuristic_correlation()
    else:
        probability = learned.pairs(torch.from_numpy(scene.pair_table())).sigmoid().numpy()
        correlation = to_correlation(probability, discount, concentration)
    loadings = low_rank_loadings(torch.from_numpy(square(correlation)).to(device), rank)
    graph = scene.graph
    appearance = Appearance(
        scene.counts,
        learned.pseudocounts.double().numpy(),
        mass=graph.area * np.float64(len(graph.area)),
        vectors=scene.vectors,
        pairs=graph.pairs,
        strength=graph.borders.near.astype(float),
        length=graph.borders.length.astype(float),
        weights=Terms(*learned.weights.double().numpy()),
    )
    return Posterior(LayerPrior(loadings, discount, concentration), appearance), square(probability)


def explore(
    model: LayeredSettings, scene: Scene, posterior: Posterior, affinity: np.ndarray, seed: int
) -> list[Scored]:
    """All partitions considered, best first."""
    if len(affinity) == 1:
        return posterior.score([np.zeros(1, int)])
    by_affinity = trees.average_linkage(affinity)
    if model.linkage is not None:
        labels = fcluster(by_affinity, model.linkage, "distance")
        return posterior.score([trees.largest_first(labels)])
    forest = by_affinity, trees.appearance_linkage(scene.graph)
    starts = [cut for tree in forest for cut in trees.cuts(tree, model.n_segments or START_COUNTS)]
    pieces = np.concatenate([trees.pieces(tree) for tree in forest])
    random = np.random.default_rng(seed)
    return search(
        posterior, starts, pieces, affinity, model.proposals, random, model.chains, model.n_segments
    )


def memberships(posterior: Posterior, partition: Scored, ties: np.ndarray) -> np.ndarray:
    """(K, S): how sure each site's layer is. Its own layer stays the most probable.

    Half is the site's conditional given all the others, which sees doubt about a border. Half
    is the vote of the sites that the prior ties it to, which sees doubt about a whole layer.
    ties: (S, S), the weight of each site's vote at each other.
    """
    own = np.eye(len(partition.layers), dtype=bool)[partition.labels]
    conditional = softmax(posterior.ratings(partition) / RATING_TEMPERATURE, axis=1)
    votes = sum_rows(ties, partition.labels, own.shape[1]).T / np.sqrt(own.sum(axis=0))
    probs = conditional + votes / votes.sum(axis=1, keepdims=True)
    probs = np.where(own, OWN_LEAD * probs.max(axis=1, keepdims=True), probs)
    return (probs / probs.sum(axis=1, keepdims=True)).T.astype(np.float32)


def agreement_table(
    scene: Scene, affinity: np.ndarray, probs: np.ndarray, modes: Sequence[Scored]
) -> np.ndarray:
    """(pairs, AGREEMENT_INPUTS): what the search and the prior say of each pair of sites."""
    members = np.concatenate([np.eye(len(m.layers), dtype="f4")[m.labels] for m in modes], axis=1)
    soft, hard = torch.from_numpy(probs), torch.from_numpy(members)
    matrices = (soft.T @ soft).numpy(), (hard @ hard.T / len(modes)).numpy(), affinity
    together, votes, prior = (squareform(matrix, checks=False) for matrix in matrices)
    near = np.log(scene.distance + 0.01)
    columns = [together, votes, logit(prior.clip(1e-3, 1 - 1e-3)), near, together * near]
    return np.stack(columns, dtype=np.float32).T


def _wander(picture: Picture) -> np.ndarray:
    return np.full(picture.size, WANDER * np.sqrt(np.prod(picture.size)), np.float16)


def fit_scene(model: LayeredSettings, picture: Picture, scene: Scene, seed: int) -> Segmentation:
    learned = learned_for(model)
    posterior, affinity = build_posterior(scene, learned, model.rank, picture.pixels.device)
    ranked = explore(model, scene, posterior, affinity, seed)
    modes = distinct(ranked, posterior.appearance.mass, MODES)
    ties = affinity**VOTE_SHARPNESS
    results = [
        Segmentation(
            picture.size,
            memberships(posterior, mode, ties),
            scene.sites,
            parameters={"depth_order": np.arange(len(mode.layers))},
            report={"scale": rank, "score": mode.score, "log_prior": mode.log_prior},
        )
        for rank, mode in enumerate(modes, start=1)
    ]
    table = agreement_table(scene, affinity, results[0].site_probs, modes)
    pairs = square(learned.agreement(torch.from_numpy(table)).sigmoid().numpy())
    random = np.random.default_rng(seed)
    candidates = pivot_partitions(pairs, scene.graph.area, CANDIDATES, random)
    draws = herded_towards(candidates, pairs, scene.sites, random)
    wander = None if picture.flat else _wander(picture)
    results = [replace(result, site_draws=draws, site_wander=wander) for result in results]
    report = {**results[0].report, "iterations": len(ranked), "converged": None}
    return replace(results[0], report=report, alternatives=tuple(results[1:]))
