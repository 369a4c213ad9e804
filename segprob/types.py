"""What models take in: a validated image, with whatever the user knows about it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from segprob.errors import InputError
from segprob.resample import Size, bounding_box, resize, shrink_marks, subsample

if TYPE_CHECKING:
    from segprob.segmentation import Segmentation

UNMARKED = -1
CLIPPED_SHARE = 0.001


@dataclass(frozen=True)
class Picture:
    """An image in a form that no longer depends on how it was stored.

    pixels: (C, H, W), each channel stretched to [0, 1] over the valid pixels.
    low, span: (C,) float64; ``low + span * pixels`` gives the stored values back.
    white: the stored value of full intensity, such as 255.
    valid: (H, W) bool, or None when every pixel counts.
    scribbles: (H, W) segment numbers from 0, and UNMARKED elsewhere.
    prior: (K, H, W) starting probabilities.
    contours: (H, W) boundary strengths in [0, 1].
    start: an earlier result whose components begin the fit.
    flat: whether the image is flat artwork, such as a logo.
    """

    pixels: Tensor
    low: Tensor
    span: Tensor
    white: float = 1.0
    valid: Tensor | None = None
    scribbles: Tensor | None = None
    prior: Tensor | None = None
    contours: Tensor | None = None
    start: "Segmentation | None" = None
    flat: bool = False

    @property
    def size(self) -> Size:
        return self.pixels.shape[1], self.pixels.shape[2]

    @property
    def weight(self) -> Tensor:
        """(H, W): 1 where a pixel counts and 0 where it is masked."""
        if self.valid is None:
            return torch.ones_like(self.pixels[0])
        return self.valid.to(self.pixels.dtype)

    @property
    def hinted(self) -> bool:
        """Whether the user has said what the segments' numbers mean."""
        return any(hint is not None for hint in (self.scribbles, self.prior, self.start))

    @property
    def ranges(self) -> Tensor:
        """(2, C): the values that count as black and as brightest, as shares of white.

        They are the picture's own, unless its components come from an earlier result.
        """
        if self.start is not None and "ranges" in self.start.parameters:
            return torch.from_numpy(self.start.parameters["ranges"])
        return torch.stack([self.low, self.low + self.span]) / self.white

    def intensities(self, jointly: bool = True) -> Tensor:
        """(C, H, W) with ``ranges`` mapped to [0, 1], all channels alike or each by its own."""
        low, high = (self.ranges[0].min(), self.ranges[1].max()) if jointly else self.ranges
        extent = torch.where(high > low, high - low, 1)
        gain = (self.span / self.white / extent).to(self.pixels)
        offset = ((self.low / self.white - low) / extent).to(self.pixels)
        return self.pixels * gain[:, None, None] + offset[:, None, None]

    def given_segments(self, asked: tuple[int, ...] | None) -> int | None:
        """The number of segments that the hints fix, if they do. Scribbles allow more."""
        if not self.hinted:
            return None
        marked = 0 if self.scribbles is None else int(self.scribbles.max()) + 1
        if self.start is not None and self.start.report.get("scale") in (asked or ()):
            asked = None
        sizes = set(asked or ()) | (set() if self.prior is None else {len(self.prior)})
        sizes |= set() if self.start is None else {self.start.n_segments}
        count = max(sizes, default=marked)
        if len(sizes) > 1 or marked > count:
            raise InputError(
                "n_segments, scribbles, prior and start disagree on the number of segments "
                f"({sorted(sizes | {marked} - {0})}); leave n_segments out"
            )
        return count

    def photograph(self) -> Tensor:
        """(3, H, W) RGB in [0, 1], with a contrast that a few hot pixels cannot flatten."""
        if len(self.pixels) not in (1, 3):
            raise InputError(
                f"this model needs a grey or RGB photograph, not {len(self.pixels)} channels; "
                "use model=student"
            )
        image = self.intensities()
        values = (image if self.valid is None else image[:, self.valid]).flatten()
        rank = int(CLIPPED_SHARE * len(values)) + 1
        low, high = values.topk(rank, largest=False).values[-1], values.topk(rank).values[-1]
        if high - low > 1e-5:
            image = (image - low) / (high - low)
        return image.clamp(0, 1).expand(3, -1, -1)

    def at(self, size: Size, average: bool = True) -> "Picture":
        """The picture at another size, with masked pixels filled from the nearest valid ones.

        Filters then see a continuation of the valid area, not an edge at the mask. Without
        ``average``, pixels are picked rather than blended, which keeps their distribution.
        """
        shrink = resize if average else subsample
        pixels, valid = shrink(self.pixels, size), self.valid
        if valid is not None:
            if size != self.size:
                share = shrink(self.weight[None], size)
                if not share.any():
                    return self.at(size)
                pixels, valid = pixels / share.clamp_min(1e-12), share[0] > 0.01 * share.max()
            pixels = _fill_from_nearest(pixels, valid)
        scribbles, prior, contours = self.scribbles, self.prior, self.contours
        if scribbles is not None:
            scribbles = shrink_marks(scribbles, size, UNMARKED)
        if prior is not None:
            prior = resize(prior, size)
        if contours is not None:
            contours = torch.nn.functional.adaptive_max_pool2d(contours[None], size)[0]
        return replace(
            self, pixels=pixels, valid=valid, scribbles=scribbles, prior=prior, contours=contours
        )

    def cropped(self) -> "Picture":
        """The part inside the mask's bounding box, so that a small area keeps its detail."""
        if self.valid is None:
            return self
        rows, columns = bounding_box(self.valid.numpy(), self.size)
        picture = self._map(lambda maps: maps[..., rows, columns].contiguous())
        return replace(picture, valid=None) if self.valid[rows, columns].all() else picture

    def to(self, device: torch.device) -> "Picture":
        return self._map(lambda maps: maps.to(device))

    def _map(self, change: Callable[[Tensor], Any]) -> "Picture":
        names = ("pixels", "valid", "scribbles", "prior", "contours")
        maps = {name: getattr(self, name) for name in names}
        return replace(self, **{name: change(x) for name, x in maps.items() if x is not None})


def _fill_from_nearest(pixels: Tensor, valid: Tensor) -> Tensor:
    from scipy.ndimage import distance_transform_edt

    nearest = distance_transform_edt(~valid.numpy(), return_distances=False, return_indices=True)
    rows, columns = torch.from_numpy(nearest)
    return pixels[:, rows, columns]


@dataclass(frozen=True)
class Sample:
    """One image of a data set, with the files that hold its annotations."""

    id: str
    image: Path
    truths: tuple[Path, ...]
