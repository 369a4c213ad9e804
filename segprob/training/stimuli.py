"""Random laboratory stimuli, with simulated annotators, which teach the network textures.

A mosaic of photographs always has a seam. Here cells differ in one attribute, by anything from
nothing to a lot, and their borders may be blended. The annotators are thresholds on that
difference, not people.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import ndimage

from segprob.numerics.merging import connect
from segprob.stimuli.layouts import curved_cells, smooth_noise, softened
from segprob.stimuli.textures import STROKES, Elements, Waves, blend, scatter

SIZE = 336, 336
KINDS = {"noise": 0.34, "grating": 0.12, "elements": 0.46, "objects": 0.08}
# Each annotator joins cells whose levels are closer than this. A gap of 1 is 90° of orientation.
THRESHOLDS = 0.13, 0.22, 0.31, 0.42
# The shares of stimuli whose cells are all alike, differ faintly, and have a hard border.
ALIKE_SHARE, FAINT_SHARE, HARD_SHARE = 0.08, 0.2, 0.3
MOST_SOFTNESS = 16


def random_stimulus(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An (H, W, 3) image in [0, 1], and (A, H, W) annotations."""
    kind = random.choice(list(KINDS), p=list(KINDS.values()))
    if kind == "objects":
        image, labels = _objects(random)
        return _exposed(image, random), np.stack([labels] * len(THRESHOLDS))
    cells = _layout(random)
    softness = 0 if random.random() < HARD_SHARE else random.uniform(1, MOST_SOFTNESS)
    if kind == "elements":
        image, gaps, doubt = _elements(softened(cells, softness / 4), random)
    else:
        image, gaps = _waves(softened(cells, softness), kind == "grating", random)
        doubt = softness / 4
    humans = [
        connect(len(gaps), np.argwhere(gaps < threshold))[_displaced(cells, doubt, random)]
        for threshold in THRESHOLDS
    ]
    return _exposed(image, random), np.stack(humans)


def _layout(random: np.random.Generator) -> np.ndarray:
    """(H, W) cells: curved ones, two halves, or a disc or square on a ground."""
    manner = random.choice(["curved", "halves", "figure"], p=[0.45, 0.3, 0.25])
    if manner == "curved":
        return curved_cells(SIZE, int(random.choice([2, 2, 3])), random)
    offsets = np.indices(SIZE) - random.uniform(0.35, 0.65, (2, 1, 1)) * SIZE[0]
    if manner == "figure":
        distance = np.hypot(*offsets) if random.random() < 0.5 else abs(offsets).max(axis=0)
        return (distance < random.uniform(50, 110)).astype(int)
    angle = random.choice(np.array([0, np.pi / 2, random.uniform(0, np.pi)]))
    return (np.tensordot([np.cos(angle), np.sin(angle)], offsets, 1) > 0).astype(int)


