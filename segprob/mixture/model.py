"""The mixtures of Vacher, Mamassian and Coen-Cagli."""

from collections.abc import Sequence

from segprob.core.model import BatchModel
from segprob.core.picture import Picture
from segprob.core.segmentation import Segmentation
from segprob.mixture.em import DEVICE_CHUNK_VALUES
from segprob.mixture.fit import fit_pictures
from segprob.mixture.settings import AUTOMATIC_COUNTS, MixtureSettings
from segprob.numerics.quadratics import MOST_LIFTED
from segprob.schema import settings

# Working float32 maps for each component, and for each feature.
MAPS_PER_COMPONENT, MAPS_PER_FEATURE = 6, 16
# So many arrays of a chunk's size are alive at once.
CHUNK_ARRAYS = 4


@settings
class StudentMixture(MixtureSettings, BatchModel):
    """A mixture of Student-t or Gaussian components, with or without the spatial prior."""

    def memory(self, picture: Picture) -> int:
        components = sum(self.n_segments or AUTOMATIC_COUNTS) * self.restarts
        features = len(picture.pixels) + self.orientations * self.scales
        kept = self.max_iterations + self.warmup if self.history else 0
        maps = (MAPS_PER_COMPONENT + kept) * components + MAPS_PER_FEATURE * features
        pixels = picture.size[0] * picture.size[1]
        # Too many features to lift once take more values for each site of a chunk.
        width = components if features < MOST_LIFTED else features * max(components, features)
        copies = CHUNK_ARRAYS * min(DEVICE_CHUNK_VALUES, pixels * width)
        return 4 * (pixels * maps + copies)

    def many(self, pictures: Sequence[Picture], seed: int) -> list[Segmentation]:
        return fit_pictures(self, pictures, seed)
