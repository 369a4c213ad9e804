"""Giving each pixel near a border to the side whose colours it has.

Each cell near a border has a rival, the nearest cell of another label. The two labels' colours
around it are each one Gaussian. A pixel goes to the rival when its smoothed evidence, weighed by
how distinct the Gaussians are, outweighs a smoothed map of the labels.
"""

from typing import Any

import numpy as np

from segprob.core.moves import FREE, MASKED, REACH, SIDE
from segprob.numerics.compiled import compiled

# Colours are gathered within this many cells. A cell beside a border is impure, and counts less.
WINDOW, IMPURE_WEIGHT = 5, 0.02
# The variance in 8-bit levels that every Gaussian gains.
RIDGE = 2.0
# Evidence of ±1 weighs up to this much against the labels' map, which runs from −1 to 1. It has
# half that weight where the two means are this many pooled deviations apart.
MOST_GAIN, HALF_SEPARATION = 3.0, 2.0
# Evidence is averaged over this share of a cell's side, to either side of the pixel.
SMOOTHING = 0.2
# The kernel by which the labels' map is smoothed, and the share of it that is not.
BLUR, SHARP_SHARE = np.array([1, 4, 6, 4, 1]) / 16, 0.25


def snap(
    guide: Any,
    labels: np.ndarray,
    impure: np.ndarray,
    band: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
) -> np.ndarray:
    """(H, W) codes for the cells of ``band``. rows, columns: the cells' edges, in pixels."""
    moments = _cell_moments(guide.pixels, guide.status, rows, columns)
    moments[impure] *= IMPURE_WEIGHT
    codes = np.zeros(guide.status.shape, np.uint8)
    _snap(guide.pixels, guide.status, labels, impure, band, moments, rows, columns, codes)
    return codes


