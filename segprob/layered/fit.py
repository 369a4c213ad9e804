"""From a scene to its most probable layers, and the distribution around them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster

from segprob.core.picture import Picture
from segprob.core.segmentation import Segmentation
from segprob.features.color import Lab
from segprob.io.weights import load_stage
from segprob.layered import distribution, trees
from segprob.layered.covariance import low_rank_loadings, to_correlation
from segprob.layered.depth import Ownership, drawn_order, likeliest_order
from segprob.layered.learned import Learned, learned_for
from segprob.layered.likelihood import Appearance, Terms
from segprob.layered.occlusion import Outlines
from segprob.layered.posterior import Posterior, Scored
from segprob.layered.prior import LayerPrior
from segprob.layered.scene import Scene
from segprob.layered.search import distinct, search
from segprob.layered.settings import LayeredSettings
from segprob.numerics.groups import ranks, square
from segprob.numerics.partitions import DRAWS, led_by, memberships
from segprob.regions.graph import build_graph
from segprob.runtime import CPU

START_COUNTS = (1, 2, 3, 5, 8, 12, 18)
MODES = 8
# The deviation of a border's place, as a share of the image's side.
WANDER = 0.0035
# Joining two sites gains kinship when their guidance is above this, chosen on BSDS train.
NEUTRAL_GUIDANCE = 0.45


def build_prior(
    model: LayeredSettings, scene: Scene, learned: Learned, device: torch.device
) -> tuple[LayerPrior, np.ndarray]:
    """The image's prior over partitions, and the (S, S) pair probabilities it was fitted to."""
    discount, concentration = learned.pitman_yor.tolist()
    if learned.pairs is None:
        probability = correlation = scene.heuristic_correlation()
    else:
        table = torch.from_numpy(scene.pair_table(model.affinity))
        probability = learned.pairs(table).sigmoid().numpy()
        correlation = to_correlation(probability, discount, concentration)
    loadings = low_rank_loadings(torch.from_numpy(square(correlation)).to(device), model.rank)
    return LayerPrior(loadings.cpu().numpy(), discount, concentration), square(probability)


def build_appearance(scene: Scene, learned: Learned) -> Appearance:
    graph = scene.graph
    kinship = np.zeros((len(graph.area),) * 2, np.float32)
    if scene.guidance is not None:
        kinship += (scene.guidance - np.float32(NEUTRAL_GUIDANCE)) * np.outer(
            graph.area, graph.area
        )
        np.fill_diagonal(kinship, 0)
    strength = graph.borders.near if scene.parting is None else scene.parting * graph.borders.length
    return Appearance(
        scene.counts,
        learned.pseudocounts.double().numpy(),
        mass=graph.area * np.float64(len(graph.area)),
        vectors=scene.vectors,
        pairs=graph.pairs,
        strength=strength.astype(float),
        length=graph.borders.length.astype(float),
        kinship=kinship,
        weights=Terms(*learned.weights.double().numpy()),
    )


def explore(
    model: LayeredSettings, scene: Scene, posterior: Posterior, affinity: np.ndarray, seed: int
) -> list[Scored]:
    """All partitions considered, best first.

    The starts are cuts of the prior's tree and of one on colour. The poster's score has nothing
    against stray patches of like colour, so its moves make none. They also take their pieces from
    the prior's tree alone, unless that prior has not seen the image.
    """
    if len(affinity) == 1:
        return [posterior.score(np.zeros(1, int))]
    if model.linkage is not None:
        tree = trees.average_linkage(scene.best_pairs(affinity))
        return [posterior.score(trees.largest_first(fcluster(tree, model.linkage, "distance")))]
    forest = [trees.average_linkage(affinity), trees.appearance_linkage(scene.graph)]
    starts = [cut for tree in forest for cut in trees.cuts(tree, model.n_segments or START_COUNTS)]
    if not model.cued and model.affinity != "distance":
        forest = forest[:1]
    masks = _pieces(scene, forest) if model.proposals else np.empty((0, len(affinity)), bool)
    random = np.random.default_rng(seed)
    return search(
        posterior,
        starts,
        masks,
        model.proposals,
        random,
        model.chains,
        model.n_segments,
        model.cued,
    )


