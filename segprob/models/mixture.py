"""Settings of the mixtures of Vacher, Mamassian and Coen-Cagli."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, Field

from segprob.models.base import Count, Folder, Model, NonNegative, Positive, SegmentCounts, settings
from segprob.registry import check_features

if TYPE_CHECKING:
    from segprob.segmentation import Segmentation
    from segprob.types import Picture

AUTOMATIC_COUNTS = tuple(range(2, 10))


@settings
class StudentMixture(Model):
    """A mixture of Student-t or Gaussian components, with or without the spatial prior.

    docs/settings.md describes the fields.
    """

    n_segments: SegmentCounts | None = None
    family: Literal["student", "gaussian"] = "student"
    spatial_prior: bool = True
    sigma: Annotated[float, Field(ge=0.3, le=200)] = 4.25
    kernel: Any = None
    features: Annotated[Any, AfterValidator(check_features)] = ("rgb", "steerable")
    orientations: Annotated[int, Field(ge=1, le=32)] = 4
    scales: Annotated[int, Field(ge=1, le=8)] = 1
    backbone: Folder = None
    variance: Annotated[float, Field(gt=0, le=1)] = 0.999
    floor: Positive | None = None
    warmup: Annotated[int, Field(ge=0)] = 40
    max_iterations: Count = 100
    tolerance: NonNegative = 1e-3
    restarts: Annotated[int, Field(ge=1, le=32)] = 1
    refit: bool = True
    history: bool = False
    compile: bool = False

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
        """The floor on Σ. The defaults for photographs scored best on BSDS train."""
        tails_suffice = self.family == "student" and not self.spatial_prior
        return self.floor or (1e-4 if self.raw else 0.003 if tails_suffice else 0.05)

    def memory(self, picture: "Picture") -> int:
        components = sum(self.n_segments or AUTOMATIC_COUNTS) * self.restarts
        channels = len(picture.pixels) + self.orientations * self.scales
        maps = 6 + (self.max_iterations + self.warmup) * self.history
        return 4 * picture.size[0] * picture.size[1] * (maps * components + 16 * channels)

    def __call__(self, picture: "Picture", seed: int) -> "Segmentation":
        return self.many([picture], seed)[0]

    def many(self, pictures: Sequence["Picture"], seed: int) -> list["Segmentation"]:
        from segprob.mixture.fit import fit_pictures

        return fit_pictures(self, pictures, seed)
