"""Pictures of a result."""

import colorsys
import io
import math
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from segprob.segmentation import Segmentation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MASK_GREY = 96
MOST_SHOWN = 1200
ENTROPY_COLOURS = "magma"


def palette() -> np.ndarray:
    """(256, 3) uint8 colours whose neighbours differ in hue; the last is for masked pixels."""
    colours = [
        colorsys.hsv_to_rgb(
            (0.58 + 0.381966 * n) % 1, (0.7, 0.85, 0.5)[n % 3], (0.95, 0.8)[n // 3 % 2]
        )
        for n in range(255)
    ]
    return np.r_[255 * np.array(colours), [[MASK_GREY] * 3]].astype(np.uint8)


def paint(labels: np.ndarray) -> np.ndarray:
    """(H, W, 3) uint8 colours for labels."""
    return palette().take(np.where(labels < 0, 255, labels % 255).astype(np.uint8), axis=0)


def overlay(result: Segmentation) -> np.ndarray:
    """(H, W, 3): the image tinted by segment, with white borders."""
    labels = result.labels
    tint = Image.fromarray(paint(labels))
    if result.preview is not None:
        photo = Image.fromarray(result.preview).resize(tint.size, Image.Resampling.BILINEAR)
        tint = Image.blend(photo, tint, 0.42)
    picture, width = np.array(tint), max(1, max(labels.shape) // 700)
    picture[:-width][labels[:-width] != labels[width:]] = 255
    picture[:, :-width][labels[:, :-width] != labels[:, width:]] = 255
    picture[labels < 0] = MASK_GREY
    return picture


def entropy_ceiling(result: Segmentation) -> float:
    """The top of the colour scale: an even choice among the segments, or among four."""
    return math.log(min(max(result.n_segments, 2), 4))


def entropy_picture(result: Segmentation) -> np.ndarray:
    """(H, W, 3): black where the model is sure and pale yellow at ``entropy_ceiling``."""
    picture = heat(result.entropy / np.float32(entropy_ceiling(result)))
    picture[result.labels < 0] = MASK_GREY
    return picture


def heat(values: np.ndarray) -> np.ndarray:
    """(..., 3) uint8 colours for values in [0, 1]."""
    from matplotlib import colormaps

    colours = colormaps[ENTROPY_COLOURS](np.arange(256), bytes=True)[:, :3]
    return colours.take((255 * values).clip(0, 255).astype(np.uint8), axis=0)


def summary_figure(result: Segmentation) -> "Figure":
    """The image, its segments and their entropy, above the three largest segments' maps."""
    from matplotlib.figure import Figure

    shown = np.s_[:: -(-max(result.size) // MOST_SHOWN), :: -(-max(result.size) // MOST_SHOWN)]
    hidden = result.labels[shown] < 0
    height = np.clip(3.4 * result.size[0] / result.size[1], 1.2, 4.5)
    figure = Figure((11, 2 * height + 0.8), layout="compressed")
    top, bottom = figure.subplots(2, 3)
    for axes in (*top, *bottom):
        axes.set_axis_off()
    if result.preview is not None:
        top[0].imshow(result.preview)
        top[0].set_title("Image")
    top[1].imshow(overlay(result)[shown])
    top[1].set_title(f"{result.n_segments} segment{'s' * (result.n_segments > 1)}")
    entropy = np.ma.array(result.entropy[shown], mask=hidden)
    drawn = top[2].imshow(entropy, ENTROPY_COLOURS, vmin=0, vmax=entropy_ceiling(result))
    top[2].set_title("Entropy")
    figure.colorbar(drawn, ax=top[2], label="nats", extend="max")
    areas = np.bincount(result.labels[shown][~hidden], minlength=result.n_segments)
    largest = np.argsort(-areas, kind="stable")[:3].tolist()
    for label, plane in enumerate(result.planes()):
        if label in largest:
            axes = bottom[largest.index(label)]
            drawn = axes.imshow(np.ma.array(plane[shown], mask=hidden), "viridis", vmin=0, vmax=1)
            axes.set_title(f"P(segment {label})")
    figure.colorbar(drawn, ax=bottom[len(largest) - 1], label="probability")
    return figure


def to_png(figure: "Figure") -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=90)
    return buffer.getvalue()
