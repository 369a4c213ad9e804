"""What every model is: frozen, validated settings that can be called on a picture."""

from collections.abc import Sequence

from segprob.core.picture import Picture
from segprob.core.segmentation import Segmentation
from segprob.core.settings import ModelSettings
from segprob.schema import settings


@settings
class Model(ModelSettings):
    """A segmenter that takes one picture at a time. Subclasses write ``__call__``."""

    def memory(self, picture: Picture) -> int:
        """Roughly the bytes that one picture takes in a batch."""
        return 1000 * picture.size[0] * picture.size[1]

    def __call__(self, picture: Picture, seed: int) -> Segmentation:
        """Segment a picture that is at its working size and on its device."""
        raise NotImplementedError

    def many(self, pictures: Sequence[Picture], seed: int) -> list[Segmentation]:
        return [self(picture, seed) for picture in pictures]


@settings
class BatchModel(Model):
    """A segmenter that shares work between pictures. Subclasses write ``many``.

    On a GPU, two threads may be inside it at once.
    """

    def __call__(self, picture: Picture, seed: int) -> Segmentation:
        return self.many([picture], seed)[0]

    def many(self, pictures: Sequence[Picture], seed: int) -> list[Segmentation]:
        raise NotImplementedError
