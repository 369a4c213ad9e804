"""What each pixel looks like, and linear classifiers of that look."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from segprob.contours.backbone import tokens
from segprob.contours.transformer import PATCH
from segprob.core.picture import Picture
from segprob.features.color import Lab
from segprob.numerics.pca import principal_components, standardisation, trimmed_sample
from segprob.numerics.resample import Size, resize, working_size

# The backbone sees the picture at between so many pixels, and with no side longer than this.
LEAST_PIXELS, MOST_PIXELS, LONGEST_SIDE = 500_000, 900_000, 4200
MOST_ENLARGEMENT = 4
AXES = 32
WINDOW, GRAIN_WINDOW = 7, 3
EXAMPLES_PER_CLASS = 1500


class Emphasis(NamedTuple):
    """How a classifier weighs the look.

    colour: the scale of colour and grain, beside a mean of 1 for the backbone's axes.
    decay: those are scaled by this power of their deviations. freedom: the inverse of the ridge.
    """

    colour: float
    decay: float
    freedom: float


FINE, COARSE = Emphasis(3.0, 0.5, 0.002), Emphasis(0.5, 1.0, 0.01)


@dataclass(frozen=True)
class Looks:
    """colour: (7, H, W) standardised Lab, its local mean, and the local grain.

    deep: (AXES, h, w) whitened principal axes of the backbone's tokens, with these ``deviations``.
    """

    colour: Tensor
    deep: Tensor
    deviations: Tensor

    @classmethod
    def of(cls, picture: Picture, backbone: str | None) -> "Looks":
        lab = Lab()(picture)
        grain = (lab[:1] - _local_mean(lab[:1], GRAIN_WINDOW)).abs()
        colour = torch.cat([lab, _local_mean(torch.cat([lab, grain]), WINDOW)])
        colour = standardisation(trimmed_sample(colour, picture.valid))(colour)
        grid = tokens(resize(picture.photograph(), _seen_size(picture.size))[None], backbone)[0]
        axes = principal_components(grid.flatten(1), most=AXES)
        return cls(colour, axes(grid), axes.deviations)

    def logits(self, taught: np.ndarray, emphasis: Emphasis, seed: int) -> Tensor:
        """(K, H, W) from a balanced logistic regression on (H, W) classes, with −1 for unknown."""
        from sklearn.linear_model import LogisticRegression

        count, random = int(taught.max()) + 1, np.random.default_rng(seed)
        members = (np.flatnonzero(taught == label) for label in range(count))
        chosen = np.concatenate([random.choice(pixels, EXAMPLES_PER_CLASS) for pixels in members])
        scale = self.deviations**emphasis.decay
        deep = self.deep * (scale / scale.mean())[:, None, None]
        table = torch.cat([emphasis.colour * self._at(self.colour, chosen), self._at(deep, chosen)])
        fitted = LogisticRegression(alpha=1 / emphasis.freedom, max_iter=300)
        fitted.fit(table.T.cpu().numpy(), taught.flat[chosen])
        rows = torch.from_numpy(np.c_[fitted.coef_, fitted.intercept_]).to(deep)
        rows = torch.cat([-rows, rows]) / 2 if count == 2 else rows
        on_colour, on_deep, bias = rows.split([len(self.colour), len(deep), 1], 1)
        coarse = torch.tensordot(on_deep, deep, 1) + bias[:, :, None]
        fine = torch.tensordot(emphasis.colour * on_colour, self.colour, 1)
        return fine + resize(coarse, (taught.shape[0], taught.shape[1]))

    def _at(self, maps: Tensor, pixels: np.ndarray) -> Tensor:
        """(C, n): maps of any size that cover the picture, at flat indices of its pixels."""
        height, width = self.colour.shape[1:]
        rows, columns = np.divmod(pixels, width)
        places = torch.from_numpy(np.c_[(columns + 0.5) / width, (rows + 0.5) / height]).to(maps)
        grid = 2 * places[None, None] - 1
        return functional.grid_sample(maps[None], grid, "bilinear", "border", False)[0, :, 0]


def _seen_size(size: Size) -> Size:
    least = min(LEAST_PIXELS, MOST_ENLARGEMENT * size[0] * size[1])
    sides = (min(side, LONGEST_SIDE) for side in working_size(size, MOST_PIXELS, least))
    height, width = (max(1, round(side / PATCH)) * PATCH for side in sides)
    return height, width


def _local_mean(maps: Tensor, side: int) -> Tensor:
    for window, padding in (((1, side), (0, side // 2)), ((side, 1), (side // 2, 0))):
        maps = functional.avg_pool2d(maps, window, 1, padding, count_include_pad=False)
    return maps
