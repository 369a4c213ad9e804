"""Settings of the guided model."""

from typing import Annotated

from pydantic import Field

from segprob.core.settings import ModelSettings
from segprob.schema import Place, SegmentCounts, settings


@settings
class GuidedSettings(ModelSettings):
    """docs/settings.md describes the fields."""

    n_segments: SegmentCounts | None = None
    detail: Annotated[float, Field(ge=0, le=1)] = 0.5
    superpixels: Annotated[int, Field(ge=2, le=4000)] = 500
    iterations: Annotated[int, Field(ge=1, le=100)] = 8
    history: bool = False
    large: bool = False
    weights: Place = None
    backbone: Place = None
    encoder: Place = None

    @property
    def hints(self) -> tuple[str, ...]:
        return ("scribbles", "prior")

    @property
    def most_hinted_pixels(self) -> int:
        return self.max_pixels or 1_300_000
