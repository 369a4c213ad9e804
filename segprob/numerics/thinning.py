"""From a partition to the one-pixel lines that the benchmarks match."""

import numpy as np

from segprob.numerics.compiled import compiled


def label_boundaries(labels: np.ndarray, valid: np.ndarray | None = None) -> np.ndarray:
    """Mark each pixel whose right, lower or lower-right neighbour has another label."""
    marked = np.zeros(labels.shape, bool)
    for here, there in (
        (np.s_[:, :-1], np.s_[:, 1:]),
        (np.s_[:-1], np.s_[1:]),
        (np.s_[:-1, :-1], np.s_[1:, 1:]),
    ):
        differs = labels[here] != labels[there]
        marked[here] |= differs if valid is None else differs & valid[here] & valid[there]
    return marked


def _deletable() -> np.ndarray:
    """(2, 256): Guo and Hall's test in each pass, by neighbourhood, anticlockwise from east."""
    x = (np.arange(256) >> np.arange(8)[:, None] & 1).astype(bool)
    sides, corners, next_sides = x[0::2], x[1::2], np.roll(x[0::2], -1, axis=0)
    one_crossing = (~sides & (corners | next_sides)).sum(0) == 1
    occupied = np.minimum((sides | corners).sum(0), (corners | next_sides).sum(0))
    simple = one_crossing & (occupied >= 2) & (occupied <= 3)
    return simple & ~np.stack([(x[1] | x[2] | ~x[7]) & x[0], (x[5] | x[6] | ~x[3]) & x[4]])


DELETABLE = _deletable()


def thin(marked: np.ndarray) -> np.ndarray:
    """(n, 2) rows and columns that survive Guo–Hall thinning, as MATLAB's bwmorph does it.

    ``skimage.morphology.thin`` gives the same pixels, but filters the whole image in each pass.
    This visits only the marked ones.
    """
    padded = np.pad(marked, 1)
    width = padded.shape[1]
    live = _thin(padded.ravel().view(np.uint8), np.flatnonzero(padded), width, DELETABLE)
    return np.stack(np.divmod(live, width), axis=1) - 1


@compiled
def _thin(image: np.ndarray, live: np.ndarray, width: int, deletable: np.ndarray) -> np.ndarray:
    steps = (1, 1 - width, -width, -1 - width, -1, width - 1, width, width + 1)
    turn = idle = 0
    while idle < 2:
        keep = np.empty(len(live), np.bool_)
        for index, pixel in enumerate(live):
            code = 0
            for bit in range(8):
                code |= image[pixel + steps[bit]] << bit
            keep[index] = not deletable[turn, code]
        idle = idle + 1 if keep.all() else 0
        image[live[~keep]] = 0
        live, turn = live[keep], 1 - turn
    return live
