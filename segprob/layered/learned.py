"""What ``segprob train`` learns for the layered models, one class for each prior."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from segprob.io.weights import load_stage
from segprob.layered.likelihood import Terms
from segprob.layered.settings import LayeredSettings
from segprob.numerics.classifier import Classifier
from segprob.runtime import CPU

AGREEMENT_INPUTS = 5


class Learned(nn.Module):
    """pitman_yor: α_a and α_b. pseudocounts: ρ for colour and texture. weights: of the Terms.

    pairs: the prior probability that two sites share a segment. agreement: the same after search.
    """

    file: ClassVar[str] = "layered"
    pair_inputs: ClassVar[int] = 11
    pitman_yor: Tensor
    pseudocounts: Tensor
    weights: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("pitman_yor", torch.zeros(2))
        self.register_buffer("pseudocounts", torch.zeros(2))
        self.register_buffer("weights", torch.zeros(len(Terms._fields)))
        self.pairs = Classifier(self.pair_inputs) if self.pair_inputs else None
        self.agreement = Classifier(AGREEMENT_INPUTS)
        self.register_load_state_dict_pre_hook(_add_later_terms)


def _add_later_terms(module: nn.Module, state: dict[str, Tensor], *_: Any) -> None:
    """Release 0.1's files weigh only the first four Terms."""
    if (weights := state.get("weights")) is not None and weights.shape == (4,):
        state["weights"] = nn.functional.pad(weights, (0, len(Terms._fields) - len(weights)))


class LearnedPoster(Learned):
    file = "layered_all"


class LearnedDistance(Learned):
    file, pair_inputs = "layered_dist", 3


class LearnedHeuristic(Learned):
    file, pair_inputs = "layered_heur", 0


class LearnedGuided(Learned):
    file, pair_inputs = "layered_guided", 13


KINDS: dict[str, type[Learned]] = {
    "all": Learned,
    "poster": LearnedPoster,
    "distance": LearnedDistance,
    "heuristic": LearnedHeuristic,
    "guided": LearnedGuided,
}


def learned_for(model: LayeredSettings) -> Learned:
    kind = KINDS[model.affinity]
    return load_stage(kind, kind.file, model.weights, CPU)