def _levels(count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's level of the varied attribute, and the (K, K) gaps between them."""
    draw = random.random()
    step = random.uniform(0.1, 0.5) if draw < FAINT_SHARE else min(1, random.uniform(0.45, 1.2))
    step = 0 if draw > 1 - ALIKE_SHARE else min(step, 2 / count)
    levels = random.permutation(count) * step
    return levels, abs(levels[:, None] - levels)


def _orientation(random: np.random.Generator) -> float:
    return float(random.choice([45.0 * int(random.integers(4)), random.uniform(0, 180)]))


def _log_uniform(low: float, high: float, random: np.random.Generator) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _waves(
    probs: np.ndarray, grating: bool, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    base = Waves(
        orientation=_orientation(random),
        period=_log_uniform(6, 48, random) if grating else _log_uniform(4, 24, random),
        spread=_log_uniform(4, 20, random),
        octaves=_log_uniform(0.12, 0.9, random),
    )
    changes: dict[str, Any] = {
        "orientation": lambda level: base.orientation + 90 * level,
        "period": lambda level: max(2.5, base.period / 2) * 2.8**level,
        "spread": lambda level: base.spread * 9**level,
        "contrast": lambda level: 0.3**level,
    }
    varied = _one_of(changes, [0.7, 0.3, 0, 0] if grating else [0.6, 0.2, 0.1, 0.1], random)
    levels, gaps = _levels(len(probs), random)
    kinds = [replace(base, **{varied: changes[varied](level)}) for level in levels]
    if grating:
        phase, is_square = random.random(), random.random() < 0.6
        fields = np.stack([kind.grating(SIZE, phase) for kind in kinds])
        return (probs * (np.sign(fields) if is_square else fields)).sum(axis=0), gaps
    # Alike cells of independent noises would show a seam at a hard border, so they share one.
    whites = random.standard_normal((len(kinds), *SIZE))
    shared = random.random() < 0.4 or (probs.max(axis=0).min() == 1 and gaps.max() < 0.5)
    fields = np.stack([k.noise(whites[0 if shared else n]) for n, k in enumerate(kinds)])
    return (probs * fields).sum(axis=0) if shared else blend(fields, probs), gaps


def _one_of(names: Iterable[str], chances: list[float], random: np.random.Generator) -> str:
    return str(random.choice(list(names), p=chances))


def _elements(
    probs: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """The ink, the cells' gaps, and how far in pixels people would misplace their borders."""
    spacing = _log_uniform(11, 42, random)
    base = Elements(
        shape=_one_of(STROKES, [0.4, 0.1, 0.1, 0.3, 0.1], random),
        orientation=_orientation(random),
        spacing=spacing,
        size=spacing * random.uniform(0.45, 0.9),
        width=random.uniform(1, 1.5 + spacing / 10),
        spread=float(random.choice([0, random.uniform(0, 10)])),
        jitter=random.choice([0.0, 1, 1]) * random.uniform(0.03, 0.25),
    )
    shapes = random.permutation(["bar", "dot", str(random.choice(["cross", "ring"]))])
    changes: dict[str, Any] = {
        "orientation": lambda level: {"shape": "bar", "orientation": base.orientation + 90 * level},
        "size": lambda level: {"size": base.size * 0.42**level, "width": base.width * 0.7**level},
        "density": lambda level: {"spacing": spacing * 0.55**level, "size": base.size * 0.55},
        "order": lambda level: {"shape": "bar", "spread": 60 * level},
        "regularity": lambda level: {"jitter": 0.55 * level, "size": base.size * 0.7},
        "shape": lambda level: {"shape": shapes[round(level)]},
    }
    varied = _one_of(changes, [0.52, 0.12, 0.1, 0.08, 0.08, 0.1], random)
    levels, gaps = _levels(len(probs), random)
    if varied == "shape":
        levels = random.permutation(len(probs))
        gaps = 1 - np.eye(len(probs))
    kinds = [replace(base, **changes[varied](level)) for level in levels]
    return scatter(kinds, probs, random, smooth=random.random() < 0.5), gaps, spacing / 12


def _objects(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Shaded blobs, as of cells or seeds, each a segment of its own."""
    width = random.uniform(4, 9)
    relief = smooth_noise(SIZE, width, random) - random.uniform(0.7, 1.3)
    labels, count = ndimage.label(ndimage.binary_opening(relief > 0, iterations=2))
    brightness = np.r_[0, random.uniform(0.4, 1, count)][labels]
    shading = 1 + random.uniform(0, 0.2) * smooth_noise(SIZE, random.uniform(1, 4), random)
    image = ndimage.gaussian_filter((0.15 + brightness) * shading, random.uniform(0.5, 1.5))
    return image + random.normal(0, random.uniform(0.01, 0.08), SIZE), labels


def _displaced(cells: np.ndarray, pixels: float, random: np.random.Generator) -> np.ndarray:
    places = np.indices(SIZE) + pixels * smooth_noise((2, *SIZE), 30, random)
    return ndimage.map_coordinates(cells, places, order=0, mode="nearest")


def _exposed(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Stretched as a picture is, of either polarity, and sometimes tinted."""
    low, high = np.quantile(image, [0.001, 0.999])
    grey = ((image - low) / max(high - low, 1e-9)).clip(0, 1)[..., None]
    dark, light = np.zeros(3), np.ones(3)
    if random.random() < 0.2:
        dark, light = random.uniform(0, 0.35, 3), random.uniform(0.6, 1, 3)
    grey = 1 - grey if random.random() < 0.5 else grey
    return (dark + grey * (light - dark)).astype(np.float32)
