"""Each command's settings, checked before torch loads. ``configs`` explains each."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from segprob.models.base import Count, Folder, Positive, settings

Whole = Annotated[int, Field(ge=0)]


@settings
class Data:
    root: Folder = None
    split: str | None = "val"
    limit: Count | None = None
    ignore: int | None = None


@settings
class Options:
    out: Folder = None


@settings
class ComputeOptions(Options):
    seed: Whole = 0
    device: Annotated[str, Field(pattern=r"^(cpu|cuda(:\d+)?)$")] | None = None
    threads: Count | None = None


@settings
class StreamOptions(ComputeOptions):
    workers: Whole | None = None
    log_images: Whole = 3
    shard: Whole = 0
    shards: Count = 1

    @model_validator(mode="after")
    def _shard_exists(self) -> "StreamOptions":
        if self.shard >= self.shards:
            raise ValueError(f"shard={self.shard} needs shards={self.shard + 1} or more")
        return self


@settings
class SegmentOptions(StreamOptions):
    mask: Folder = None
    scribbles: Folder = None
    prior: Folder = None
    contours: Folder = None
    start: Folder = None
    warm_start: bool = False
    alternatives: bool = True
    mat: bool = False
    overwrite: bool = False


@settings
class BenchmarkOptions(StreamOptions):
    data: Data
    store: Folder = None


@settings
class ScoreOptions(Options):
    kind: Literal["auto", "labels", "boundaries"] = "auto"
    thresholds: Annotated[int, Field(ge=1, le=1000)] = 99
    ignore: int | None = None


@settings
class PairsOptions(Options):
    origin: Literal[0, 1] = 0


@settings
class TrainOptions(ComputeOptions):
    data: Data
    effort: Positive = 1.0


@settings
class ReproduceOptions(ComputeOptions):
    data: Data
    parts: tuple[Literal["mixture", "layered", "guided"], ...] = ("mixture", "layered", "guided")
    labelme: Folder = None
    store: Folder = None


@settings
class DownloadOptions(Options):
    url: str
