"""A picture as the layered model sees it: sites, their histograms, and measurements of pairs."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.spatial.distance import pdist, squareform
from scipy.special import logit

from segprob.contours.backbone import Folders
from segprob.contours.cues import Cues, cues_of
from segprob.contours.network import BoundaryNetwork
from segprob.core.picture import Picture
from segprob.features.color import Lab
from segprob.features.words import word_counts
from segprob.guided.regions import MOST_REGIONS, LearnedGuidance, find_regions
from segprob.guided.stages import Stages
from segprob.layered.settings import LayeredSettings
from segprob.numerics.groups import overlaps
from segprob.regions.graph import Graph, build_graph
from segprob.regions.hierarchy import Hierarchy, mean_strength
from segprob.regions.superpixels import compact_sites, fit_to_picture, flat_sites

# Counts are scaled to a BSDS image's, so one tempering serves every image size.
REFERENCE_PIXELS = 321 * 481
HEURISTIC_RANGE = 0.2
# A small mask's superpixels grow denser, until it covers this little of its bounding box.
LEAST_FILLED_SHARE = 0.02
GUIDANCE_RANGE = 1e-3, 0.995


@dataclass(frozen=True)
class Scene:
    """sites: (H, W). counts: (S, 2·WORDS). vectors: (S, V), for the likelihood.

    distance, contour, embedding, guidance: for each pair of sites, in the order of
    ``triu_indices``: their distance over the image's diagonal; the contour strength that parts
    them; their distance in the embedding; and another model's log-odds that they are joined.
    """

    sites: np.ndarray
    graph: Graph
    counts: np.ndarray
    vectors: np.ndarray
    distance: np.ndarray
    contour: np.ndarray | None = None
    embedding: np.ndarray | None = None
    guidance: np.ndarray | None = None

    def pair_table(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """(pairs, 3, 11 or 13): the pair classifier's inputs."""
        distance = self.distance[rows]
        near = np.log(distance + 0.01)
        columns = [distance, near, near**2]
        if self.contour is not None and self.embedding is not None:
            contour, gap = self.contour[rows], self.embedding[rows]
            root = np.sqrt(contour)
            columns += [contour, root, contour**2, contour * near, root * near]
            columns += [gap, np.sqrt(gap), gap * near]
        if self.guidance is not None:
            columns += [self.guidance[rows], self.guidance[rows] * near]
        return np.stack(columns, dtype=np.float32).T

    def heuristic_correlation(self) -> np.ndarray:
        """PYheur: a squared exponential in distance, weakened across contours."""
        assert self.contour is not None
        return np.exp(-((self.distance / HEURISTIC_RANGE) ** 2) / 2) * np.sqrt(1 - self.contour)


def scene_of(model: LayeredSettings, picture: Picture, seed: int) -> Scene:
    if model.affinity == "guided":
        stages = Stages.of(model)
        return guided_scene(model, picture, stages.cues([picture])[0], stages.guidance(), seed)
    if model.affinity == "distance":
        return _describe(model, picture, None, seed)
    (cues,) = cues_of([picture], BoundaryNetwork, model.weights, Folders())
    return _describe(model, picture, cues, seed)


def guided_scene(
    model: LayeredSettings, picture: Picture, cues: Cues, learned: LearnedGuidance, seed: int
) -> Scene:
    """Each superpixel takes the pair probabilities of the guided region that holds most of it."""
    scene = _describe(model, picture, cues, seed)
    regions = find_regions(picture, cues, learned.judge, MOST_REGIONS, model.n_segments)
    region = overlaps(scene.sites, regions.sites).argmax(axis=1)
    same = squareform(learned.same_segment(regions)[region][:, region], checks=False)
    return replace(scene, guidance=logit(same.clip(*GUIDANCE_RANGE)))


def _describe(model: LayeredSettings, picture: Picture, cues: Cues | None, seed: int) -> Scene:
    """The user's own contours, if the picture has them, take the place of the network's."""
    lab, weight = Lab()(picture), picture.weight
    if cues is not None and picture.contours is not None:
        near = torch.nn.functional.max_pool2d(picture.contours[None], 3, 1, 1)
        line = torch.nn.functional.avg_pool2d(near, 3, 1, 1, count_include_pad=False)
        cues = replace(cues, line=line[0], near=near[0])
    sites = flat_sites(picture, model.n_segments)
    if sites is None:
        strength = None if cues is None else cues.line.cpu().numpy()
        count = model.superpixels / max(float(weight.mean()), LEAST_FILLED_SHARE)
        sites = compact_sites(lab.cpu().numpy(), strength, round(count))
    sites = fit_to_picture(sites, picture)
    graph = build_graph(sites, weight.cpu().numpy(), lab, cues)
    generator = torch.Generator().manual_seed(seed)
    counted = word_counts(lab, torch.from_numpy(sites).to(lab.device), weight, generator)
    words = (counted * 2 * REFERENCE_PIXELS / counted.sum().clamp_min(1)).double().cpu().numpy()
    embedding = graph.mean("embedding")
    diagonal = np.hypot(*picture.size) / np.sqrt(weight.numel())
    distance = (pdist(graph.mean("place")) / diagonal).astype(np.float32)
    scene = Scene(sites, graph, words, embedding - graph.area @ embedding, distance)
    if cues is None:
        return scene
    contour = Hierarchy.of(graph, mean_strength).ultrametric().clip(0, 1).astype(np.float32)
    return replace(scene, contour=contour, embedding=pdist(embedding).astype(np.float32))
