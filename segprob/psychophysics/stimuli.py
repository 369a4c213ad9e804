"""Texture stimuli, with the probability map that laid them out."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from scipy import ndimage

from segprob.core.segmentation import Segmentation
from segprob.errors import InputError
from segprob.io.atomic import write_new
from segprob.io.decode import load_array
from segprob.io.images import read_map
from segprob.io.labels import to_labels
from segprob.io.naming import is_path, naming
from segprob.numerics.resample import resize
from segprob.psychophysics.settings import MOST_SEGMENTS, StimulusSettings
from segprob.schema import construct
from segprob.stimuli.layouts import curved_cells, softened
from segprob.stimuli.textures import Elements, Waves, blend, scatter

GREY, DEFAULT_SIZE = 0.5, (256, 256)
ATTRIBUTES = ("orientation", "spread", "frequency", "bandwidth", "contrast")
# An element's length and its stroke's width, in spacings.
ELEMENT_SIZE, ELEMENT_WIDTH = 0.7, 0.12
# A filter narrower than this many degrees would miss the image's frequencies.
LEAST_NOISE_SPREAD = 0.5


@dataclass(frozen=True)
class Stimulus:
    """image: (H, W) grey levels from 0 to 1. truth: its layout, as an ordinary result."""

    image: np.ndarray
    truth: Segmentation

    def save(self, path: str | Path, overwrite: bool = False) -> Path:
        """Write the image as an 8-bit ``.png``."""
        if Path(path).suffix.lower() != ".png":
            raise InputError(f"{path}: a stimulus is saved as .png; truth.save writes its truth")
        write_new({Path(path): Image.fromarray(_bytes_of(self.image)).save}, overwrite)
        return Path(path)


def make_stimulus(**settings: Any) -> Stimulus:
    """Textures laid out by a probability map; docs/experiments.md lists the settings."""
    return draw_stimulus(construct(StimulusSettings, settings))


def draw_stimulus(settings: StimulusSettings) -> Stimulus:
    random = np.random.default_rng(settings.seed)
    probs = _layout(settings, random)
    count = len(probs)
    orientation, spread, frequency, bandwidth, contrast = (
        _for_each(name, getattr(settings, name), count) for name in ATTRIBUTES
    )
    if settings.texture == "noise":
        spread = spread.clip(LEAST_NOISE_SPREAD)
        waves = map(Waves, orientation, 1 / frequency, spread, bandwidth)
        fields = np.stack([wave.noise(random.standard_normal(probs.shape[1:])) for wave in waves])
        pattern = blend(fields, probs) * np.tensordot(contrast, probs, 1)
    else:
        kinds = [
            Elements(
                settings.texture,
                orientation[k],
                spacing=1 / frequency[k],
                size=ELEMENT_SIZE / frequency[k],
                width=ELEMENT_WIDTH / frequency[k],
                spread=spread[k],
                ink=contrast[k],
            )
            for k in range(count)
        ]
        pattern = scatter(kinds, probs, random)
    image = (GREY * (1 + pattern)).clip(0, 1).astype(np.float32)
    preview = _bytes_of(image)[..., None].repeat(3, axis=2)
    truth = Segmentation(image.shape, probs.astype(np.float32), preview=preview)
    return Stimulus(image, truth)


def _bytes_of(image: np.ndarray) -> np.ndarray:
    return np.rint(255 * image).astype(np.uint8)


def _for_each(name: str, values: tuple[float, ...] | None, count: int) -> np.ndarray:
    if values is None:
        return (45 + 180 * np.arange(count) / count) % 180
    if len(values) not in (1, count):
        raise InputError(f"{name} has {len(values)} values for {count} segments; give 1 or {count}")
    return np.broadcast_to(np.array(values, float), count)


def _layout(settings: StimulusSettings, random: np.random.Generator) -> np.ndarray:
    """(K, H, W) probabilities."""
    if settings.layout is None:
        listed = max(len(getattr(settings, name) or ()) for name in ATTRIBUTES)
        count = settings.n_segments or max(2, listed)
        size = settings.size or DEFAULT_SIZE
        return softened(curved_cells(size, count, random), settings.softness, count)
    with naming(settings.layout):
        probs = _own_layout(settings.layout)
        if settings.n_segments not in (None, len(probs)):
            raise InputError(f"the layout has {len(probs)} segments; leave n_segments out")
    probs = resize(torch.from_numpy(probs), settings.size or probs.shape[1:]).numpy()
    probs = ndimage.gaussian_filter(probs, (0, settings.softness, settings.softness))
    return probs / probs.sum(axis=0)


def _own_layout(layout: Any) -> np.ndarray:
    if is_path(layout):
        path = Path(layout)
        layout = load_array(path) if path.suffix.lower() == ".npy" else to_labels(read_map(path))
    values = np.asarray(layout, float)
    if values.ndim == 2 and not (values % 1).any():
        labels = np.unique(values)[: MOST_SEGMENTS + 1]
        values = (values == labels[:, None, None]).astype(float)
    if values.ndim != 3 or len(values) > MOST_SEGMENTS:
        raise InputError(
            f"layout should be whole labels (H, W) or probabilities (K, H, W), of at most "
            f"{MOST_SEGMENTS} segments"
        )
    if not (values.min() >= 0 and np.allclose(values.sum(axis=0), 1, atol=0.01)):
        raise InputError("layout's probabilities should be 0 or more, and sum to 1 over K")
    return values
