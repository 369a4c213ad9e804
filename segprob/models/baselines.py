"""Settings of the baselines, and of the two references that only a benchmark can score."""

from typing import TYPE_CHECKING, Literal

from segprob.errors import InputError
from segprob.models.base import Model, Positive, SegmentCounts, settings

if TYPE_CHECKING:
    from segprob.segmentation import Segmentation
    from segprob.types import Picture


@settings
class Felzenszwalb(Model):
    """scikit-image's graph-based segmentation; a larger ``scale`` gives larger segments."""

    scale: Positive = 400.0

    def __call__(self, picture: "Picture", seed: int) -> "Segmentation":
        from segprob.baselines import felzenszwalb

        return felzenszwalb(picture, self.scale)


@settings
class NormalizedCut(Model):
    """scikit-learn's multiclass spectral clustering of superpixels."""

    n_segments: SegmentCounts | None = None

    def __call__(self, picture: "Picture", seed: int) -> "Segmentation":
        from segprob.baselines import normalized_cut

        return normalized_cut(picture, self.n_segments or (8, 2, 4, 6, 12, 18), seed)


@settings
class MeanShift(Model):
    """scikit-learn's mean shift of superpixels, in Lab over 100 and position."""

    bandwidth: Positive = 0.14

    def __call__(self, picture: "Picture", seed: int) -> "Segmentation":
        from segprob.baselines import mean_shift

        return mean_shift(picture, self.bandwidth)


@settings
class OneSegment(Model):
    """The floor for every region measure."""

    def __call__(self, picture: "Picture", seed: int) -> "Segmentation":
        from segprob.segmentation import Segmentation

        return Segmentation.from_labels(picture.weight.cpu() * 0)


@settings
class Reference(Model):
    """gPb from a data set's ``ucm2`` files, or each annotator against the others."""

    source: Literal["gpb", "human"] = "human"

    def __call__(self, picture: "Picture", seed: int) -> "Segmentation":
        raise InputError(f"model={self.source} comes from a data set; use it in segprob benchmark")
