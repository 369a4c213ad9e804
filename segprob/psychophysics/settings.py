"""Settings of an experiment's steps, in Python and in the shell. They import no torch."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from segprob.io.settings import TableReading, Word
from segprob.schema import Count, NonNegative, Positive, Whole, as_list, option, settings

MOST_SIDE, MOST_SEGMENTS, MOST_TRIALS = 8192, 16, 1_000_000
Side = Annotated[Count, Field(le=MOST_SIDE)]
Segments = Annotated[Count, Field(le=MOST_SEGMENTS)]
Each = BeforeValidator(as_list)
Frequency = Annotated[float, Field(gt=0, le=0.5)]
Share = Annotated[float, Field(ge=0, le=1)]


@settings
class StimulusSettings:
    """Those from ``orientation`` to ``contrast`` take one value, or one for each segment."""

    size: tuple[Side, Side] | None = option(None, "[height,width]; null is layout's, or [256,256]")
    n_segments: Segments | None = option(None, "null is as many as the lists have, or 2")
    layout: Any = option(None, "Your own labels, or (K, H, W) probabilities", literal=True)
    texture: Literal["noise", "bar", "cross", "ell", "dot", "ring"] = option(
        "noise", "Filtered noise, or elements: bar, cross, ell, dot or ring"
    )
    orientation: Annotated[tuple[float, ...], Each] | None = option(
        None, "Degrees anticlockwise from horizontal; null spreads them evenly"
    )
    spread: Annotated[tuple[NonNegative, ...], Each] = option((10.0,), "Orientation's deviation")
    frequency: Annotated[tuple[Frequency, ...], Each] = option(
        (0.08,), "Cycles a pixel, or elements a pixel along a row"
    )
    bandwidth: Annotated[tuple[Positive, ...], Each] = option(
        (0.4,), "The deviation of noise's frequency, in octaves"
    )
    contrast: Annotated[tuple[Share, ...], Each] = option(
        (0.3,), "Over the mean grey: noise's deviation, or the elements' increment"
    )
    softness: NonNegative = option(0.0, "The deviation in pixels by which borders are blurred")
    seed: Whole = option(0, "Of the layout and the texture")


@settings
class TrialSettings:
    design: Literal["grid", "disputed"] = option(
        "grid", "grid, on images; or disputed, the pairs on which two results differ most"
    )
    grid: Annotated[int, Field(ge=2, le=200)] = option(20, "N, the grid's points on a side")
    n_segments: Segments = option(3, "K; the grid has about K·N² pairs")
    count: Annotated[Count, Field(le=5000)] = option(100, "Disputed pairs an image")
    repeats: Count = option(1, "How often each pair is shown")
    seed: Whole = option(0, "Of the pairs and their order")


@settings
class ObserverSettings:
    subjects: Annotated[Count, Field(le=1000)] = option(1, "Simulated observers")
    lapse: Share = option(0.0, "The share of trials answered by a coin")
    bias: float = option(0.0, "Added to the log-odds of answering same")
    seed: Whole = option(0, "Of their answers")


@settings
class ReconstructionSettings(TableReading):
    size: tuple[Side, Side] | None = option(None, "[height,width] of the image that was judged")
    n_segments: Annotated[tuple[Segments, ...], Each, Field(min_length=1)] | None = option(
        None, "K, or a list to choose among; null chooses from 1 to 8"
    )
    smoothness: Positive | None = option(None, "The penalty on bending; null cross-validates it")
    features: Any = option(None, "(D, H, W) maps that the logits are linear in", literal=True)
    image: Word = option(None, "Whose trials to use, if the table has several", literal=True)
    subject: Word = option(None, "Likewise; all pools them", literal=True)
    seed: Whole = option(0, "Of the starts and the folds")
