"""The guided model's three learned stages, and where their weights are."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from segprob.contours.backbone import Folders
from segprob.contours.cues import Cues, cues_of
from segprob.contours.network import BoundaryNetwork, DeepBoundaryNetwork, LargeBoundaryNetwork
from segprob.core.picture import Picture
from segprob.guided.regions import LearnedGuidance
from segprob.guided.seating import Seating
from segprob.io.weights import load_stage
from segprob.runtime import CPU

GUIDANCE = {
    BoundaryNetwork: "guided_plain",
    DeepBoundaryNetwork: "guided",
    LargeBoundaryNetwork: "guided_large",
}


@dataclass(frozen=True)
class Stages:
    """weights: a folder that ``segprob train`` wrote; None for the shipped ones.

    mirrored: whether the cues are a mean over the image and its mirror image.
    """

    network: type[BoundaryNetwork] = DeepBoundaryNetwork
    weights: str | None = None
    folders: Folders = field(default_factory=Folders)
    mirrored: bool = False

    @classmethod
    def of(cls, model: Any) -> "Stages":
        """For a guided model or a layered one."""
        deep = LargeBoundaryNetwork if getattr(model, "large", False) else DeepBoundaryNetwork
        affinity = getattr(model, "affinity", "guided")
        folders = Folders(model.backbone, getattr(model, "encoder", None))
        network = deep if affinity == "guided" else BoundaryNetwork
        return cls(network, model.weights, folders, mirrored=affinity == "all")

    @property
    def guidance_name(self) -> str:
        return GUIDANCE[self.network]

    def cues(self, pictures: Sequence[Picture]) -> list[Cues]:
        return cues_of(pictures, self.network, self.weights, self.folders, self.mirrored)

    def guidance(self) -> LearnedGuidance:
        return load_stage(LearnedGuidance, self.guidance_name, self.weights, CPU)

    def seating(self) -> Seating:
        """It reads only calibrated probabilities and areas, so both backbones share it."""
        return load_stage(Seating, "seating", self.weights, CPU)
