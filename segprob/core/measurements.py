"""The table of ``Segmentation.measure``: one row for each segment."""

from collections.abc import Iterable

import numpy as np

from segprob.numerics.groups import intersection_over_union, overlaps

INTERVAL = 0.05, 0.95
# People also draw a whole segment tighter or looser, which wandering borders do not. These wider
# quantiles, widened by this share, hold about 90% of their segments on BSDS train.
PEOPLES_INTERVAL, PEOPLES_MARGIN = (0.025, 0.975), 0.05


def geometry(labels: np.ndarray, count: int) -> dict[str, np.ndarray]:
    """Area, centroid and box of (H, W) labels from 0; the box's bottom and right are inside it."""
    height, width = labels.shape
    by_row, by_column = np.zeros((height, count + 1), int), np.zeros((width, count + 1), int)
    offsets = np.arange(width) * (count + 1) + 1
    for start in range(0, height, 256):
        band = labels[start : start + 256]
        by_column += np.bincount((band + offsets).ravel(), None, by_column.size).reshape(width, -1)
        by_row[start : start + 256] = [np.bincount(row + 1, None, count + 1) for row in band]
    by_row, by_column = by_row[:, 1:], by_column[:, 1:]  # The first counts masked pixels.
    area = by_row.sum(axis=0)
    return {
        "area": area,
        "centroid_row": np.arange(height) @ by_row / area.clip(1),
        "centroid_column": np.arange(width) @ by_column / area.clip(1),
        "top": (by_row > 0).argmax(axis=0),
        "left": (by_column > 0).argmax(axis=0),
        "bottom": height - 1 - (by_row[::-1] > 0).argmax(axis=0),
        "right": width - 1 - (by_column[::-1] > 0).argmax(axis=0),
    }


def matched_areas(labels: np.ndarray, other: np.ndarray, count: int) -> np.ndarray:
    """(count,): for each segment of (n,) labels, the area of the other's that has the best IoU."""
    shared = np.zeros((count, int(other.max()) + 1))
    shared[: labels.max() + 1] = overlaps(labels, other)
    ours, theirs = shared.sum(axis=1), shared.sum(axis=0)
    best = intersection_over_union(shared).argmax(axis=1)
    return np.where(ours > 0, theirs[best], 0)


def area_ratios(
    labels: np.ndarray, samples: Iterable[np.ndarray], count: int, of_people: bool
) -> np.ndarray:
    """(2, count): the ends of a 90% interval for matched areas, over each segment's own area."""
    areas = [matched_areas(labels, sample, count) for sample in samples]
    # This estimate of a quantile leaves the right share outside it, however few the samples.
    ends = np.quantile(areas, PEOPLES_INTERVAL if of_people else INTERVAL, axis=0, method="weibull")
    if of_people:
        ends *= np.array([[1 - PEOPLES_MARGIN], [1 + PEOPLES_MARGIN]])
    own = np.bincount(labels, minlength=count)
    return np.where(own > 0, ends / own.clip(1), 1)


def channel_means(labels: np.ndarray, values: np.ndarray, count: int) -> dict[str, np.ndarray]:
    """For (n,) labels and (n, C) values; NaN for a segment without any."""
    area = np.bincount(labels, minlength=count).astype(float)
    area[area == 0] = np.nan
    return {f"mean_{n}": np.bincount(labels, x, count) / area for n, x in enumerate(values.T)}
