"""The settings that all models share. Like each family's own, they import no torch."""

from typing import Annotated

from pydantic import Field

from segprob.schema import settings


@settings
class ModelSettings:
    """max_pixels: larger images are reduced to this many pixels, and results enlarged again.

    The default, about 512×512, keeps images near the size at which the models were tuned.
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

    @property
    def most_hinted_pixels(self) -> int:
        """``most_pixels`` for a picture whose segments the user has named."""
        return self.most_pixels
