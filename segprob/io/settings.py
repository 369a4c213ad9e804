"""Settings that decide what a file leaves open. docs/formats.md says when each is asked for."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from segprob.schema import Positive, option, settings

TruthKind = Literal["auto", "labels", "boundaries"]
PredictionKind = Literal["auto", "labels", "boundaries", "dark_boundaries"]
Tolerance = Annotated[float, Field(gt=0, le=0.05)]
BSDS_TOLERANCE = 0.0075


def _as_word(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


Word = Annotated[str | None, BeforeValidator(_as_word)]


@settings
class ImageReading:
    channel_axis: Annotated[int, Field(ge=-3, le=2)] | None = option(
        None, "The axis of an array or stack that holds its channels"
    )
    alpha: bool | None = option(None, "Whether the last channel is opacity, or data")
    palette: bool | None = option(None, "Whether a colour table applies, or the stored numbers")


@settings
class Reading(ImageReading):
    white: Positive | None = option(None, "Full intensity, to match an image's units to start's")
    mask_threshold: float | None = option(None, "Keep the pixels whose mask is above this")
    unmarked: int | None = option(None, "The scribble map's value, or grey, for no stroke")


@settings
class Scoring:
    truth_kind: TruthKind = option("auto", "Whether truths are labels or boundaries")
    ignore: int | None = option(None, "A ground-truth label to leave out of the scores")
    tolerance: Tolerance = option(BSDS_TOLERANCE, "F_b's reach, as a share of the diagonal")


@settings
class PredictionReading(Scoring):
    kind: PredictionKind = option("auto", "labels, boundaries, or dark_boundaries on white")
    thresholds: Annotated[int, Field(ge=1, le=1000)] = option(
        99, "Levels for ucm2 and soft boundary maps"
    )


@settings
class Columns:
    row1: Word = option(None, "The column of the first pixel's row, or y", literal=True)
    col1: Word = option(None, "The column of its column, or x", literal=True)
    row2: Word = option(None, "The column of the second pixel's row, or y", literal=True)
    col2: Word = option(None, "The column of its column, or x", literal=True)
    same: Word = option(None, "The column of the answer", literal=True)
    image: Word = option(None, "The column of the image's name", literal=True)
    subject: Word = option(None, "The column of who answered", literal=True)
    time: Word = option(None, "The column of the reaction time, in any unit", literal=True)


@settings
class TableReading:
    origin: Literal[0, 1] = option(0, "The number of the first row and column; 1 for MATLAB")
    units: Literal["pixels", "fractions", "centred"] | None = option(
        None, "pixels; fractions of the image; or centred, pixels from its middle with y up"
    )
    columns: Columns = option(Columns(), "")
    same_key: Word = option(None, "The answer that means same, such as f", literal=True)
    different_key: Word = option(None, "The answer that means different", literal=True)
    encoding: Word = option(None, "Such as cp1252; null is UTF-8, or what the file marks")