def _pieces(scene: Scene, forest: Sequence[np.ndarray]) -> np.ndarray:
    """(n, S) masks, from these trees and from those that guidance gives."""
    pieces = [trees.pieces(tree) for tree in forest]
    if scene.guidance is not None and scene.tree is not None:
        pieces.append(trees.pieces(trees.average_linkage(scene.guidance)))
        pieces.append(trees.pieces(scene.tree)[:, scene.regions])
    masks = np.concatenate(pieces)
    return masks[masks.any(axis=1)]


def fit_scene(model: LayeredSettings, picture: Picture, scene: Scene, seed: int) -> Segmentation:
    learned, random = learned_for(model), np.random.default_rng(seed)
    prior, affinity = build_prior(model, scene, learned, picture.pixels.device)
    posterior = Posterior(prior, build_appearance(scene, learned))
    ranked = explore(model, scene, posterior, affinity, seed)
    modes = distinct(ranked, posterior.appearance.mass, MODES)
    table = distribution.agreement_table(scene, posterior, affinity, modes)
    draws = distribution.draw_partitions(scene, learned.agreement, table, random)
    answers = [mode.labels for mode in modes]
    if model.cued:
        answers, draws = by_ownership(
            model, Outlines.of(scene.sites, scene.graph), answers, draws, random
        )
    else:
        draws = distribution.ordered_like(draws, answers, scene.graph.area, random)
    wander = np.full(picture.size, WANDER * np.sqrt(np.prod(picture.size)), np.float16)
    best, *others = (
        Segmentation(
            picture.size,
            led_by(memberships(draws, answer, scene.graph.area), answer),
            scene.sites,
            parameters={"depth_order": np.arange(len(mode.layers))},
            report={
                "scale": rank,
                "score": mode.score,
                "log_prior": mode.log_prior,
                "converged": mode.settled,
            },
            site_draws=draws,
            site_wander=None if picture.flat else wander,
        )
        for rank, (mode, answer) in enumerate(zip(modes, answers, strict=True), start=1)
    )
    report = {**best.report, "iterations": len(ranked)}
    return replace(best, report=report, alternatives=tuple(others))


def fit_shapes(
    model: LayeredSettings, picture: Picture, shapes: np.ndarray, seed: int
) -> Segmentation:
    """Flat artwork's (H, W) shapes are certain, so only their order in depth is inferred."""
    graph = build_graph(shapes, picture.weight.cpu().numpy(), Lab()(picture), None)
    answer = ranks(-graph.area)
    draws = np.tile(answer.astype(np.uint8), (DRAWS, 1))
    if model.cued:
        outlines, random = Outlines.of(shapes, graph), np.random.default_rng(seed)
        (answer,), draws = by_ownership(model, outlines, [answer], draws, random)
    return Segmentation(
        picture.size,
        np.eye(len(answer), dtype=np.float16)[:, answer],
        shapes,
        parameters={"depth_order": np.arange(len(answer))},
        report={"scale": 1},
        site_draws=draws,
    )


def by_ownership(
    model: LayeredSettings,
    outlines: Outlines,
    answers: Sequence[np.ndarray],
    draws: np.ndarray,
    random: np.random.Generator,
) -> tuple[list[np.ndarray], np.ndarray]:
    """The (S,) answers in their likeliest order of depth, and (N, S) draws each in a drawn one."""
    ownership = load_stage(Ownership, "depth", model.weights, CPU)
    best = zip(ownership.log_odds(outlines, answers), answers, strict=True)
    drawn = zip(ownership.log_odds(outlines, list(draws)), draws, strict=True)
    return (
        [likeliest_order(log_odds)[labels] for log_odds, labels in best],
        np.array([drawn_order(log_odds, random)[labels] for log_odds, labels in drawn], np.uint8),
    )
