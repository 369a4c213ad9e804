"""Settings of the layered Pitman-Yor model of Ghosh and Sudderth."""

from typing import Annotated, Literal

from pydantic import Field

from segprob.core.settings import ModelSettings
from segprob.schema import Place, SegmentCounts, settings


@settings
class LayeredSettings(ModelSettings):
    """docs/settings.md describes the fields."""

    affinity: Literal["all", "poster", "distance", "heuristic", "guided"] = "all"
    n_segments: SegmentCounts | None = None
    superpixels: Annotated[int, Field(ge=2, le=4000)] = 800
    rank: Annotated[int, Field(ge=1, le=256)] = 32
    proposals: Annotated[int, Field(ge=0, le=20_000)] = 80
    chains: Annotated[int, Field(ge=1, le=14)] = 1
    linkage: Annotated[float, Field(gt=0, lt=1)] | None = None
    weights: Place = None
    backbone: Place = None

    @property
    def cued(self) -> bool:
        """Whether the model has our additions to the poster's."""
        return self.affinity in ("all", "guided")

    @property
    def hints(self) -> tuple[str, ...]:
        return () if self.affinity == "distance" else ("contours",)
