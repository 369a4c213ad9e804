"""Learning border ownership from composite scenes, whose order in depth is known."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from skimage.measure import label
from skimage.segmentation import find_boundaries, watershed

from segprob.features.color import Lab
from segprob.layered.depth import Ownership
from segprob.layered.occlusion import Outlines
from segprob.numerics.groups import overlaps, renumber
from segprob.numerics.resample import pick, resize, working_size
from segprob.regions.graph import build_graph
from segprob.stimuli.layouts import smooth_noise
from segprob.stimuli.shapes import overlapping_shapes, painted
from segprob.training.classifier import fit_classifier
from segprob.training.course import Course
from segprob.training.examples import Example, photograph_of

SCENES_PER_PHOTOGRAPH, SHAPES_SHARE, SCENE_PIXELS = 70, 0.75, 40_000
STEPS, DECAY = 12_000, 0.2
FIGURE_PAIR_WEIGHT = 4.0
# A segment is ground if its contact with the frame is over this many times the root of its area.
GROUND_CONTACT = 1.0
# A figure is a connected piece of the rest, with this much of the image.
LEAST_FIGURE, MOST_FIGURE = 0.015, 0.6
MOST_FIGURES, WHOLE_CHANCE, MOST_WARP = 3, 0.4, 1.5
WAYS = {"exact": 0.3, "warped": 0.2, "basins": 0.5}
# Contours are blurred by so many pixels and vary by this share. Basins fill from under the floor.
CONTOUR_BLUR, CONTOUR_NOISE, BASIN_FLOOR = (0.8, 1.8), 0.06, 0.2


class Scene(NamedTuple):
    """image: (3, H, W) in [0, 1]. segments, depths: (H, W); many segments may share a depth."""

    image: np.ndarray
    segments: np.ndarray
    depths: np.ndarray


def train_depth(ownership: Ownership, photographs: Sequence[Example], course: Course) -> None:
    random = np.random.default_rng(0)
    small = [_reduced(example) for example in photographs]
    count = course.steps(SCENES_PER_PHOTOGRAPH, least=2) * len(small)
    chosen = random.integers(len(small), size=(count, 1 + MOST_FIGURES))
    rows = course.each(_lesson, [[small[n] for n in row] for row in chosen], "depth/scenes")
    table, in_front, weight = map(np.concatenate, zip(*rows, strict=True))
    course.log(
        "depth/loss", fit_classifier(ownership, table, in_front, weight, STEPS, DECAY, course), 0
    )


def _reduced(example: Example) -> tuple[np.ndarray, np.ndarray]:
    size = working_size((example.image.shape[1], example.image.shape[2]), SCENE_PIXELS)
    return resize(example.image / 255, size).numpy(), pick(example.humans.numpy(), size)


def _lesson(
    sources: Sequence[tuple[np.ndarray, np.ndarray]], random: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """The cues of touching segments at different depths, whether the first is nearer, a weight."""
    scene = _shapes(random) if random.random() < SHAPES_SHARE else _composite(sources, random)
    sites = _as_found(scene.segments, random)
    lab = Lab()(photograph_of(torch.from_numpy(scene.image)))
    graph = build_graph(sites, np.ones(sites.shape, np.float32), lab, None)
    pairs, cues = Outlines.of(sites, graph).touching(np.arange(len(graph.area)))
    first, second = overlaps(sites, scene.depths).argmax(axis=1)[pairs].T
    weight = np.sqrt(graph.area[pairs].min(axis=1), dtype=float)
    kept = first != second
    # Scenes count alike. Pairs of figures count for more, being rarer and harder than the rest.
    weight *= np.where(np.maximum(first, second) < scene.depths.max(), FIGURE_PAIR_WEIGHT, 1)
    return cues[kept], (first < second)[kept], weight[kept] / weight[kept].sum()


def _as_found(segments: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(H, W) segments as a model might find them: exact, warped, or as basins of blurred contours.

    Basins round off corners and fill the narrow wedges at junctions, as superpixels do.
    """
    way = random.choice(list(WAYS), p=list(WAYS.values()))
    if way == "warped":
        warp = random.uniform(0, MOST_WARP) * smooth_noise((2, *segments.shape), 2, random)
        places = np.indices(segments.shape) + warp
        segments = ndimage.map_coordinates(segments, places, order=0, mode="nearest")
    elif way == "basins":
        lines = find_boundaries(segments).astype(np.float32)
        relief = ndimage.gaussian_filter(lines, random.uniform(*CONTOUR_BLUR))
        relief *= 1 + CONTOUR_NOISE * smooth_noise((1, *segments.shape), 1, random)[0]
        segments = watershed(relief, (segments + 1) * (relief < BASIN_FLOOR))
    return renumber(segments)


def _shapes(random: np.random.Generator) -> Scene:
    height = int(random.integers(150, 250))
    depths = overlapping_shapes(
        (height, SCENE_PIXELS // height), int(random.integers(2, 7)), random
    )
    image = painted(depths, float(random.choice([0, random.uniform(0, 0.08)])), random)
    pieces = label(depths + 1, connectivity=1) if random.random() < 0.5 else depths
    return Scene(np.moveaxis(image, 2, 0).copy(), pieces, depths)


def _composite(
    sources: Sequence[tuple[np.ndarray, np.ndarray]], random: np.random.Generator
) -> Scene:
    """Figures cut from photographs, each put in front of the first photograph and those before."""
    (image, humans), *donors = sources
    image, segments = image.copy(), random.choice(humans).astype(int)
    depths = np.full(segments.shape, MOST_FIGURES)
    for depth in reversed(range(random.integers(1, MOST_FIGURES + 1))):
        pixels, parts = (pick(maps, depths.shape) for maps in donors[depth])
        parts = random.choice(parts)
        if random.random() < 0.5:
            pixels, parts = pixels[..., ::-1], parts[:, ::-1]
        figure = _figure(parts, random)
        parts = 0 * parts if random.random() < WHOLE_CHANCE else parts
        image[:, figure], depths[figure] = pixels[:, figure], depth
        segments[figure] = segments.max() + 1 + parts[figure]
    return Scene(image, segments, depths)


def _figure(segments: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(H, W) bool, and empty if there is none. Figures may stand on the lower edge of the frame."""
    area = np.bincount(segments.ravel())
    upper, lower = np.r_[segments[0], segments[:, 0], segments[:, -1]], segments[-1]
    contact = np.bincount(upper, minlength=len(area)) + np.bincount(lower, minlength=len(area)) / 3
    pieces = label((contact < GROUND_CONTACT * np.sqrt(area))[segments], connectivity=1)
    shares = np.bincount(pieces.ravel())[1:] / pieces.size
    chances = shares * ((shares > LEAST_FIGURE) & (shares < MOST_FIGURE))
    if not chances.any():
        return np.zeros(pieces.shape, bool)
    return pieces == 1 + random.choice(len(shares), p=chances / chances.sum())
