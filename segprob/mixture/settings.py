"""Settings of the mixtures of Vacher, Mamassian and Coen-Cagli."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from segprob.core.settings import ModelSettings
from segprob.registry import check_features
from segprob.schema import Count, NonNegative, Place, Positive, SegmentCounts, Whole, settings

AUTOMATIC_COUNTS = tuple(range(2, 10))
# Default floors on Σ. Those for photographs scored best on BSDS train.
FLOOR, FLOOR_WITH_TAILS_ALONE, MOST_RAW_FLOOR = 0.05, 0.003, 1e-4


@settings
class MixtureSettings(ModelSettings):
    """docs/settings.md describes the fields."""

    n_segments: SegmentCounts | None = None
    family: Literal["student", "gaussian"] = "student"
    spatial_prior: bool = True
    sigma: Annotated[float, Field(ge=0.3, le=200)] = 4.25
    kernel: Any = None
    features: Annotated[Any, AfterValidator(check_features)] = ("rgb", "steerable")
    orientations: Annotated[int, Field(ge=1, le=32)] = 4
    scales: Annotated[int, Field(ge=1, le=8)] = 1
    backbone: Place = None
    variance: Annotated[float, Field(gt=0, le=1)] = 0.999
    floor: Positive | None = None
    local_start: bool = True
    warmup: Whole = 40
    max_iterations: Count = 100
    tolerance: NonNegative = 1e-3
    restarts: Annotated[int, Field(ge=1, le=32)] = 1
    refit: bool = True
    history: bool = False

    @property
    def hints(self) -> tuple[str, ...]:
        return ("scribbles", "prior", "start")

    @property
    def most_pixels(self) -> int:
        return self.max_pixels or (1_100_000 if self.raw else 400_000)

    @property
    def raw(self) -> bool:
        return self.features == ("raw",)

    @property
    def ridge(self) -> float:
        """The floor on Σ. Raw data's default is lowered further, to below its own noise."""
        if self.floor or self.raw:
            return self.floor or MOST_RAW_FLOOR
        tails_alone = self.family == "student" and not self.spatial_prior
        return FLOOR_WITH_TAILS_ALONE if tails_alone else FLOOR
