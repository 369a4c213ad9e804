"""The layered Pitman-Yor model of Ghosh and Sudderth."""

from collections.abc import Sequence

from segprob.core.model import BatchModel
from segprob.core.picture import Picture
from segprob.core.segmentation import Segmentation
from segprob.layered.fit import fit_scene, fit_shapes
from segprob.layered.scene import cues_for, scene_from
from segprob.layered.settings import LayeredSettings
from segprob.regions.superpixels import flat_segments
from segprob.runtime import on_threads, one_blas_thread, spare_threads
from segprob.schema import settings


@settings
class LayeredModel(LayeredSettings, BatchModel):
    """Occluding layers, scored by EP and found by search."""

    def many(self, pictures: Sequence[Picture], seed: int) -> list[Segmentation]:
        """The network sees the batch together. After a GPU has, threads share the searches."""
        shapes = [flat_segments(picture, self.n_segments) for picture in pictures]
        others = [index for index, flat in enumerate(shapes) if flat is None]
        cues = dict(zip(others, cues_for(self, [pictures[n] for n in others]), strict=True))

        def fit(index: int) -> Segmentation:
            picture, flat = pictures[index], shapes[index]
            if flat is not None:
                return fit_shapes(self, picture, flat, seed)
            return fit_scene(self, picture, scene_from(self, picture, cues[index], seed), seed)

        threads = spare_threads(pictures[0].pixels.device)
        with one_blas_thread:
            return list(on_threads(fit, range(len(pictures)), threads))
