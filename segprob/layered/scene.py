"""A picture as the layered model sees it: sites, their histograms, and measurements of pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.spatial.distance import pdist, squareform
from scipy.special import logit

from segprob.contours.cues import Cues
from segprob.core.picture import Picture
from segprob.features.color import Lab
from segprob.features.words import word_counts
from segprob.guided.posterior import RegionPosterior
from segprob.guided.regions import MOST_REGIONS, Regions, find_regions
from segprob.guided.stages import Stages
from segprob.layered.settings import LayeredSettings
from segprob.numerics.groups import overlaps, square
from segprob.regions.graph import Graph, build_graph
from segprob.regions.hierarchy import Hierarchy, mean_strength
from segprob.regions.superpixels import compact_sites, fit_to_picture, flat_sites
from segprob.runtime import CPU

# Counts are scaled to a BSDS image's, so one tempering serves every image size.
REFERENCE_PIXELS = 321 * 481
HEURISTIC_RANGE = 0.2
# A small mask's superpixels grow denser, until it covers this little of its bounding box.
LEAST_FILLED_SHARE = 0.02
GUIDANCE_RANGE = 1e-3, 0.995
# Without a backbone, guidance judges pairs of so many regions, into which the sites are merged.
PLAIN_REGIONS = 300


@dataclass(frozen=True)
class Scene:
    """sites: (H, W). counts: (S, 2·WORDS). vectors: (S, V), for the likelihood.

    distance, contour, embedding: for each pair of sites, in the order of ``triu_indices``: their
    distance over the image's diagonal; the contour strength that parts them; and their distance
    in the embedding.
    guidance: (S, S), the chance that two sites are joined, by the guided model's classifiers.
    regions: (S,) the region in which those saw each site. tree: the regions' linkage matrix.
    parting: (E,), the chance that a person draws each border of the graph, from that tree.
    """

    sites: np.ndarray
    graph: Graph
    counts: np.ndarray
    vectors: np.ndarray
    distance: np.ndarray
    contour: np.ndarray | None = None
    embedding: np.ndarray | None = None
    guidance: np.ndarray | None = None
    regions: np.ndarray | None = None
    tree: np.ndarray | None = None
    parting: np.ndarray | None = None

    def pair_table(self, affinity: str, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """(pairs, 3, 11 or 13): the inputs of that prior's pair classifier."""
        distance = self.distance[rows]
        near = np.log(distance + 0.01)
        columns = [distance, near, near**2]
        if affinity != "distance":
            assert self.contour is not None and self.embedding is not None
            contour, gap = self.contour[rows], self.embedding[rows]
            root = np.sqrt(contour)
            columns += [contour, root, contour**2, contour * near, root * near]
            columns += [gap, np.sqrt(gap), gap * near]
        if affinity == "guided":
            log_odds = logit(squareform(self.guidance, checks=False)[rows])
            columns += [log_odds, log_odds * near]
        return np.stack(columns, dtype=np.float32).T

    def best_pairs(self, affinity: np.ndarray) -> np.ndarray:
        """(S, S): the guidance or, without any, the prior's pair probabilities."""
        return affinity if self.guidance is None else self.guidance

    def heuristic_correlation(self) -> np.ndarray:
        """PYheur: a squared exponential in distance, weakened across contours."""
        assert self.contour is not None
        return np.exp(-((self.distance / HEURISTIC_RANGE) ** 2) / 2) * np.sqrt(1 - self.contour)


def cues_for(model: LayeredSettings, pictures: Sequence[Picture]) -> Sequence[Cues | None]:
    if model.affinity == "distance" or not pictures:
        return [None] * len(pictures)
    return Stages.of(model).cues(pictures)


def scene_of(model: LayeredSettings, picture: Picture, seed: int) -> Scene:
    (cues,) = cues_for(model, [picture])
    return scene_from(model, picture, cues, seed)


def scene_from(model: LayeredSettings, picture: Picture, cues: Cues | None, seed: int) -> Scene:
    scene = describe(model, on_host := picture.to(CPU), cues, seed, picture.pixels.device)
    if not model.cued:
        return scene
    return with_guidance(model, scene, on_host, cues, Stages.of(model), seed)


def with_guidance(
    model: LayeredSettings,
    scene: Scene,
    picture: Picture,
    cues: Cues | None,
    stages: Stages,
    seed: int,
) -> Scene:
    """Each site takes the pair probabilities of the region that holds most of it.

    With a backbone, the borders' chances are those from which ``guided`` cuts its answer.
    Sites that the user's own contours part are no likelier joined than those allow, and those
    contours give the borders' chances.
    """
    learned = stages.guidance()
    if model.affinity == "guided":
        assert cues is not None
        regions = find_regions(picture, cues, learned.judge, MOST_REGIONS, model.n_segments)
        same = learned.same_segment(regions)
        hierarchy = RegionPosterior(regions, same, stages.seating(), seed).by_worth
    else:
        regions = Regions.of(scene.sites, scene.graph, learned.judge, PLAIN_REGIONS)
        same, hierarchy = learned.same_segment(regions), regions.hierarchy
    region = overlaps(scene.sites, regions.sites).argmax(axis=1)
    same = same[region][:, region]
    parting = hierarchy.heights_between(region[scene.graph.pairs])
    if picture.contours is not None and scene.contour is not None:
        same = np.minimum(same, square(1 - scene.contour))
        parting = scene.graph.borders.near / scene.graph.borders.length
    tree = hierarchy.linkage if len(regions.graph.area) > 1 else None
    guidance = same.clip(*GUIDANCE_RANGE)
    return replace(scene, guidance=guidance, regions=region, tree=tree, parting=parting)


def describe(
    model: LayeredSettings, picture: Picture, cues: Cues | None, seed: int, device: torch.device
) -> Scene:
    """For a picture on the host. Its own contours, if it has them, replace the network's.

    The poster's models have SLIC's superpixels, and the others' follow the contours.
    """
    lab, weight = Lab()(picture), picture.weight
    if cues is not None and picture.contours is not None:
        near = torch.nn.functional.max_pool2d(picture.contours[None], 3, 1, 1)
        line = torch.nn.functional.avg_pool2d(near, 3, 1, 1, count_include_pad=False)
        cues = replace(cues, line=line[0], near=near[0])
    sites = flat_sites(picture, model.n_segments)
    if sites is None:
        strength = cues.line.numpy() if cues is not None and model.cued else None
        count = model.superpixels / max(float(weight.mean()), LEAST_FILLED_SHARE)
        sites = compact_sites(lab.numpy(), strength, round(count))
    sites = fit_to_picture(sites, picture)
    graph = build_graph(sites, weight.numpy(), lab, cues)
    generator = torch.Generator().manual_seed(seed)
    counted = word_counts(lab, torch.from_numpy(sites), weight, generator, device)
    words = (counted * 2 * REFERENCE_PIXELS / counted.sum().clamp_min(1)).double().numpy()
    embedding = graph.mean("embedding")
    diagonal = np.hypot(*picture.size) / np.sqrt(weight.numel())
    distance = (pdist(graph.mean("place")) / diagonal).astype(np.float32)
    scene = Scene(sites, graph, words, embedding - graph.area @ embedding, distance)
    if cues is None:
        return scene
    contour = Hierarchy.of(graph, mean_strength).ultrametric().clip(0, 1).astype(np.float32)
    return replace(scene, contour=contour, embedding=pdist(embedding).astype(np.float32))
