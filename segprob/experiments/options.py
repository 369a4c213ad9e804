"""Each command's settings, with their defaults and their help. They import no torch."""

from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field, model_validator

from segprob.io.settings import ImageReading, PredictionReading, Reading, Scoring, TableReading
from segprob.psychophysics.settings import (
    ObserverSettings,
    ReconstructionSettings,
    StimulusSettings,
    TrialSettings,
)
from segprob.schema import Count, Place, Positive, Whole, as_list, option, settings

BSDS500_URL = (
    "https://www2.eecs.berkeley.edu/Research/Projects/CS/vision/grouping/BSR/BSR_bsds500.tgz"
)
Part = Literal["mixture", "layered", "depth", "guided", "observers"]


@settings
class Data(Scoring):
    root: Place = option(None, "Holds images/ and groundTruth/", literal=True)
    split: str | None = option("val", "null for a folder without splits", literal=True)
    limit: Count | None = option(None, "Only the first N images")


@settings
class Options:
    out: Place = option(None, "Output folder; null makes a new one under outputs/", literal=True)


@settings
class ComputeOptions(Options):
    seed: Whole = option(0, "Of every random choice")
    device: Annotated[str, Field(pattern=r"^(cpu|cuda(:\d+)?)$")] | None = option(
        None, "cpu, cuda or cuda:N; null takes CUDA if there is one"
    )
    threads: Count | None = option(None, "CPU threads; null takes this job's share")


@settings
class StreamOptions(ComputeOptions):
    workers: Whole | None = option(
        None, "Threads that read and write beside the model; null uses them on a GPU"
    )
    log_images: Whole = option(3, "Images shown in TensorBoard")
    shard: Whole = option(0, "This job takes every shards-th image, from this one")
    shards: Count = option(1, "How many jobs share the images")

    @model_validator(mode="after")
    def _shard_exists(self) -> "StreamOptions":
        if self.shard >= self.shards:
            raise ValueError(f"shard={self.shard} needs shards={self.shard + 1} or more")
        return self


@settings
class StoreOptions(ComputeOptions):
    data: Data = option(Data(), "")
    store: Place = option(
        None,
        "Per-image records; null is OUT/store, or outputs/benchmark without out=",
        literal=True,
    )


@settings
class SegmentOptions(Reading, StreamOptions):
    mask: Place = option(
        None, "Where to segment: a file, or a folder matched by name", literal=True
    )
    scribbles: Place = option(None, "Likewise: a number for each known segment", literal=True)
    prior: Place = option(None, "Likewise: (K, H, W) starting probabilities", literal=True)
    contours: Place = option(None, "Likewise: boundaries for the layered models", literal=True)
    start: Place = option(None, "Likewise: an earlier result.npz to begin from", literal=True)
    warm_start: bool = option(False, "Begin each image from the result of the one before")
    alternatives: bool = option(True, "Store the other scales too")
    samples: Whole = option(0, "Also write this many samples, as the pages of samples.tif")
    mat: bool = option(False, "Also write result.mat")
    overwrite: bool = option(False, "Replace results of other settings in out")


@settings
class BenchmarkOptions(ImageReading, StreamOptions, StoreOptions):
    samples: Whole = option(16, "Samples scored an image; 0 leaves out samples and boundaries")
    scribbles: bool = option(True, "Give the model the strokes in data.root/scribbles, if any")


@settings
class ScoreOptions(PredictionReading, Options):
    pass


@settings
class PairsOptions(TableReading, Options):
    pass


@settings
class WritingOptions(Options):
    overwrite: bool = option(False, "Replace this command's earlier files in out")


@settings
class StimulusOptions(WritingOptions, StimulusSettings):
    name: Annotated[str, Field(pattern=r"^\w[\w.-]*$")] = option(
        "stimulus", "Writes NAME.png, and its truth as NAME.npz", literal=True
    )


@settings
class TrialsOptions(WritingOptions, TrialSettings):
    pass


@settings
class SimulateOptions(WritingOptions, ObserverSettings):
    pass


@settings
class ReconstructOptions(WritingOptions, ReconstructionSettings):
    pass


@settings
class TrainOptions(ComputeOptions):
    data: Data = option(Data(split="train"), "")
    effort: Positive = option(1.0, "Scales the number of training steps")
    start: Place = option(None, "shipped, or a folder of weights, to go on from", literal=True)
    stages: Annotated[tuple[str, ...], BeforeValidator(as_list), Field(min_length=1)] | None = (
        option(None, "Train only these, and take the others as they are; null trains all")
    )
    overwrite: bool = option(False, "Replace weights of other settings in out")


@settings
class ReproduceOptions(StoreOptions):
    parts: tuple[Part, ...] = option(get_args(Part), "Which results to make")
    labelme: Place = option(None, "A LabelMe folder, for the poster's last columns", literal=True)
    figures: Place = option(None, "A data set whose class 1 is in front, for depth", literal=True)


@settings
class DownloadOptions:
    out: Place = option("data/bsds500", "The folder to unpack into", literal=True)
    url: str = option(BSDS500_URL, "The archive, or a mirror of it", literal=True)
