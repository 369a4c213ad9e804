"""A Student-t mixture of the look of regions, under a kernel G that stops at learned boundaries."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from segprob.core.picture import Picture
from segprob.guided.posterior import RegionPosterior
from segprob.mixture.em import MixtureState, Problem, augmented, components_from, em_step
from segprob.mixture.initialize import known_segments, scribbled_memberships
from segprob.numerics.groups import group_means
from segprob.numerics.pca import principal_components
from segprob.regions.graph import Graph

# Principal axes kept of each kind of feature. The embedding is left out: it tells instances
# apart, and a user's classes may recur all over the image.
AXES = {("lightness", "chroma"): 3, ("texture",): 1, ("deep3",): 4, ("deep1",): 4}
FLOOR = 0.1
SHARPNESS = 3.0
REACH = 0.5
# The weight that G keeps for the region itself when classes are scribbled, since one may recur as
# small, separate objects, which their surroundings would outvote.
SCRIBBLED_OWN_VOTE = 0.4
LEAST_MIXING = 0.02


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
    def of(cls, graph: Graph, same: np.ndarray, device: torch.device) -> "RegionMixture":
        """G is a high power of ``same``, the (S, S) pair probabilities, and fades with distance."""
        features = _features(graph).to(device)
        place = torch.from_numpy(graph.mean("place")).to(device)
        kernel = torch.from_numpy(same).to(device).clamp_min(1e-4) ** SHARPNESS
        kernel *= torch.exp(-torch.cdist(place, place).clamp_max(10) / REACH)
        area = torch.from_numpy(graph.area * len(graph.area)).to(device)
        problem = Problem(augmented(features[None]), len(features), area[None, None], floor=FLOOR)
        return cls(features, area, kernel, problem)

    def run(
        self, members: Tensor, mixing: Tensor, iterations: int, known: Tensor | None
    ) -> list[Tensor]:
        """Each iteration's (K, S) p, from memberships and mixing; ``known`` pins regions."""
        # Dividing by the root of what is alike spares small segments.
        vote = self.area / (self.area @ self.kernel).sqrt()
        prior = Affinity.of(self.kernel, vote, own=0.0 if known is None else SCRIBBLED_OWN_VOTE)
        problem = replace(
            self.problem, neighbourhood=prior, known=None if known is None else known[None]
        )
        components = components_from(problem, members[None], heavy_tailed=True)
        state, frames = MixtureState.single(components, mixing[None]), []
        for _ in range(iterations):
            state = em_step(problem, state)
            frames.append(state.mixing[0].clone())
        return frames


def class_frames(
    posterior: RegionPosterior, picture: Picture, count: int, iterations: int
) -> list[np.ndarray]:
    """Each iteration's (K, S) probabilities of the classes that the picture's hints name."""
    regions, weight = posterior.regions, picture.weight.cpu().numpy()
    mixture = RegionMixture.of(regions.graph, posterior.same, picture.pixels.device)

    def pooled(maps: Tensor) -> Tensor:
        means = group_means(regions.sites, weight, maps.flatten(1).T.cpu().numpy())
        return torch.from_numpy(means.T).to(mixture.area)

    known = None
    if picture.scribbles is not None:
        known = pooled(known_segments(picture.scribbles, count)).sign()
        members = scribbled_memberships(mixture.features.T, mixture.area, known, posterior.seed)
        likest_member = (torch.from_numpy(posterior.same).to(known) * members[:, None]).amax(2)
        mixing = LEAST_MIXING + likest_member
    if picture.prior is not None:
        members = mixing = pooled(picture.prior) + 1e-6
    return [(p / p.sum(0)).cpu().numpy() for p in mixture.run(members, mixing, iterations, known)]


def _features(graph: Graph) -> Tensor:
    """(D, S): Lab, and each kind's leading axes. Within a kind, relative scales are kept."""
    parts = []
    for groups, most in AXES.items():
        values = torch.from_numpy(graph.mean(*groups)).double().T
        projection = principal_components(values, most=most)
        deviation = projection.deviations
        parts.append(projection(values) * (deviation / deviation[0]).float()[:, None])
    return torch.cat(parts)
