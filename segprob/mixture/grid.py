"""A batch of prepared pictures, at full size or coarsened, as a problem for EM."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from segprob.mixture import initialize
from segprob.mixture.choose import contenders
from segprob.mixture.em import MixtureState, Problem, augmented
from segprob.mixture.iterate import Fit, iterate
from segprob.mixture.layout import Layout
from segprob.mixture.prepare import Prepared, kernel_factors
from segprob.mixture.prior import Convolution
from segprob.mixture.settings import MixtureSettings
from segprob.numerics.resample import Size


@dataclass(frozen=True)
class Grid:
    """A batch at one pixel of each cell of side ``stride``.

    features: (B, D, h, w). weight: (B, 1, h, w). counts: the values of K that are fitted.
    """

    model: MixtureSettings
    items: list[Prepared]
    features: Tensor
    weight: Tensor
    counts: tuple[int, ...]
    stride: int = 1

    @classmethod
    def of(cls, model: MixtureSettings, items: list[Prepared], counts: tuple[int, ...]) -> "Grid":
        features = pad_sequence([item.features for item in items], batch_first=True)
        weight = torch.stack([item.picture.weight for item in items])[:, None]
        return cls(model, items, features, weight, counts)

    def coarsened(self, stride: int, seed: int) -> "Grid":
        sites = initialize.stratified_sites(self.size, stride, seed).to(self.features.device)
        features, weight = (maps.flatten(2)[:, :, sites] for maps in (self.features, self.weight))
        return replace(self, features=features, weight=weight, stride=stride)

    @property
    def size(self) -> Size:
        return self.features.shape[2], self.features.shape[3]

    @cached_property
    def valid(self) -> Sequence[Tensor | None]:
        """For each image, its (N,) sites that count, on the host."""
        if self.items[0].picture.valid is None:
            return [None] * len(self.items)
        return (self.weight.flatten(1) > 0).cpu().unbind()

    @cached_property
    def layout(self) -> Layout:
        restarts = 1 if self.items[0].picture.hinted else self.model.restarts
        sizes = tuple(count for count in self.counts for _ in range(restarts))
        return Layout(sizes, self.features.device)

    @cached_property
    def problem(self) -> Problem:
        model, items, weight = self.model, self.items, self.weight
        neighbourhood = known = None
        if model.spatial_prior:
            neighbourhood = Convolution.over(weight, kernel_factors(model, weight, self.stride))
        marks = [item.picture.scribbles for item in items if item.picture.scribbles is not None]
        if marks:
            known = torch.stack([initialize.known_segments(x, self.counts[0]) for x in marks])
        floor = pad_sequence([item.floor for item in items], batch_first=True, padding_value=1)
        return Problem(
            augmented(self.features.flatten(2), sum(self.layout.sizes)),
            torch.tensor([[len(item.floor)] for item in items]).to(weight.device, torch.float64),
            weight=None if items[0].picture.valid is None else weight.flatten(2),
            neighbourhood=neighbourhood,
            known=known,
            floor=floor[:, None].to(weight.device),
            settles_dof=model.raw,
            frozen=not model.refit,
        )

    def converge(self, state: MixtureState) -> list[list[Fit]]:
        model, rule = self.model, None
        if self.chooses:
            rule = partial(contenders, model, self.items[0].picture)
        limits = model.max_iterations, model.tolerance
        return iterate(self.problem, state, *limits, model.history, rule)

    @property
    def chooses(self) -> bool:
        """Whether K is left to the model under the prior, so that a losing K need not go on."""
        return len(self.counts) > 1 and self.model.spatial_prior and not self.model.n_segments
