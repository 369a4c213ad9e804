"""Deep features for the plain mixtures."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from segprob.contours.backbone import tokens
from segprob.contours.transformer import PATCH, WIDTH
from segprob.core.picture import Picture
from segprob.numerics.pca import principal_components
from segprob.numerics.resample import resize, working_size


@dataclass(frozen=True)
class Dino:
    """The first principal components of DINOv2's last block, scaled to weigh as colour does."""

    components: int = 6
    deviation: float = 0.15
    backbone: str | None = None

    def __call__(self, picture: Picture) -> Tensor:
        height, width = working_size(picture.size, 400_000, least=50_000)
        size = max(1, round(height / PATCH)) * PATCH, max(1, round(width / PATCH)) * PATCH
        grid = tokens(resize(picture.photograph(), size)[None], self.backbone)[0, -WIDTH:]
        axes = principal_components(grid.flatten(1).double(), most=self.components)
        maps = functional.interpolate(axes(grid)[None], picture.size, mode="bicubic")
        return self.deviation * maps[0]
