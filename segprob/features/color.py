"""Features that are the pixel's own values."""

from dataclasses import dataclass

from torch import Tensor

from segprob.core.picture import Picture


@dataclass(frozen=True)
class Rgb:
    """Colour in [0, 1]. Channels that are not a photograph's are stretched one by one."""

    def __call__(self, picture: Picture) -> Tensor:
        values = picture.intensities()
        return values.expand(3, -1, -1) if len(values) == 1 else values


@dataclass(frozen=True)
class Lab:
    """CIELAB over 100. Grey has a and b of exactly 0, not the conversion's rounding error."""

    def __call__(self, picture: Picture) -> Tensor:
        from kornia.color import rgb_to_lab  # The mixtures' default features do without kornia.

        lab = rgb_to_lab(picture.photograph()) / 100
        lab[1:] *= len(picture.pixels) > 1
        return lab


@dataclass(frozen=True)
class Raw:
    """The channels in their stored units, as float64."""

    def __call__(self, picture: Picture) -> Tensor:
        low, span = (
            x.to(picture.pixels.device)[:, None, None] for x in (picture.low, picture.span)
        )
        return low + span * picture.pixels
