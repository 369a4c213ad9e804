"""A photograph as a few hundred regions, their hierarchy, and which belong together."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.distance import pdist
from torch import nn

from segprob.contours.cues import Cues
from segprob.core.picture import Picture
from segprob.features.color import Lab
from segprob.io.hints import UNMARKED
from segprob.numerics.classifier import Classifier
from segprob.numerics.groups import renumber, square
from segprob.regions.graph import GROUPS, Graph, build_graph
from segprob.regions.hierarchy import Hierarchy, Judge, mean_strength
from segprob.regions.measurements import MEASUREMENTS, measure_borders
from segprob.regions.superpixels import (
    fit_to_picture,
    flat_sites,
    watershed_sites,
)

MOST_REGIONS = 500
# The classifier is noisy on slivers, where the plain boundary strength is the better guide.
LEARNED_SHARE = 0.65
PAIR_INPUTS = len(GROUPS) + 7


class LearnedGuidance(nn.Module):
    """merge: whether people keep the border between two regions. pairs: whether they join two."""

    def __init__(self) -> None:
        super().__init__()
        self.merge = Classifier(MEASUREMENTS, (32,))
        self.pairs = Classifier(PAIR_INPUTS, (32,))

    def judge(self, graph: Graph) -> np.ndarray:
        kept = self.merge(torch.from_numpy(measure_borders(graph))).sigmoid().numpy()
        return LEARNED_SHARE * kept + (1 - LEARNED_SHARE) * mean_strength(graph)

    def same_segment(self, regions: "Regions") -> np.ndarray:
        """(S, S) probabilities that an annotator puts two regions in one segment."""
        return square(self.pairs(torch.from_numpy(regions.pair_table())).sigmoid().numpy())


@dataclass(frozen=True)
class Regions:
    """sites: (H, W) numbers of the nodes of ``graph`` and the leaves of ``hierarchy``."""

    sites: np.ndarray
    graph: Graph
    hierarchy: Hierarchy

    @classmethod
    def of(
        cls, basins: np.ndarray, graph: Graph, judge: Judge, most: int = MOST_REGIONS
    ) -> "Regions":
        """Build the hierarchy of watershed basins, and drop the detail below ``most`` regions."""
        groups, hierarchy = Hierarchy.of(graph, judge).coarsened(most)
        return cls(groups[basins], graph.merged(groups)[0], hierarchy)

    def pair_table(self) -> np.ndarray:
        """(pairs, PAIR_INPUTS), in the order of ``triu_indices``."""
        graph, ends = self.graph, np.array(np.triu_indices(len(self.graph.area), 1))
        gaps = {group: pdist(graph.mean(group)) for group in GROUPS}
        height = self.hierarchy.ultrametric()
        clutter = (graph.regions.clutter / graph.area)[ends]
        columns = [
            *gaps.values(),
            np.log(gaps["place"] + 0.01),
            height,
            np.log(height + 0.01),
            Hierarchy.of(graph, mean_strength).ultrametric(),
            clutter.min(axis=0),
            clutter.max(axis=0),
            np.log(graph.area)[ends].sum(axis=0),
        ]
        return np.stack(columns, dtype=np.float32).T


def find_basins(
    picture: Picture, cues: Cues, counts: tuple[int, ...] | None = None
) -> tuple[np.ndarray, Graph]:
    """The finest sites and their graph; there are enough for ``counts`` segments if need be."""
    basins = flat_sites(picture, counts)
    if basins is None:
        basins = watershed_sites(cues.line.numpy(), max(counts or (1,)))
    basins = fit_to_picture(basins, picture)
    return basins, build_graph(basins, picture.weight.numpy(), Lab()(picture), cues)


def find_regions(
    picture: Picture, cues: Cues, judge: Judge, most: int, counts: tuple[int, ...] | None = None
) -> Regions:
    """For a picture on the host. No region holds scribbles of two segments."""
    basins, graph = find_basins(picture, cues, counts)
    if picture.scribbles is not None:
        marks = np.full(len(graph.area), UNMARKED)
        np.maximum.at(marks, basins, picture.scribbles.numpy())
        groups = Hierarchy.of(graph, judge).coarsened(2 * most)[0]
        groups = renumber(groups * (marks.max() + 2) + marks - UNMARKED)
        basins, graph, most = groups[basins], graph.merged(groups)[0], len(groups)
    return Regions.of(basins, graph, judge, most)
