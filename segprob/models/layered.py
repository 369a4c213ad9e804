"""Settings of the layered Pitman-Yor model of Ghosh and Sudderth."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from segprob.models.base import Folder, Model, SegmentCounts, settings

if TYPE_CHECKING:
    from segprob.segmentation import Segmentation
    from segprob.types import Picture


@settings
class LayeredModel(Model):
    """Occluding layers, scored by EP and found by search. docs/settings.md describes the fields."""

    affinity: Literal["all", "distance", "heuristic", "guided"] = "all"
    n_segments: SegmentCounts | None = None
    superpixels: Annotated[int, Field(ge=2, le=4000)] = 800
    rank: Annotated[int, Field(ge=1, le=256)] = 32
    proposals: Annotated[int, Field(ge=0, le=20_000)] = 200
    chains: Annotated[int, Field(ge=1, le=14)] = 1
    linkage: Annotated[float, Field(gt=0, lt=1)] | None = None
    weights: Folder = None
    backbone: Folder = None

    @property
    def hints(self) -> tuple[str, ...]:
        return () if self.affinity == "distance" else ("contours",)

    def __call__(self, picture: "Picture", seed: int) -> "Segmentation":
        from segprob.layered.fit import fit_scene, scene_of

        if self.affinity == "guided":
            from segprob.guided.layers import scene_of

        return fit_scene(self, picture, scene_of(self, picture, seed), seed)
