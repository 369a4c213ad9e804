"""The Student-t mixture over regions, under a kernel G that stops at learned boundaries."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from segprob.mixture.em import MixtureState, Problem, augmented, components_from, em_step
from segprob.numerics.pca import principal_components
from segprob.regions.graph import Graph

# Principal axes kept of each kind of feature. The embedding tells instances apart, so a user's
# classes, which may recur all over the image, go by appearance alone.
INSTANCE_AXES = {"embedding": 6, "deep3": 3, "deep1": 2}
APPEARANCE_AXES = {"texture": 1, "deep3": 4, "deep1": 4}
FLOOR = 0.1
SHARPNESS = 3.0
REACH = 0.5
# A region's vote is its area over this power of its segment's, which spares small segments.
BALANCE = 0.25
# The weight that G keeps for the region itself; without it, thin structures dissolve.
OWN_VOTE = 0.33
START_DOUBT = 1e-3


@dataclass(frozen=True)
class Affinity:
    """G between regions, as an (S, S) matrix whose columns sum to 1."""

    matrix: Tensor
    self_overlap: Tensor

    @classmethod
    def of(cls, kernel: Tensor, vote: Tensor, own: float) -> "Affinity":
        """vote: (S,), each region's weight among its neighbours. own: the weight of itself."""
        weighted = vote[:, None] * kernel
        matrix = weighted.mul_((1 - own) / weighted.sum(0))
        matrix.diagonal().add_(own)
        return cls(matrix, matrix.square().sum(0)[None, None])

    def average(self, maps: Tensor) -> Tensor:
        return maps @ self.matrix

    def select(self, images: Tensor) -> Self:
        return self


@dataclass(frozen=True)
class RegionMixture:
    """features: (D, S). area: (S,), of mean 1. kernel: (S, S), G before it is normalised."""

    features: Tensor
    area: Tensor
    kernel: Tensor
    problem: Problem

    @classmethod
    def of(
        cls, graph: Graph, same: np.ndarray, axes: dict[str, int], device: torch.device
    ) -> "RegionMixture":
        """G is a high power of ``same``, the (S, S) pair probabilities, and fades with distance."""
        features = _features(graph, axes).to(device)
        place = torch.from_numpy(graph.mean("place")).to(device)
        kernel = torch.from_numpy(same).to(device).clamp_min(1e-4) ** SHARPNESS
        kernel *= torch.exp(-torch.cdist(place, place).clamp_max(10) / REACH)
        area = torch.from_numpy(graph.area * len(graph.area)).to(device)
        problem = Problem(augmented(features[None]), area[None, None], floor=FLOOR)
        return cls(features, area, kernel, problem)

    def from_partition(self, labels: np.ndarray, iterations: int) -> list[MixtureState]:
        """The state after each iteration, with one component started on each of (S,) labels."""
        members = torch.nn.functional.one_hot(torch.from_numpy(labels).long()).T.to(self.area)
        vote = self.area / (members @ self.area @ members) ** BALANCE
        prior = Affinity.of(self.kernel, vote, OWN_VOTE)
        return self.run(members, members + START_DOUBT, prior, iterations)

    def run(
        self,
        members: Tensor,
        mixing: Tensor,
        prior: Affinity,
        iterations: int,
        known: Tensor | None = None,
    ) -> list[MixtureState]:
        """EM from (K, S) memberships and mixing; ``known`` pins regions to segments."""
        pinned = None if known is None else known[None]
        problem = replace(self.problem, neighbourhood=prior, known=pinned)
        states = [MixtureState(components_from(problem, members[None], True), (mixing[None],))]
        for _ in range(iterations):
            states.append(em_step(problem, states[-1]))
        return states[1:]


def _features(graph: Graph, axes: dict[str, int]) -> Tensor:
    """(D, S): Lab, and each kind's leading axes. Within a kind, relative scales are kept."""
    kinds = [(graph.mean("lightness", "chroma"), 3), *((graph.mean(n), axes[n]) for n in axes)]
    parts = []
    for means, most in kinds:
        values = torch.from_numpy(means).double().T
        projection = principal_components(values, most=most)
        deviation = projection.deviations
        parts.append(projection(values) * (deviation / deviation[0]).float()[:, None])
    return torch.cat(parts)