@compiled
def _cell_moments(
    pixels: np.ndarray, status: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """(h, w, 4, 4): each cell's sum of x̃x̃ᵀ over its unmasked pixels, with x̃ = (1, x)."""
    moments = np.zeros((len(rows) - 1, len(columns) - 1, 4, 4))
    for row in range(len(rows) - 1):
        for column in range(len(columns) - 1):
            for y in range(rows[row], rows[row + 1]):
                for x in range(columns[column], columns[column + 1]):
                    if status[y, x] != MASKED:
                        point = (
                            1.0,
                            1.0 * pixels[y, x, 0],
                            1.0 * pixels[y, x, 1],
                            1.0 * pixels[y, x, 2],
                        )
                        for i in range(4):
                            for j in range(4):
                                moments[row, column, i, j] += point[i] * point[j]
    return moments


@compiled
def _rival(labels: np.ndarray, moments: np.ndarray, row: int, column: int) -> tuple[int, int]:
    """The nearest cell within REACH that has another label and some pixels, or else this one."""
    least, found = np.inf, (row, column)
    for y in range(max(0, row - REACH), min(labels.shape[0], row + REACH + 1)):
        for x in range(max(0, column - REACH), min(labels.shape[1], column + REACH + 1)):
            distance = (y - row) ** 2 + (x - column) ** 2
            if labels[y, x] != labels[row, column] and moments[y, x, 0, 0] and distance < least:
                least, found = distance, (y, x)
    return found


@compiled
def _gaussian(
    labels: np.ndarray, moments: np.ndarray, row: int, column: int, label: int
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of a label's colours around a cell."""
    total = np.zeros((4, 4))
    for y in range(max(0, row - WINDOW), min(labels.shape[0], row + WINDOW + 1)):
        for x in range(max(0, column - WINDOW), min(labels.shape[1], column + WINDOW + 1)):
            if labels[y, x] == label:
                for i in range(4):
                    for j in range(4):
                        total[i, j] += moments[y, x, i, j]
    total /= max(total[0, 0], 1e-9)
    mean = total[0, 1:].copy()
    return mean, total[1:, 1:] - np.outer(mean, mean) + RIDGE * np.eye(3)


@compiled
def _distance(precision: np.ndarray, mean: np.ndarray, pixels: np.ndarray, y: int, x: int) -> float:
    """The squared Mahalanobis distance of one pixel."""
    gap = pixels[y, x, 0] - mean[0], pixels[y, x, 1] - mean[1], pixels[y, x, 2] - mean[2]
    total = 0.0
    for i in range(3):
        for j in range(3):
            total += gap[i] * precision[i, j] * gap[j]
    return total


@compiled
def _evidence(pixels: np.ndarray, status: np.ndarray, own: tuple, rival: tuple) -> np.ndarray:
    """Cumulative sums, from a row and a column of 0, of each pixel's vote for its own label.

    A vote runs from −gain to gain. Student-t tails keep a colour of neither side from voting.
    """
    (own_mean, own_spread), (rival_mean, rival_spread) = own, rival
    own_precision, rival_precision = np.linalg.inv(own_spread), np.linalg.inv(rival_spread)
    gap = own_mean - rival_mean
    separation = gap @ np.linalg.solve((own_spread + rival_spread) / 2, gap)
    gain = MOST_GAIN * separation / (separation + HALF_SEPARATION**2)
    volumes = np.sqrt(np.linalg.det(rival_spread) / np.linalg.det(own_spread))
    sums = np.zeros((status.shape[0] + 1, status.shape[1] + 1))
    for y in range(status.shape[0]):
        along = 0.0
        for x in range(status.shape[1]):
            if status[y, x] != MASKED:
                from_own = 5 + _distance(own_precision, own_mean, pixels, y, x)
                from_rival = 5 + _distance(rival_precision, rival_mean, pixels, y, x)
                odds = volumes * (from_rival / from_own) ** 4
                along += gain * (odds - 1) / (odds + 1)
            sums[y + 1, x + 1] = sums[y, x + 1] + along
    return sums


@compiled
def _label_map(labels: np.ndarray, row: int, column: int, rival: int) -> np.ndarray:
    """(3, 3) at this cell and its neighbours: 1 deep in its own label, and −1 in the rival's."""
    height, width = labels.shape
    sides = np.zeros((SIDE + 2, SIDE + 2))
    for i in range(SIDE + 2):
        for j in range(SIDE + 2):
            y, x = row + i - REACH - 1, column + j - REACH - 1
            label = labels[min(max(y, 0), height - 1), min(max(x, 0), width - 1)]
            sides[i, j] = 1.0 * (label == labels[row, column]) - 1.0 * (label == rival)
    blurred = SHARP_SHARE * sides[REACH : REACH + 3, REACH : REACH + 3]
    for i in range(3):
        for j in range(3):
            for y in range(SIDE):
                for x in range(SIDE):
                    blurred[i, j] += BLUR[y] * BLUR[x] * (1 - SHARP_SHARE) * sides[i + y, j + x]
    return blurred


@compiled
def _interpolated(values: np.ndarray, down: float, across: float) -> float:
    """(3, 3) values, at offsets from their centre between −1 and 1."""
    y, x = 2 * (down > 0), 2 * (across > 0)
    level = values[1, 1] + abs(across) * (values[1, x] - values[1, 1])
    beside = values[y, 1] + abs(across) * (values[y, x] - values[y, 1])
    return level + abs(down) * (beside - level)


@compiled
def _snap(
    pixels: np.ndarray,
    status: np.ndarray,
    labels: np.ndarray,
    impure: np.ndarray,
    band: np.ndarray,
    moments: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    codes: np.ndarray,
) -> None:
    (height, width), stay = status.shape, 1 + REACH * SIDE + REACH
    cell_height, cell_width = height / labels.shape[0], width / labels.shape[1]
    reach = round(SMOOTHING * np.sqrt(cell_height * cell_width))
    for row, column in np.argwhere(band):
        top, bottom, left, right = rows[row], rows[row + 1], columns[column], columns[column + 1]
        codes[top:bottom, left:right] = stay if impure[row, column] else 0
        rival_row, rival_column = _rival(labels, moments, row, column)
        own, rival = labels[row, column], labels[rival_row, rival_column]
        if own == rival or not moments[row, column, 0, 0]:
            continue
        first_y, first_x = max(0, top - reach), max(0, left - reach)
        votes = _evidence(
            pixels[first_y : bottom + reach, first_x : right + reach],
            status[first_y : bottom + reach, first_x : right + reach],
            _gaussian(labels, moments, row, column, own),
            _gaussian(labels, moments, row, column, rival),
        )
        sides = _label_map(labels, row, column, rival)
        for y in range(top, bottom):
            above, below = max(0, y - reach) - first_y, min(height, y + reach + 1) - first_y
            for x in range(left, right):
                before, after = max(0, x - reach) - first_x, min(width, x + reach + 1) - first_x
                vote = votes[below, after] - votes[above, after]
                vote -= votes[below, before] - votes[above, before]
                vote /= (below - above) * (after - before)
                down, across = (y + 0.5) / cell_height - row, (x + 0.5) / cell_width - column
                if (
                    status[y, x] == FREE
                    and vote + _interpolated(sides, down - 0.5, across - 0.5) < 0
                ):
                    codes[y, x] = stay + (rival_row - row) * SIDE + rival_column - column
