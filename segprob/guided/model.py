"""The guided model."""

from collections.abc import Sequence

from segprob.core.model import BatchModel
from segprob.core.picture import Picture
from segprob.core.segmentation import Segmentation
from segprob.guided.fit import fit_pictures
from segprob.guided.settings import GuidedSettings
from segprob.schema import settings


@settings
class GuidedModel(GuidedSettings, BatchModel):
    """A learned posterior over partitions."""

    def many(self, pictures: Sequence[Picture], seed: int) -> list[Segmentation]:
        return fit_pictures(self, pictures, seed)
