"""A picture as the layered model sees it: sites, their histograms, and measurements of pairs."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.spatial.distance import pdist

from segprob.features.color import Lab
from segprob.features.cues import Cues
from segprob.features.graph import COLUMNS, Graph, build_graph
from segprob.features.hierarchy import Hierarchy, mean_strength
from segprob.features.sites import compact_sites, fit_to_picture, flat_sites
from segprob.features.words import word_counts
from segprob.types import Picture

# Counts are scaled to a BSDS image's, so one tempering serves every image size.
REFERENCE_PIXELS = 321 * 481
HEURISTIC_RANGE = 0.2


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


def describe(
    picture: Picture,
    cues: Cues | None,
    superpixels: int,
    seed: int,
    counts: tuple[int, ...] | None = None,
) -> Scene:
    """The user's own contours, if the picture has them, take the place of the network's."""
    lab, weight = Lab()(picture), picture.weight
    if cues is not None and picture.contours is not None:
        lines = torch.nn.functional.max_pool2d(picture.contours[None], 3, 1, 1)
        smooth = torch.nn.functional.avg_pool2d(lines, 3, 1, 1, count_include_pad=False)
        cues = replace(cues, boundary=torch.cat([smooth, lines]))
    sites = flat_sites(picture, counts)
    if sites is None:
        strength = None if cues is None else cues.boundary[0].cpu().numpy()
        count = superpixels / max(float(weight.mean()), 0.02)
        sites = compact_sites(lab.cpu().numpy(), strength, round(count))
    sites = fit_to_picture(sites, picture)
    graph = build_graph(sites, weight.cpu().numpy(), lab, cues)
    generator = torch.Generator().manual_seed(seed)
    counted = word_counts(lab, torch.from_numpy(sites).to(lab.device), weight, generator)
    words = (counted * 2 * REFERENCE_PIXELS / counted.sum().clamp_min(1)).double().cpu().numpy()
    means = graph.means
    embedding = means[:, COLUMNS["embedding"]]
    diagonal = np.hypot(*picture.size) / np.sqrt(weight.numel())
    distance = (pdist(means[:, COLUMNS["place"]]) / diagonal).astype(np.float32)
    scene = Scene(sites, graph, words, embedding - graph.area @ embedding, distance)
    if cues is None:
        return scene
    contour = Hierarchy.of(graph, mean_strength).ultrametric().clip(0, 1).astype(np.float32)
    return replace(scene, contour=contour, embedding=pdist(embedding).astype(np.float32))
