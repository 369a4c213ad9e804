"""Matplotlib figures. It is imported only when one is drawn, as it takes a third of a second."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from segprob.plotting.pictures import HEAT_COLOURS, UNCERTAINTY_CEILING, in_colours_of, overlay

MOST_PIXELS = 600_000


def _figure(width: float, height: float, layout: Any = "constrained") -> Any:
    from matplotlib.figure import Figure

    return Figure((width, height), layout=layout)


def _heat() -> Any:
    from matplotlib.colors import ListedColormap

    return ListedColormap(HEAT_COLOURS / 255)


def summary(
    preview: np.ndarray | None, labels: np.ndarray, uncertainty: np.ndarray, samples: np.ndarray
) -> Any:
    """The image, its segments and their uncertainty, above three samples."""
    height = np.clip(3.4 * labels.shape[0] / labels.shape[1], 1.2, 4.5)
    figure = _figure(11, 2 * height + 0.8, "compressed")
    (image, answer, doubt), bottom = figure.subplots(2, 3)
    for axes in figure.axes:
        axes.set_axis_off()
    if preview is not None:
        image.imshow(preview)
        image.set_title("Image")
    answer.imshow(overlay(labels, preview))
    answer.set_title(f"Answer: {_segments_in(labels)}")
    shown = np.ma.array(uncertainty, mask=labels < 0)
    drawn = doubt.imshow(shown, _heat(), vmin=0, vmax=UNCERTAINTY_CEILING)
    doubt.set_title("Uncertainty")
    figure.colorbar(drawn, ax=doubt, label="chance that two samples disagree", extend="max")
    for axes, sample in zip(bottom, samples, strict=True):
        axes.imshow(overlay(in_colours_of(sample, labels), preview))
        axes.set_title(f"Sample: {_segments_in(sample)}")
    return figure


def _segments_in(labels: np.ndarray) -> str:
    count = int(np.count_nonzero(np.bincount(labels[labels >= 0])))
    return f"{count} segment{'s' * (count > 1)}"


def gallery(rows: Sequence[Sequence[tuple[str, np.ndarray]]], width: float = 2.6) -> Any:
    """A grid of titled pictures; an (H, W) map is drawn from 0 to 1."""
    columns = max(map(len, rows))
    aspect = np.mean([picture.shape[0] / picture.shape[1] for (_, picture), *_ in rows])
    figure = _figure(width * columns, (width * aspect + 0.35) * len(rows) + 0.4)
    for row, cells in zip(rows, figure.subplots(len(rows), columns, squeeze=False), strict=True):
        for axes in cells:
            axes.set_axis_off()
        for (title, picture), axes in zip(row, cells, strict=False):
            axes.imshow(picture, cmap=_heat(), vmin=0, vmax=1, interpolation="antialiased")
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
