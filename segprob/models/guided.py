"""Settings of the guided model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from segprob.models.base import Folder, Model, SegmentCounts, settings

if TYPE_CHECKING:
    from segprob.segmentation import Segmentation
    from segprob.types import Picture


@settings
class GuidedModel(Model):
    """The mixture on learned features and boundaries. docs/settings.md describes the fields."""

    n_segments: SegmentCounts | None = None
    detail: Annotated[float, Field(ge=0, le=1)] = 0.5
    superpixels: Annotated[int, Field(ge=2, le=4000)] = 500
    iterations: Annotated[int, Field(ge=1, le=100)] = 2
    history: bool = False
    weights: Folder = None
    backbone: Folder = None

    @property
    def hints(self) -> tuple[str, ...]:
        return ("scribbles", "prior")

    def __call__(self, picture: "Picture", seed: int) -> "Segmentation":
        return self.many([picture], seed)[0]

    def many(self, pictures: Sequence["Picture"], seed: int) -> list["Segmentation"]:
        from segprob.guided.fit import fit_pictures

        return fit_pictures(self, pictures, seed)
