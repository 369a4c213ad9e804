"""What every model is: frozen, validated settings that can be called on a picture."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, dataclass_transform

import pydantic
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from segprob.errors import MAX_SEGMENTS

if TYPE_CHECKING:
    from segprob.segmentation import Segmentation
    from segprob.types import Picture


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _as_counts(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return value if isinstance(value, list | tuple | range | set) else [value]


def _as_text(value: Any) -> Any:
    return str(value) if hasattr(value, "__fspath__") else value


Count = Annotated[int, BeforeValidator(_not_boolean), Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Folder = Annotated[str | None, BeforeValidator(_as_text)]
SegmentCounts = Annotated[
    tuple[Annotated[Count, Field(le=MAX_SEGMENTS)], ...],
    BeforeValidator(_as_counts),
    Field(min_length=1),
    AfterValidator(lambda counts: tuple(sorted(set(counts)))),
]


@dataclass_transform(frozen_default=True, kw_only_default=True)
def settings(cls: Any) -> Any:
    """Make a class a frozen dataclass whose fields are checked against their annotations."""
    config = ConfigDict(extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True)
    return pydantic.dataclasses.dataclass(cls, frozen=True, kw_only=True, config=config)


@settings
class Model:
    """A segmenter. Subclasses write ``__call__``, and ``many`` if they can share work.

    max_pixels: larger images are reduced to this many pixels, and results enlarged again. The
        default, about 512×512, keeps images near the size at which the models were tuned.
    """

    max_pixels: Annotated[int, Field(ge=64)] | None = None

    @property
    def hints(self) -> tuple[str, ...]:
        """Which of scribbles, prior, contours and start the model can use."""
        return ()

    @property
    def raw(self) -> bool:
        """Whether the channels are data, to be picked and not blended when an image shrinks."""
        return False

    @property
    def most_pixels(self) -> int:
        return self.max_pixels or 270_000

    def memory(self, picture: "Picture") -> int:
        """Roughly the bytes that one picture takes in a batch."""
        return 1000 * picture.size[0] * picture.size[1]

    def __call__(self, picture: "Picture", seed: int) -> "Segmentation":
        """Segment a picture that is at its working size and on its device."""
        raise NotImplementedError

    def many(self, pictures: Sequence["Picture"], seed: int) -> list["Segmentation"]:
        return [self(picture, seed) for picture in pictures]
