"""Flat artwork: a few shapes of a few colours, whose edges are known to the pixel.

Many shapes, or shapes all over the picture, are a texture's elements and are left to the model.
"""

from dataclasses import dataclass, replace

import numpy as np

from segprob.core.inks import MOST_COLOURS, Inks
from segprob.numerics.groups import ranks, renumber
from segprob.numerics.resample import Size, block_max

# Shapes of this many pixels are specks. Artwork has a few, and this many for each pixel of edge;
# a smoothed edge has far more.
SPECK_PIXELS, FEW_SPECKS, SPECKS_PER_EDGE = 2, 8, 0.02
# A texture has more shapes than this; or edges in nearly all cells of a grid; or edges in half
# of them and several shapes that are wider than a line, which is under a share of the side.
MOST_SHAPES, GRID, NEARLY_ALL, SEVERAL, LINE_WIDTH = 32, 12, 0.85, 8, 0.02
UNASSIGNED = -1


@dataclass(frozen=True)
class Artwork:
    """shapes: (H, W) numbers of connected areas of one colour, the largest first.

    colour: (S,) each shape's row of ``palette``, which is (n, C).
    """

    shapes: np.ndarray
    colour: np.ndarray
    palette: np.ndarray

    @property
    def inks(self) -> Inks:
        return Inks(self.colour[self.shapes], self.palette)

    def at(self, size: Size) -> "Artwork":
        """Each cell goes to the smallest shape in it, so that lines stay unbroken."""
        return replace(self, shapes=block_max(self.shapes, size))


def find_artwork(inks: Inks, valid: np.ndarray | None) -> Artwork | None:
    """The shapes of a picture of few colours, unless they are a texture."""
    shapes = None if _busy_share(inks.colours) > NEARLY_ALL else _shapes_of(inks.colours, valid)
    if shapes is None or _is_texture(shapes):
        return None
    colour = _commonest_colours(shapes, inks.colours)
    return Artwork(shapes, renumber(colour), inks.palette[np.unique(colour)])


def _shapes_of(colours: np.ndarray, valid: np.ndarray | None) -> np.ndarray | None:
    """(H, W) shapes, the largest first and specks absorbed; None if specks abound."""
    from skimage.measure import label

    from segprob.numerics.merging import connect  # It needs numba, which photographs do without.

    shapes = label(colours, background=UNASSIGNED, connectivity=1).astype(np.int32) - 1
    shapes = connect(shapes.max() + 1, _diagonal_links(colours, shapes))[shapes]
    area = np.bincount(shapes.ravel() if valid is None else shapes[valid], None, shapes.max() + 1)
    is_speck = area <= SPECK_PIXELS * (len(area) > 1)
    allowed = min(FEW_SPECKS + SPECKS_PER_EDGE * _edges(shapes).sum(), 0.01 * area.sum())
    if area[is_speck].sum() > allowed:
        return None
    shapes = np.where(is_speck, UNASSIGNED, ranks(-area)).astype(np.int32)[shapes]
    rows, columns = np.nonzero(shapes == UNASSIGNED)
    for down, across in ((0, -1), (0, 1), (-1, 0), (1, 0)) * SPECK_PIXELS:
        places = np.ravel_multi_index((rows + down, columns + across), shapes.shape, "clip")
        shapes[rows, columns] = beside = shapes.take(places)
        rows, columns = rows[beside == UNASSIGNED], columns[beside == UNASSIGNED]
    return shapes.clip(0, out=shapes)


def _diagonal_links(colours: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """(n, 2) shapes that meet at a corner and continue a thin line, which paper does not cross."""
    block = (colours[:-1, :-1] == colours[1:, 1:]) & (colours[:-1, 1:] == colours[1:, :-1])
    block = np.pad(block & (colours[:-1, :-1] == colours[:-1, 1:]), 1)
    thin = ~(block[:-1, :-1] | block[1:, 1:] | block[:-1, 1:] | block[1:, :-1])
    ink = colours != np.bincount(colours[::3, ::3].ravel()).argmax()
    links = []
    for upper, lower in ((np.s_[:-1, :-1], np.s_[1:, 1:]), (np.s_[:-1, 1:], np.s_[1:, :-1])):
        joined = (colours[upper] == colours[lower]) & ink[upper] & (thin[upper] | thin[lower])
        links.append(np.c_[shapes[upper][joined], shapes[lower][joined]])
    return np.concatenate(links)


def _edges(labels: np.ndarray) -> np.ndarray:
    """(H, W): the pixels whose right or lower neighbour differs."""
    edges = np.zeros(labels.shape, bool)
    edges[:-1] = labels[:-1] != labels[1:]
    edges[:, :-1] |= labels[:, :-1] != labels[:, 1:]
    return edges


def _busy_share(labels: np.ndarray) -> float:
    """The share of a coarse grid's cells that hold an edge."""
    cells = min(GRID, labels.shape[0]), min(GRID, labels.shape[1])
    return float(block_max(_edges(labels), cells).mean())


def _is_texture(shapes: np.ndarray) -> bool:
    if (count := shapes.max() + 1) > MOST_SHAPES:
        return True
    # A shape owns about half of the edge pixels around it, so area over those is its width.
    outline = np.bincount(shapes[_edges(shapes)], minlength=count)
    wide = np.bincount(shapes.ravel()) > LINE_WIDTH * np.sqrt(shapes.size) * outline
    return wide.sum() >= SEVERAL and _busy_share(shapes) > 0.5


def _commonest_colours(shapes: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """(S,): an absorbed speck does not decide its shape's colour."""
    codes = (shapes * MOST_COLOURS + colours).ravel()
    votes = np.bincount(codes, minlength=(shapes.max() + 1) * MOST_COLOURS)
    return votes.reshape(-1, MOST_COLOURS).argmax(axis=1)
