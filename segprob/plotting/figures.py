"""Matplotlib figures. It is imported only when one is drawn, as it takes a third of a second."""

import io
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from segprob.plotting.pictures import HEAT_COLOURS, entropy_ceiling, overlay

MOST_SHOWN = 1200


def _figure(width: float, height: float, layout: Any = "constrained") -> Any:
    from matplotlib.figure import Figure

    return Figure((width, height), layout=layout)


def summary(
    preview: np.ndarray | None, labels: np.ndarray, entropy: np.ndarray, maps: Iterable[np.ndarray]
) -> Any:
    """The image, its segments and their entropy, above the three largest segments' ``maps``."""
    step, count = -(-max(labels.shape) // MOST_SHOWN), int(labels.max()) + 1
    shown = np.s_[::step, ::step]
    hidden = labels[shown] < 0
    height = np.clip(3.4 * labels.shape[0] / labels.shape[1], 1.2, 4.5)
    figure = _figure(11, 2 * height + 0.8, "compressed")
    (image, segments, doubt), bottom = figure.subplots(2, 3)
    for axes in figure.axes:
        axes.set_axis_off()
    if preview is not None:
        image.imshow(preview)
        image.set_title("Image")
    segments.imshow(overlay(labels[shown], preview))
    segments.set_title(f"{count} segment{'s' * (count > 1)}")
    entropy = np.ma.array(entropy[shown], mask=hidden)
    drawn = doubt.imshow(entropy, HEAT_COLOURS, vmin=0, vmax=entropy_ceiling(count))
    doubt.set_title("Entropy")
    figure.colorbar(drawn, ax=doubt, label="nats", extend="max")
    areas = np.bincount(labels[shown][~hidden], minlength=count)
    largest = np.argsort(-areas, kind="stable")[:3].tolist()
    for label, plane in enumerate(maps):
        if label in largest:
            axes = bottom[largest.index(label)]
            drawn = axes.imshow(np.ma.array(plane[shown], mask=hidden), "viridis", vmin=0, vmax=1)
            axes.set_title(f"P(segment {label})")
    figure.colorbar(drawn, ax=bottom[len(largest) - 1], label="probability")
    return figure


def gallery(rows: Sequence[Sequence[tuple[str, np.ndarray]]], width: float = 2.6) -> Any:
    """A grid of titled pictures; an (H, W) map is drawn from 0 to 1."""
    columns = max(map(len, rows))
    aspect = np.mean([picture.shape[0] / picture.shape[1] for (_, picture), *_ in rows])
    figure = _figure(width * columns, (width * aspect + 0.35) * len(rows) + 0.4)
    for row, cells in zip(rows, figure.subplots(len(rows), columns, squeeze=False), strict=True):
        for axes in cells:
            axes.set_axis_off()
        for (title, picture), axes in zip(row, cells, strict=False):
            axes.imshow(picture, cmap=HEAT_COLOURS, vmin=0, vmax=1, interpolation="antialiased")
            axes.set_title(title, fontsize=9)
    return figure


def panels(count: int) -> tuple[Any, np.ndarray]:
    """A figure, and its row of ``count`` axes."""
    figure = _figure(4.2 * count + 0.6, 4)
    return figure, figure.subplots(1, count, squeeze=False)[0]


def to_png(figure: Any) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=90)
    return buffer.getvalue()
