"""Giving each pixel near a border to the side whose colours it has.

Each cell near a border has a rival, the nearest cell of another label. The two labels' colours
around it are each one Student-t. A pixel goes to the rival when its smoothed vote, weighed by how
distinct the colours are, outweighs a smoothed map of the labels. n such cells go together.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from segprob.core.moves import FREE, MASKED, REACH, Moves, codes_of
from segprob.numerics.compiled import compiled, inlined
from segprob.numerics.resample import block_starts, nearest_indices

# Colours are gathered within this many cells. Cells beside a border are impure, and count less.
WINDOW, IMPURE_WEIGHT = 7, 0.1
# The variance in 8-bit levels that every colour gains.
RIDGE = 2.0
DOF, POWER = 5.0, 4  # The power is (ν + 3) / 2.
# A vote weighs up to this much against the labels' map, which runs from −1 to 1. It has half that
# weight where the two means are this many pooled deviations apart.
MOST_GAIN, HALF_SEPARATION = 6.0, 4.0
# Votes are averaged over this share of a cell's side, to either side of the pixel.
SMOOTHING = 0.2
# The kernel by which the labels' map is smoothed, and the share of the map that is not.
BLUR, SHARP_SHARE = np.array([1, 4, 6, 4, 1], np.float32) / 16, 0.25
# The labels' map gains this much for each cell that the rival lies further off than two.
FAR_COST = 0.3
MOST_LOST_SHARE = 0.9
CELLS_AT_ONCE = 50_000


class Cells(NamedTuple):
    """The working grid. rows, columns: its edges, in pixels. moments: (h, w, 4, 4) Σ x̃x̃ᵀ."""

    labels: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    moments: np.ndarray


class Contests(NamedTuple):
    """place: (n, 2). code: (n,) of the move to the rival. sides: (n, 3, 3) of the labels' map.

    mean: (n, 2, 3) and precision: (n, 2, 3, 3), of the cell's own label and then the rival's.
    odds: (n,) the ratio of their normalisers. gain: (n,) a vote's weight.
    """

    place: np.ndarray
    code: np.ndarray
    sides: np.ndarray
    mean: np.ndarray
    precision: np.ndarray
    odds: np.ndarray
    gain: np.ndarray


def snap(pixels: np.ndarray, status: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(H, W) codes of ``Moves``, from a ``Guide``'s arrays and (h, w) labels."""
    rows, columns = (
        np.r_[block_starts(cells, side), side]
        for cells, side in zip(labels.shape, status.shape, strict=True)
    )
    cells = Cells(labels, rows, columns, np.zeros((*labels.shape, 4, 4)))
    _add_moments(pixels, status, cells)
    impure = ndimage.maximum_filter(labels, 3) != ndimage.minimum_filter(labels, 3)
    cells.moments[impure] *= IMPURE_WEIGHT
    codes = np.zeros(status.shape, np.uint8)
    places, steps = _rivals(labels, cells.moments[..., 0, 0] > 0)
    smoothing = round(SMOOTHING * np.sqrt(status.size / labels.size))
    for start in range(0, len(places), CELLS_AT_ONCE):
        run = slice(start, start + CELLS_AT_ONCE)
        _vote(pixels, status, cells, _contests(cells, places[run], steps[run]), smoothing, codes)
    codes.put(_islands(Moves(codes, labels.shape), labels), 0)
    codes.put(_erasers(Moves(codes, labels.shape), cells), 0)
    return codes


def _labels_beside(moves: Moves, labels: np.ndarray, down: int = 0, across: int = 0) -> np.ndarray:
    """The label of the cell under each moved pixel, or under a neighbour of it."""
    rows, columns = np.divmod(moves.moved[0], moves.codes.shape[1])
    cell_rows, cell_columns = map(nearest_indices, labels.shape, moves.codes.shape)
    return labels[
        cell_rows.take(rows + down, mode="clip"), cell_columns.take(columns + across, mode="clip")
    ]


