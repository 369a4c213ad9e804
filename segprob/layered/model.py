"""The layered Pitman-Yor model of Ghosh and Sudderth."""

from threadpoolctl import threadpool_limits

from segprob.core.model import Model
from segprob.core.picture import Picture
from segprob.core.segmentation import Segmentation
from segprob.layered.fit import fit_scene, fit_shapes
from segprob.layered.scene import scene_of
from segprob.layered.settings import LayeredSettings
from segprob.regions.superpixels import flat_segments
from segprob.schema import settings


@settings
class LayeredModel(LayeredSettings, Model):
    """Occluding layers, scored by EP and found by search."""

    def __call__(self, picture: Picture, seed: int) -> Segmentation:
        if (shapes := flat_segments(picture, self.n_segments)) is not None:
            return fit_shapes(self, picture, shapes, seed)
        with threadpool_limits(1, "blas"):  # NumPy's and SciPy's threads would fight torch's.
            return fit_scene(self, picture, scene_of(self, picture, seed), seed)
