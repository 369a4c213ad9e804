"""From a picture to its most probable layers, and the uncertainty around them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster
from scipy.spatial.distance import squareform
from scipy.special import logit, softmax

from segprob.checkpoints import load_module, weights_path
from segprob.features.cues import Cues, extract_cues
from segprob.features.network import BoundaryNetwork
from segprob.features.sites import flat_segments, square, sum_rows
from segprob.layered import trees
from segprob.layered.covariance import low_rank_loadings, to_correlation
from segprob.layered.learned import KINDS, Learned
from segprob.layered.likelihood import Appearance
from segprob.layered.posterior import Posterior, Scored
from segprob.layered.prior import LayerPrior
from segprob.layered.scene import Scene, describe
from segprob.layered.search import distinct, search
from segprob.models.layered import LayeredModel
from segprob.runtime import CPU
from segprob.segmentation import Segmentation
from segprob.types import Picture

START_COUNTS = (1, 2, 3, 5, 8, 12, 18)
MODES = 8
# Neighbouring sites are not independent evidence, so raw conditionals are far too sure.
RATING_TEMPERATURE = 3.0


def plain_cues(picture: Picture, weights: str | None) -> Cues:
    """What the network without a backbone sees."""
    network = load_module(BoundaryNetwork, weights_path("boundary", weights), picture.pixels.device)
    return extract_cues([picture.photograph()], network)[0]


def scene_of(model: LayeredModel, picture: Picture, seed: int) -> Scene:
    cues = None if model.affinity == "distance" else plain_cues(picture, model.weights)
    return describe(picture, cues, model.superpixels, seed, model.n_segments)


def learned_for(model: LayeredModel) -> Learned:
    kind = KINDS[model.affinity]
    return load_module(kind, weights_path(kind.file, model.weights), CPU)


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
        borders=graph.border[:, [2, 0]] * np.array([1.0, -1.0]),
        weights=learned.weights.double().numpy(),
    )
    return Posterior(LayerPrior(loadings, discount, concentration), appearance), square(probability)


def explore(
    model: LayeredModel, scene: Scene, posterior: Posterior, affinity: np.ndarray, seed: int
) -> list[Scored]:
    """All partitions considered, best first."""
    if len(affinity) == 1:
        return posterior.score([np.zeros(1, int)])
    forest = [trees.average_linkage(affinity)]
    if model.linkage is not None:
        return posterior.score(
            [trees.largest_first(fcluster(forest[0], model.linkage, "distance"))]
        )
    forest.append(trees.appearance_linkage(scene.graph))
    starts = [cut for tree in forest for cut in trees.cuts(tree, model.n_segments or START_COUNTS)]
    pieces = np.concatenate([trees.pieces(tree) for tree in forest])
    random = np.random.default_rng(seed)
    return search(
        posterior, starts, pieces, affinity, model.proposals, random, model.chains, model.n_segments
    )


def memberships(posterior: Posterior, partition: Scored, affinity: np.ndarray) -> np.ndarray:
    """(K, S): how sure each site's layer is. Its own layer stays the most probable.

    Half is the site's conditional given all the others, which sees doubt about a border. Half
    is the vote of the sites that the prior ties it to, which sees doubt about a whole layer.
    """
    own = np.eye(len(partition.layers), dtype=bool)[partition.labels]
    conditional = softmax(posterior.ratings(partition) / RATING_TEMPERATURE, axis=1)
    votes = sum_rows(affinity**3, partition.labels, own.shape[1]).T / np.sqrt(own.sum(axis=0))
    probs = conditional + votes / votes.sum(axis=1, keepdims=True)
    probs = np.where(own, 1.01 * probs.max(axis=1, keepdims=True), probs)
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


def fit_scene(model: LayeredModel, picture: Picture, scene: Scene, seed: int) -> Segmentation:
    if (shapes := flat_segments(picture, model.n_segments)) is not None:
        return Segmentation.from_labels(shapes, scale=1)
    learned = learned_for(model)
    posterior, affinity = build_posterior(scene, learned, model.rank, picture.pixels.device)
    ranked = explore(model, scene, posterior, affinity, seed)
    modes = distinct(ranked, posterior.appearance.mass, MODES)
    results = [
        Segmentation(
            picture.size,
            memberships(posterior, mode, affinity),
            scene.sites,
            parameters={"depth_order": np.arange(len(mode.layers))},
            report={"scale": rank, "score": mode.score, "log_prior": mode.log_prior},
        )
        for rank, mode in enumerate(modes, start=1)
    ]
    table = agreement_table(scene, affinity, results[0].site_probs, modes)
    pairs = square(learned.agreement(torch.from_numpy(table)).sigmoid().numpy()).astype(np.float16)
    results = [replace(r, site_pairs=pairs) for r in results]
    report = {**results[0].report, "iterations": len(ranked), "converged": None}
    return replace(results[0], report=report, alternatives=tuple(results[1:]))
