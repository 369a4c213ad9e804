"""The papers' baselines, as calls into libraries. docs/benchmarking.md says how they differ."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from segprob.errors import MAX_SEGMENTS
from segprob.features.color import Lab
from segprob.features.graph import Graph, build_graph
from segprob.features.sites import compact_sites, fit_to_picture, flat_sites
from segprob.segmentation import Segmentation
from segprob.types import Picture

SUPERPIXELS = 600
# The model's own setting comes first; the rest are the alternatives.
OCTAVES = np.array([0, -2, -1, 1, 2])
PLACE_WEIGHT = 0.3


def _at_scales(
    picture: Picture, scales: Sequence | np.ndarray, segment: Callable[[Any], np.ndarray]
) -> Segmentation:
    answer, *others = (
        Segmentation.from_labels(fit_to_picture(segment(scale), picture), scale=float(scale))
        for scale in scales
    )
    return replace(answer, alternatives=tuple(others))


def felzenszwalb(picture: Picture, scale: float) -> Segmentation:
    from skimage import segmentation

    image = picture.photograph().permute(1, 2, 0).cpu().numpy()
    smallest, blur = max(1, image.size // 1500), 0.0 if picture.flat else 0.8
    return _at_scales(
        picture, scale * 2.0**OCTAVES, lambda k: segmentation.felzenszwalb(image, k, blur, smallest)
    )


def _superpixels(picture: Picture) -> tuple[np.ndarray, Graph]:
    lab, sites = Lab()(picture), flat_sites(picture, (MAX_SEGMENTS,))
    sites = compact_sites(lab.cpu().numpy(), None, SUPERPIXELS) if sites is None else sites
    sites = fit_to_picture(sites, picture)
    return sites, build_graph(sites, picture.weight.cpu().numpy(), lab, None)


def normalized_cut(picture: Picture, counts: Sequence[int], seed: int) -> Segmentation:
    from sklearn.cluster import spectral_clustering

    sites, graph = _superpixels(picture)
    gap = np.linalg.norm(np.diff(graph.means[graph.pairs, 2:5], axis=1)[:, 0], axis=1)
    affinity = np.zeros((len(graph.area),) * 2)
    affinity[tuple(graph.pairs.T)] = graph.border[:, 0] * (np.exp(-gap / 0.04) + 1e-4)

    def cut(count: int) -> np.ndarray:
        if count == 1 or count >= len(affinity):
            return sites * (count > 1)
        options = {"n_clusters": count, "assign_labels": "discretize", "random_state": seed}
        with warnings.catch_warnings(action="ignore"):
            return spectral_clustering(affinity + affinity.T, **options)[sites]

    return _at_scales(picture, counts, cut)


def mean_shift(picture: Picture, bandwidth: float) -> Segmentation:
    from sklearn.cluster import MeanShift

    sites, graph = _superpixels(picture)
    points = graph.means[:, :5] * [PLACE_WEIGHT, PLACE_WEIGHT, 0.6, 1, 1]
    seeds = points[:: 1 + len(points) // 80]
    return _at_scales(
        picture,
        bandwidth * 1.25**OCTAVES,
        lambda width: MeanShift(bandwidth=width, seeds=seeds).fit_predict(points)[sites],
    )
