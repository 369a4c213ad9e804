"""The range of values that a picture occupies, which outliers and units do not change.

A channel's core is the range of its middle values. Values far outside the core are strays, such
as hot pixels, scale bars and undeclared no-data, if the core holds a picture without them and they
are not shaded as a real object is. docs/formats.md describes the rule for users.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

MOST_SAMPLED = 160_000
# Shares left out of the core at each end. Sparse ink on blank paper is met by a later one.
CORE_SHARES = (0.05, 0.01, 0.002, 0.0004)
# The range leaves out this fraction of the core's share: 0.1% at each end of a photograph.
TRIMMED_FRACTION = 0.02
# Where no core holds a picture, the range leaves out only this many pixels at each end.
FEW_PIXELS = 8
# In widths of the core: where far values begin, and past which they are strays whatever they are.
FAR, BEYOND_DOUBT = 2.0, 300.0
# On a real object, a third of neighbours differ by these shares of their distance from the core.
SHADING_STEPS, SHADED_SHARE = (0.005, 0.5), 1 / 3
# JPEG's ringing reaches this many pixels from ink, and must not pass for a picture of its own.
HALO = 16
# In widths of the range: how far outside it a value may lie once scaled.
HEADROOM = 0.25
# RGB channels share one range, but one that holds a picture gets at least this share of it.
LEAST_CHANNEL_SHARE = 1 / 6


@dataclass(frozen=True)
class Neighbours:
    """A grid of sampled pixels with those to their right and below, (h, w) each; NaN if masked."""

    here: np.ndarray
    right: np.ndarray
    below: np.ndarray
    stride: int

    @classmethod
    def of(cls, channel: np.ndarray, valid: np.ndarray | None = None) -> "Neighbours":
        height, width = channel.shape
        stride = math.ceil(math.sqrt(channel.size / MOST_SAMPLED))
        rows, columns = max(height - 1, 1), max(width - 1, 1)

        def grid(down: int, across: int) -> np.ndarray:
            window = np.s_[down : down + rows : stride, across : across + columns : stride]
            values = channel[window].astype(np.float64)
            return values if valid is None else np.where(valid[window], values, np.nan)

        return cls(grid(0, 0), grid(0, int(width > 1)), grid(int(height > 1), 0), stride)

    def pairs(self, low: float, high: float, kept: np.ndarray | bool = True) -> Iterator[tuple]:
        """For each direction, the two (n,) ends of the pairs that lie within a range."""
        inside = (self.here >= low) & (self.here <= high) & kept
        for other in (self.right, self.below):
            both = inside & (other >= low) & (other <= high)
            yield self.here[both], other[both]

    def hold_picture(self, low: float, high: float, kept: np.ndarray | bool = True) -> bool:
        """Whether the values within a range are more than white noise, in level or in spread."""
        for first, second in self.pairs(low, high, kept):
            centre = first.mean() if len(first) else 0
            if correlated(first, second) or correlated(abs(first - centre), abs(second - centre)):
                return True
        return False


def correlated(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two (n,) series are correlated well beyond chance."""
    if len(first) < 2 or not (np.ptp(first) and np.ptp(second)):
        return False
    return abs(np.corrcoef(first, second)[0, 1]) > 0.03 + 4 / math.sqrt(len(first))


def robust_ranges(values: np.ndarray, valid: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """(C,) values of black and of full intensity, for the valid pixels of an (H, W, C) image."""
    channels = np.moveaxis(values, 2, 0)
    low, high = np.array([_channel_range(channel, valid) for channel in channels]).T
    if len(channels) != 3:
        return low, high
    darkest, shared = low.min(), high.max() - low.min()
    width = np.full(3, shared)
    for index in np.flatnonzero(high - low < LEAST_CHANNEL_SHARE * shared):
        if Neighbours.of(channels[index], valid).hold_picture(low[index], high[index]):
            width[index] = (high[index] - low[index]) / LEAST_CHANNEL_SHARE
    # A narrower window keeps the channel's middle at the level that the shared one gives it.
    middle = (low + high) / 2
    level = (middle - darkest) / (shared or 1)
    level = level.clip(LEAST_CHANNEL_SHARE / 2, 1 - LEAST_CHANNEL_SHARE / 2)
    start = np.where(width < shared, middle - level * width, darkest)
    return start, np.where(width < shared, start + width, high.max())


def _channel_range(channel: np.ndarray, valid: np.ndarray | None) -> tuple[float, float]:
    counted = channel if valid is None else channel[valid]
    least, most = float(counted.min()), float(counted.max())
    sample = Neighbours.of(channel, valid)
    ordered = np.sort(sample.here[~np.isnan(sample.here)])
    for share in CORE_SHARES if len(ordered) else ():
        low, high = _trimmed(ordered, share)
        reach = FAR * (high - low)
        if low - reach <= least and most <= high + reach:
            return _trimmed(ordered, TRIMMED_FRACTION * share)
        if high > low and sample.hold_picture(low, high, ~_halo(sample, low - reach, high + reach)):
            return _without_strays(sample, ordered, share)
    if counted.size > 100 * FEW_PIXELS:
        ends = [FEW_PIXELS, counted.size - 1 - FEW_PIXELS]
        low, high = map(float, np.partition(counted, ends, axis=None)[ends])
        if high > low:
            return low, high
    return least, most


def _trimmed(ordered: np.ndarray, share: float) -> tuple[float, float]:
    left_out = int(share * len(ordered))
    return ordered[left_out], ordered[-1 - left_out]


def _halo(sample: Neighbours, low: float, high: float) -> np.ndarray:
    """(h, w): the surroundings of the values outside a range, single pixels apart."""
    from scipy.ndimage import maximum_filter

    here, right, below = ((x < low) | (x > high) for x in (sample.here, sample.right, sample.below))
    return maximum_filter(here & (right | below), 2 * math.ceil(HALO / sample.stride) + 1)


def _without_strays(sample: Neighbours, ordered: np.ndarray, share: float) -> tuple[float, float]:
    """The trimmed range of the rest. Many strays get headroom, so that they stay in view."""
    core_low, core_high = _trimmed(ordered, share)
    floor = core_low - _reach(sample, core_low - sample.here, core_high - core_low)
    ceiling = core_high + _reach(sample, sample.here - core_high, core_high - core_low)
    trimmed = TRIMMED_FRACTION * share
    low, high = _trimmed(ordered[(ordered >= floor) & (ordered <= ceiling)], trimmed)
    lowest, highest = _trimmed(ordered, trimmed)
    room = HEADROOM * (high - low)
    return low - room * (lowest < floor), high + room * (highest > ceiling)


def _reach(sample: Neighbours, distance: np.ndarray, width: float) -> float:
    """How far past one end of the core the picture extends; ``distance`` is from that end."""
    far = (distance > FAR * width) & (distance <= BEYOND_DOUBT * width)
    steps = abs(sample.right[far] - sample.here[far]) / distance[far]
    shaded = (steps > SHADING_STEPS[0]) & (steps < SHADING_STEPS[1])
    return width * (BEYOND_DOUBT if shaded.sum() > SHADED_SHARE * len(shaded) else FAR)
