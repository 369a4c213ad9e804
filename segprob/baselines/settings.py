"""Settings of the baselines, and of the two references that only a benchmark can score."""

from typing import Literal

from segprob.core.settings import ModelSettings
from segprob.schema import Positive, SegmentCounts, settings


@settings
class FelzenszwalbSettings(ModelSettings):
    """A larger ``scale`` gives larger segments."""

    scale: Positive = 400.0


@settings
class NormalizedCutSettings(ModelSettings):
    n_segments: SegmentCounts | None = None


@settings
class MeanShiftSettings(ModelSettings):
    """``bandwidth`` is in Lab over 100."""

    bandwidth: Positive = 0.14


@settings
class ReferenceSettings(ModelSettings):
    source: Literal["gpb", "human"] = "human"
