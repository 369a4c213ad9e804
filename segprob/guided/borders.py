"""Where borders run: the thin boundary map, and how far they wander between samples."""

import numpy as np
from scipy import ndimage

from segprob.contours.cues import Cues
from segprob.core.picture import Picture
from segprob.guided.posterior import RegionPosterior
from segprob.io.hints import UNMARKED
from segprob.numerics.resample import pick
from segprob.numerics.ridges import crests
from segprob.regions.borders import Cracks

REFERENCE_PIXELS = 321 * 481
# The deviation of a border's place in a BSDS image, in pixels: where the network sees no line,
# and where it is sure of one. Smaller images have less, down to a share of these.
FAINT_WANDER, SHARP_WANDER, LEAST_SCALE = 3.5, 2.0, 0.5
# Near a segment whose area over its perimeter is this many pixels, borders wander half as far.
NARROW = 6.0
# The sides in pixels of the windows within which a line, and a narrow segment, hold borders still.
LINE_WINDOW, NARROW_WINDOW = 9, 7
# A line of the network takes the height of a border between regions within this window.
BORDER_WINDOW = 3
NETWORK_SHARE = 0.5


def wander(cues: Cues, posterior: RegionPosterior) -> np.ndarray:
    """(h, w) float16 deviations in pixels."""
    strongest = ndimage.maximum_filter(cues.near.numpy(), LINE_WINDOW)
    scale = max(LEAST_SCALE, np.sqrt(strongest.size / REFERENCE_PIXELS))
    graph, segments = posterior.regions.graph, posterior.answer_at(0.5)
    ends = segments[graph.pairs]
    lengths = (graph.borders.length * (ends[:, 0] != ends[:, 1])).repeat(2)
    perimeter = np.bincount(ends.ravel(), lengths, segments.max() + 1)
    area = np.bincount(segments, graph.area)
    freedom = area / (area + perimeter * NARROW / np.sqrt(REFERENCE_PIXELS))
    freedom = freedom[segments].astype(np.float32)[posterior.regions.sites]
    deviation = scale * (FAINT_WANDER + (SHARP_WANDER - FAINT_WANDER) * strongest)
    deviation *= ndimage.minimum_filter(freedom, NARROW_WINDOW)
    return _in_few_levels(deviation)


def hinted_wander(deviation: np.ndarray, picture: Picture, share: float) -> np.ndarray:
    """A share of ``wander``, on the grid of a larger picture whose scribbles stay in place."""
    enlarged = pick(deviation, picture.size) * np.float32(share * picture.size[0] / len(deviation))
    if picture.scribbles is not None:
        enlarged[picture.scribbles.cpu().numpy() != UNMARKED] = 0
    return _in_few_levels(enlarged)


def _in_few_levels(deviation: np.ndarray) -> np.ndarray:
    """These compress well."""
    return (np.rint(16 * deviation) / 16).astype(np.float16)


def lines(cues: Cues, posterior: RegionPosterior) -> np.ndarray:
    """(h, w) uint8: the network's crests, with strengths that blend its own and the posterior's."""
    sites, line, near = posterior.regions.sites, cues.line.numpy(), cues.near.numpy()
    cracks, height = Cracks.of(sites), np.zeros(sites.size, np.float32)
    of_border = posterior.hierarchy.heights_between(cracks.pairs)
    for pixels in (cracks.before, cracks.after):
        np.maximum.at(height, pixels, of_border[cracks.border])
    closed = ndimage.maximum_filter(height.reshape(sites.shape), BORDER_WINDOW)
    strength = NETWORK_SHARE * near + (1 - NETWORK_SHARE) * closed
    return np.rint(255 * strength * crests(near + line)).astype(np.uint8)
