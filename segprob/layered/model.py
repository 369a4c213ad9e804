"""The layered Pitman-Yor model of Ghosh and Sudderth."""

from collections.abc import Sequence
from functools import partial

from segprob.contours.cues import Cues
from segprob.core.model import BatchModel
from segprob.core.picture import Picture
from segprob.core.segmentation import Segmentation
from segprob.core.sharing import fit_each
from segprob.layered.fit import fit_scene, fit_shapes
from segprob.layered.scene import cues_for, scene_from
from segprob.layered.settings import LayeredSettings
from segprob.regions.superpixels import flat_segments
from segprob.schema import settings


@settings
class LayeredModel(LayeredSettings, BatchModel):
    """Occluding layers, scored by EP and found by search."""

    def many(self, pictures: Sequence[Picture], seed: int) -> list[Segmentation]:
        """The network sees the batch together. The host then searches each image."""
        shapes = [flat_segments(picture, self.n_segments) for picture in pictures]
        others = [picture for picture, flat in zip(pictures, shapes, strict=True) if flat is None]
        fitted = iter(fit_each(partial(_fit, self, seed), others, cues_for(self, others)))
        return [
            next(fitted) if flat is None else fit_shapes(self, picture, flat, seed)
            for picture, flat in zip(pictures, shapes, strict=True)
        ]


def _fit(model: LayeredSettings, seed: int, picture: Picture, cues: Cues | None) -> Segmentation:
    return fit_scene(model, picture, scene_from(model, picture, cues, seed), seed)
