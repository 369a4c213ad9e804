"""What models take in: a validated image, with whatever the user knows about it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from segprob.core.artwork import Artwork, find_artwork
from segprob.core.inks import find_inks
from segprob.core.segmentation import Segmentation
from segprob.errors import InputError
from segprob.numerics.resample import Size, block_max, bounding_box, nearest_kept, resize, subsample
from segprob.numerics.scaling import FEW_PIXELS, HEADROOM, robust_ranges

# Scaled values are rounded down to this many steps, which absorbs the rounding of a picture that
# was divided by 255 or the like. It is prime, so that no 8-bit level falls on a step's edge.
STEPS = 32_749
# Raw values may lie this many ranges out, where float32 can still square them.
RAW_REACH = 1e12
LOOKED_UP_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Picture:
    """An image in a form that no longer depends on how it was stored.

    pixels: (C, H, W), with the picture's robust range at [0, 1] and outliers just outside it.
    low, span: (C,) float64; ``low + span * pixels`` gives the stored values back.
    dtype, white: the stored type's name, and its value of full intensity.
    valid: (H, W) bool, or None when every pixel counts.
    scribbles: (H, W) segment numbers from 0, and −1 elsewhere.
    prior: (K, H, W) starting probabilities.
    contours: (H, W) boundary strengths in [0, 1].
    start: an earlier result whose components begin the fit.
    artwork: its shapes, if the image is flat artwork such as a logo.
    stored: (h, w, C) stored values inside the mask's box, or an even sample of them, to measure.
    """

    pixels: Tensor
    low: Tensor
    span: Tensor
    dtype: str = "float32"
    white: float = 1.0
    valid: Tensor | None = None
    scribbles: Tensor | None = None
    prior: Tensor | None = None
    contours: Tensor | None = None
    start: Segmentation | None = None
    artwork: Artwork | None = None
    stored: np.ndarray | None = None

    @classmethod
    def of(cls, values: np.ndarray, valid: np.ndarray | None, raw: bool = False) -> "Picture":
        """Scale (H, W, C) stored values. With ``raw``, none is clipped or rounded."""
        if values.dtype.kind == "f":
            finite = np.isfinite(values).all(axis=2)
            if not (finite if valid is None else finite[valid]).all():
                raise InputError(
                    "the image holds NaN or infinite values; leave them out with mask="
                )
        window = bounding_box(valid, (values.shape[0], values.shape[1]))
        low, high = robust_ranges(values[window], None if valid is None else valid[window])
        span = np.where(high > low, high - low, 1)
        exceeds_float32 = raw and values.itemsize > (4 if values.dtype.kind == "f" else 2)
        pixels = np.empty((len(low), *values.shape[:2]), "f8" if exceeds_float32 else "f4")
        for index, channel in enumerate(np.moveaxis(values, 2, 0)):
            if channel.dtype.kind == "u" and channel.itemsize <= 2:
                levels = _scaled(np.arange(256**channel.itemsize), low[index], span[index], raw)
                _look_up(levels.astype(pixels.dtype), channel, pixels[index])
            else:
                pixels[index] = _scaled(channel, low[index], span[index], raw)
        if valid is not None:
            pixels[:, ~valid] = 0
        return cls(
            pixels=torch.from_numpy(pixels),
            low=torch.from_numpy(low),
            span=torch.from_numpy(span),
            dtype=values.dtype.name,
            valid=None if valid is None else torch.from_numpy(np.ascontiguousarray(valid)),
        )

    @classmethod
    def of_scaled(cls, pixels: Tensor) -> "Picture":
        """From (C, H, W) values that lie in [0, 1] already."""
        return cls(pixels, torch.zeros(len(pixels)), torch.ones(len(pixels)))

    @property
    def size(self) -> Size:
        return self.pixels.shape[1], self.pixels.shape[2]

    @property
    def weight(self) -> Tensor:
        """(H, W): 1 where a pixel counts and 0 where it is masked."""
        if self.valid is None:
            return torch.ones_like(self.pixels[0], dtype=torch.float32)
        return self.valid.float()

    @property
    def area(self) -> int:
        """How many pixels count."""
        return self.size[0] * self.size[1] if self.valid is None else int(self.valid.sum())

    @property
    def flat(self) -> bool:
        return self.artwork is not None

    @property
    def hinted(self) -> bool:
        """Whether the user has said what the segments' numbers mean."""
        return any(hint is not None for hint in (self.scribbles, self.prior, self.start))

    @property
    def ranges(self) -> Tensor:
        """(2, C): the values that count as black and as brightest, as shares of white.

        They are the picture's own, unless its components come from an earlier result.
        """
        if self.start is None or "ranges" not in self.start.parameters:
            return torch.stack([self.low, self.low + self.span]) / self.white
        ranges = torch.from_numpy(self.start.parameters["ranges"])
        if "dtype" not in self.start.report and ranges.shape[1] == 3:
            # Format 1 lists each channel's extremes, which its colours shared.
            return torch.stack([ranges[0].min(), ranges[1].max()])[:, None]
        return ranges

    def intensities(self) -> Tensor:
        """(C, H, W) with ``ranges`` mapped to [0, 1]."""
        own = self.pixels.clamp(0, 1).float()
        if self.start is None:
            return own
        black, brightest = self.ranges * self.white
        extent = torch.where(brightest > black, brightest - black, 1)
        gain, offset = (self.span / extent).to(own), ((self.low - black) / extent).to(own)
        return own * gain[:, None, None] + offset[:, None, None]

    def photograph(self) -> Tensor:
        """(3, H, W) RGB in [0, 1]."""
        if len(self.pixels) not in (1, 3):
            raise InputError(
                f"this model needs a grey or RGB photograph, not {len(self.pixels)} channels; "
                "use model=student, or alpha=true if the last one is opacity"
            )
        return self.intensities().clamp(0, 1).expand(3, -1, -1)

    def given_segments(self, asked: tuple[int, ...] | None) -> int | None:
        """The number of segments that the hints fix, if they do. Scribbles allow more."""
        if not self.hinted:
            return None
        marked = 0 if self.scribbles is None else int(self.scribbles.max()) + 1
        sizes = set(asked or ())
        if self.start is not None:
            # An earlier fit that was asked for the same number may have dropped a component.
            sizes = set() if self.start.report.get("scale") in sizes else sizes
            sizes.add(self.start.n_segments)
        if self.prior is not None:
            sizes.add(len(self.prior))
        count = max(sizes, default=marked)
        if len(sizes) > 1 or marked > count:
            raise InputError(
                "n_segments, scribbles, prior and start disagree on the number of segments "
                f"({sorted(sizes | {marked} - {0})}); leave n_segments out"
            )
        return count

    def cropped(self) -> "Picture":
        """The part inside the mask's bounding box, so that a small area keeps its detail."""
        if self.valid is None:
            return self
        rows, columns = bounding_box(self.valid.numpy(), self.size)
        picture = self._map(lambda maps: maps[..., rows, columns].contiguous())
        return replace(picture, valid=None) if self.valid[rows, columns].all() else picture

    def cleaned(self, raw: bool = False) -> "Picture":
        """A picture of a few colours without its noise, and with its shapes if it is artwork."""
        valid = None if self.valid is None else self.valid.numpy()
        if (inks := find_inks(self.pixels.numpy(), valid)) is None:
            return self
        if raw:
            return replace(self, artwork=find_artwork(inks, valid))
        # The noise widened the range, which the colours themselves now fill.
        counts = np.bincount(inks.colours.ravel())
        common = inks.palette[counts >= min(FEW_PIXELS + 1, int(counts.max()))]
        darkest, extent = float(common.min()), float(np.ptp(common)) or 1.0
        inks = replace(inks, palette=_scaled(inks.palette, darkest, extent, raw).astype("f4"))
        return replace(
            self,
            pixels=torch.from_numpy(inks.pixels if valid is None else inks.pixels * valid),
            low=self.low + darkest * self.span,
            span=extent * self.span,
            artwork=find_artwork(inks, valid),
        )

    def reduced(self, size: Size, raw: bool = False) -> "Picture":
        """The picture as a model sees it, at a size no larger than its own.

        Raw pixels are picked, which keeps their distribution. Artwork is painted afresh from its
        shapes. Anything else is averaged and scaled again, since averaging fades thin lines.
        """
        small = self.at(size, average=not (raw or self.flat))
        if raw:
            return small
        if small.artwork is not None:
            return replace(small, pixels=torch.from_numpy(small.artwork.inks.pixels))
        if size == self.size:
            return small
        valid = None if small.valid is None else small.valid.numpy()
        again = Picture.of(small.pixels.permute(1, 2, 0).numpy(), valid).at(size)
        low, span = small.low + small.span * again.low, small.span * again.span
        return replace(small, pixels=again.pixels, low=low, span=span)

    def at(self, size: Size, average: bool = True) -> "Picture":
        """The picture at another size, with masked pixels filled from the nearest valid ones.

        Filters then see a continuation of the valid area, not an edge at the mask.
        """
        shrink = resize if average else subsample
        pixels, valid = shrink(self.pixels, size), self.valid
        if valid is not None:
            if size != self.size:
                share = shrink(self.weight[None], size)
                if not share.any():
                    return self.at(size)
                pixels, valid = pixels / share.clamp_min(1e-12), share[0] > 0.01 * share.max()
            rows, columns = map(torch.from_numpy, nearest_kept(valid.numpy()))
            pixels = pixels[:, rows, columns]

        def strongest(marks: Tensor | None) -> Tensor | None:
            return None if marks is None else torch.from_numpy(block_max(marks.numpy(), size))

        return replace(
            self,
            pixels=pixels,
            valid=valid,
            scribbles=strongest(self.scribbles),
            prior=None if self.prior is None else resize(self.prior, size),
            contours=strongest(self.contours),
            artwork=self.artwork and self.artwork.at(size),
        )

    def to(self, device: torch.device) -> "Picture":
        return self._map(lambda maps: maps.to(device))

    def _map(self, change: Callable[[Tensor], Any]) -> "Picture":
        names = ("pixels", "valid", "scribbles", "prior", "contours")
        maps = {name: getattr(self, name) for name in names}
        return replace(self, **{name: change(x) for name, x in maps.items() if x is not None})


def _look_up(table: np.ndarray, codes: np.ndarray, out: np.ndarray) -> None:
    """A band of (H, W) codes at a time, since NumPy first widens them to eight bytes each."""
    step = max(1, LOOKED_UP_AT_ONCE // codes.shape[1])
    for top in range(0, len(codes), step):
        table.take(codes[top : top + step], out=out[top : top + step], mode="clip")


def _scaled(values: np.ndarray, low: float, span: float, raw: bool) -> np.ndarray:
    scaled = np.subtract(values, low, dtype=np.float64)
    scaled /= span
    if raw:
        return scaled.clip(-RAW_REACH, RAW_REACH, out=scaled)
    scaled.clip(-HEADROOM, 1 + HEADROOM, out=scaled)
    scaled *= STEPS
    scaled += 1 / 1024  # So that the range's own ends lie safely inside a step.
    return np.floor(scaled, out=scaled) / STEPS
