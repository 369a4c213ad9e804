"""The papers' baselines, as calls into libraries. docs/benchmarking.md says how they differ."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from skimage.segmentation import felzenszwalb

from segprob.baselines.settings import (
    FelzenszwalbSettings,
    MeanShiftSettings,
    NormalizedCutSettings,
    ReferenceSettings,
)
from segprob.core.model import Model
from segprob.core.picture import Picture
from segprob.core.segmentation import Segmentation
from segprob.errors import MAX_SEGMENTS, InputError
from segprob.features.color import Lab
from segprob.regions.graph import Graph, build_graph
from segprob.regions.superpixels import compact_sites, fit_to_picture, flat_sites
from segprob.schema import settings

SUPERPIXELS = 600
# Of each list of scales, the first is the model's answer and the rest are its alternatives.
OCTAVES = np.array([0, -2, -1, 1, 2])
CUT_COUNTS = 8, 2, 4, 6, 12, 18
# Felzenszwalb's blur in pixels, and its smallest segment as one part in so many of the image.
BLUR, SMALLEST_PART = 0.8, 500
# The normalised cut's affinity falls by e over this distance in Lab over 100.
COLOUR_RANGE, LEAST_AFFINITY = 0.04, 1e-4
MEAN_SHIFT_WEIGHTS = {"place": 0.3, "lightness": 0.6, "chroma": 1.0}
MEAN_SHIFT_SEEDS = 80


@settings
class Felzenszwalb(FelzenszwalbSettings, Model):
    """scikit-image's graph-based segmentation."""

    def __call__(self, picture: Picture, seed: int) -> Segmentation:
        image = picture.photograph().permute(1, 2, 0).cpu().numpy()
        smallest = max(1, picture.size[0] * picture.size[1] // SMALLEST_PART)
        blur = 0.0 if picture.flat else BLUR
        scales = self.scale * 2.0**OCTAVES
        return _at_scales(picture, scales, lambda scale: felzenszwalb(image, scale, blur, smallest))


@settings
class NormalizedCut(NormalizedCutSettings, Model):
    """scikit-learn's multiclass spectral clustering of superpixels."""

    def __call__(self, picture: Picture, seed: int) -> Segmentation:
        from sklearn.cluster import spectral_clustering

        sites, graph = _superpixels(picture)
        first, second = graph.pairs.T
        colour = graph.mean("lightness", "chroma")
        likeness = np.exp(-np.linalg.norm(colour[second] - colour[first], axis=1) / COLOUR_RANGE)
        affinity = np.zeros((len(graph.area),) * 2)
        affinity[first, second] = graph.borders.length * (likeness + LEAST_AFFINITY)

        def cut(count: int) -> np.ndarray:
            if count == 1 or count >= len(affinity):
                return sites * (count > 1)
            options = {"n_clusters": count, "assign_labels": "discretize", "random_state": seed}
            with warnings.catch_warnings(action="ignore"):
                return spectral_clustering(affinity + affinity.T, **options)[sites]

        return _at_scales(picture, self.n_segments or CUT_COUNTS, cut)


@settings
class MeanShift(MeanShiftSettings, Model):
    """scikit-learn's mean shift of superpixels, in colour and position."""

    def __call__(self, picture: Picture, seed: int) -> Segmentation:
        from sklearn import cluster

        sites, graph = _superpixels(picture)
        parts = [
            np.float64(weight) * graph.mean(name) for name, weight in MEAN_SHIFT_WEIGHTS.items()
        ]
        points = np.hstack(parts)
        seeds = points[:: 1 + len(points) // MEAN_SHIFT_SEEDS]

        def shift(bandwidth: float) -> np.ndarray:
            return cluster.MeanShift(bandwidth=bandwidth, seeds=seeds).fit_predict(points)[sites]

        return _at_scales(picture, self.bandwidth * 1.25**OCTAVES, shift)


@settings
class OneSegment(Model):
    """The floor for every region measure."""

    def __call__(self, picture: Picture, seed: int) -> Segmentation:
        return Segmentation.from_labels(np.zeros(picture.size))


@settings
class Reference(ReferenceSettings, Model):
    """gPb from a data set's ``ucm2`` files, or each annotator against the others."""

    def __call__(self, picture: Picture, seed: int) -> Segmentation:
        raise InputError(f"model={self.source} comes from a data set; use it in segprob benchmark")


def _at_scales(
    picture: Picture, scales: Sequence | np.ndarray, segment: Callable[[Any], np.ndarray]
) -> Segmentation:
    answer, *others = (
        Segmentation.from_labels(fit_to_picture(segment(scale), picture), scale=float(scale))
        for scale in scales
    )
    return replace(answer, alternatives=tuple(others))


def _superpixels(picture: Picture) -> tuple[np.ndarray, Graph]:
    lab, sites = Lab()(picture), flat_sites(picture, (MAX_SEGMENTS,))
    sites = compact_sites(lab.cpu().numpy(), None, SUPERPIXELS) if sites is None else sites
    sites = fit_to_picture(sites, picture)
    return sites, build_graph(sites, picture.weight.cpu().numpy(), lab, None)