def _erasers(moves: Moves, cells: Cells) -> np.ndarray:
    """The flat indices of the moved pixels whose segments would be all but lost."""
    cell_areas = np.outer(np.diff(cells.rows), np.diff(cells.columns))
    area = np.bincount(cells.labels.ravel(), cell_areas.ravel())
    own = _labels_beside(moves, cells.labels)
    return moves.moved[0][(np.bincount(own, minlength=len(area)) > MOST_LOST_SHARE * area)[own]]


def _islands(moves: Moves, labels: np.ndarray) -> np.ndarray:
    """The flat indices of the moved pixels that no path of such joins to their new label."""
    pixels, cells = moves.moved
    beside = (_labels_beside(moves, labels, *step) for step in ((0, 1), (1, 0), (0, -1), (-1, 0)))
    touches = np.any([label == labels.take(cells) for label in beside], axis=0)
    patches = ndimage.label(moves.codes)[0].take(pixels)
    return pixels[~np.isin(patches, patches[touches])]


def _rivals(labels: np.ndarray, filled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (n, 2) cells that have a rival within REACH, and the (n, 2) steps to it."""
    steps = np.array(sorted(product(range(-REACH, REACH + 1), repeat=2), key=np.linalg.norm))
    padded = np.pad(np.where(filled, labels, -1), REACH, constant_values=-1)
    chosen = np.zeros(labels.shape, int)
    for number, (down, across) in enumerate(steps + REACH):
        theirs = padded[down : down + labels.shape[0], across : across + labels.shape[1]]
        chosen[(theirs != labels) & (theirs >= 0) & (chosen == 0) & filled] = number
    return np.argwhere(chosen), steps[chosen[chosen > 0]]


def _contests(cells: Cells, places: np.ndarray, steps: np.ndarray) -> Contests:
    rivals = cells.labels[tuple(places.T)], cells.labels[tuple((places + steps).T)]
    moments = np.zeros((len(places), 2, 4, 4))
    _add_windows(cells, places, np.stack(rivals, axis=1), moments)
    moments /= moments[..., :1, :1]
    mean = moments[..., 0, 1:].copy()
    spread = moments[..., 1:, 1:] - mean[..., None] * mean[..., None, :] + RIDGE * np.eye(3)
    gap = mean[:, 0] - mean[:, 1]
    separation = (gap * np.linalg.solve(spread.mean(axis=1), gap[..., None])[..., 0]).sum(axis=1)
    own_volume, rival_volume = np.sqrt(np.linalg.det(spread)).T
    far = FAR_COST * (np.hypot(*steps.T) - 2).clip(0)
    return Contests(
        place=places,
        code=codes_of(steps),
        sides=_label_map(cells.labels, places, *rivals) + far[:, None, None],
        mean=mean,
        precision=np.linalg.inv(spread),
        odds=rival_volume / own_volume,
        gain=MOST_GAIN * separation / (separation + HALF_SEPARATION**2),
    )


def _label_map(
    labels: np.ndarray, places: np.ndarray, own: np.ndarray, rival: np.ndarray
) -> np.ndarray:
    """(n, 3, 3) at each cell and its neighbours: 1 deep in its own label, and −1 in the rival's."""
    side = len(BLUR) + 2
    padded = np.pad(labels, side // 2, "edge")
    around = np.lib.stride_tricks.sliding_window_view(padded, (side, side))[tuple(places.T)]
    sides = np.float32(around == own[:, None, None]) - (around == rival[:, None, None])
    blur = np.stack([np.pad(BLUR, (shift, 2 - shift)) for shift in range(3)])
    middle = slice(side // 2 - 1, side // 2 + 2)
    return SHARP_SHARE * sides[:, middle, middle] + (1 - SHARP_SHARE) * blur @ sides @ blur.T


@compiled
def _add_moments(pixels: np.ndarray, status: np.ndarray, cells: Cells) -> None:
    """Each cell's sum over its unmasked pixels, with x̃ = (1, x)."""
    for row in range(len(cells.rows) - 1):
        for column in range(len(cells.columns) - 1):
            for y in range(cells.rows[row], cells.rows[row + 1]):
                for x in range(cells.columns[column], cells.columns[column + 1]):
                    if status[y, x] == MASKED:
                        continue
                    point = 1.0, 1.0 * pixels[y, x, 0], 1.0 * pixels[y, x, 1], 1.0 * pixels[y, x, 2]
                    for i in range(4):
                        for j in range(4):
                            cells.moments[row, column, i, j] += point[i] * point[j]


@compiled
def _add_windows(cells: Cells, places: np.ndarray, rivals: np.ndarray, sums: np.ndarray) -> None:
    """The moments of each of (n, 2) labels, over its cells within WINDOW of each place."""
    height, width = cells.labels.shape
    for n in range(len(places)):
        row, column = places[n, 0], places[n, 1]
        for y in range(max(0, row - WINDOW), min(height, row + WINDOW + 1)):
            for x in range(max(0, column - WINDOW), min(width, column + WINDOW + 1)):
                for side in range(2):
                    if cells.labels[y, x] == rivals[n, side]:
                        for i in range(4):
                            for j in range(4):
                                sums[n, side, i, j] += cells.moments[y, x, i, j]


@compiled
def _vote(
    pixels: np.ndarray,
    status: np.ndarray,
    cells: Cells,
    contests: Contests,
    smoothing: int,
    codes: np.ndarray,
) -> None:
    """Write the code of each pixel that the rival wins."""
    height, width = status.shape
    cell_height, cell_width = height / cells.labels.shape[0], width / cells.labels.shape[1]
    # Cumulative votes over one cell and its margin, after a row and a column of zeros.
    sums = np.zeros((int(cell_height) + 2 * smoothing + 2, int(cell_width) + 2 * smoothing + 2))
    for n in range(len(contests.place)):
        row, column = contests.place[n, 0], contests.place[n, 1]
        top, bottom = cells.rows[row], cells.rows[row + 1]
        left, right = cells.columns[column], cells.columns[column + 1]
        first_y, first_x = max(0, top - smoothing), max(0, left - smoothing)
        for y in range(first_y, min(height, bottom + smoothing)):
            along = 0.0
            for x in range(first_x, min(width, right + smoothing)):
                along += 0.0 if status[y, x] == MASKED else _preference(pixels, y, x, contests, n)
                sums[y - first_y + 1, x - first_x + 1] = sums[y - first_y, x - first_x + 1] + along
        for y in range(top, bottom):
            above, below = max(0, y - smoothing) - first_y, min(height, y + smoothing + 1) - first_y
            for x in range(left, right):
                start, end = (
                    max(0, x - smoothing) - first_x,
                    min(width, x + smoothing + 1) - first_x,
                )
                vote = sums[below, end] - sums[above, end] - sums[below, start] + sums[above, start]
                vote *= contests.gain[n] / ((below - above) * (end - start))
                down, across = (y + 0.5) / cell_height - row, (x + 0.5) / cell_width - column
                held = _interpolated(contests.sides, n, down - 0.5, across - 0.5)
                if status[y, x] == FREE and vote + held < 0:
                    codes[y, x] = contests.code[n]


@inlined
def _preference(pixels: np.ndarray, y: int, x: int, contests: Contests, n: int) -> float:
    """From −1 to 1: the chance that a pixel's colour is of its own label, less the rival's."""
    own, rival, mean, precision = DOF, DOF, contests.mean, contests.precision
    colour = pixels[y, x, 0], pixels[y, x, 1], pixels[y, x, 2]
    for i in range(3):
        for j in range(3):
            own += (colour[i] - mean[n, 0, i]) * precision[n, 0, i, j] * (colour[j] - mean[n, 0, j])
            rival += (
                (colour[i] - mean[n, 1, i]) * precision[n, 1, i, j] * (colour[j] - mean[n, 1, j])
            )
    odds = contests.odds[n] * (rival / own) ** POWER
    return (odds - 1) / (odds + 1)


@inlined
def _interpolated(values: np.ndarray, n: int, down: float, across: float) -> float:
    """The n-th (3, 3) values, at offsets from their centre between −1 and 1."""
    y, x = 2 * (down > 0), 2 * (across > 0)
    level = values[n, 1, 1] + abs(across) * (values[n, 1, x] - values[n, 1, 1])
    beside = values[n, y, 1] + abs(across) * (values[n, y, x] - values[n, y, 1])
    return level + abs(down) * (beside - level)
