"""Depth-ordered layers cut from Gaussian processes at Pitman-Yor thresholds.

u_kn = a_n·v_k + √ψ_n ε_kn,   w_k ~ Beta(1 − α_a, α_b + k α_a),   z_n = min{k : u_kn < Φ⁻¹(w_k)}
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import special
from torch import Tensor


@dataclass(frozen=True)
class LayerPrior:
    """loadings: (S, R), the poster's A. discount, concentration: its α_a and α_b."""

    loadings: np.ndarray
    discount: float
    concentration: float

    @property
    def noise(self) -> np.ndarray:
        """(S,) ψ, which gives every site unit variance."""
        return 1 - (self.loadings**2).sum(axis=1)

    def sample(self, count: int, random: np.random.Generator, most_layers: int = 500) -> np.ndarray:
        """(count, S) layer numbers from 0, by running the model forward."""
        loadings, noise = self.loadings, self.noise
        layers = np.full((count, len(loadings)), most_layers)
        for depth in range(most_layers):
            rows = np.flatnonzero((layers == most_layers).any(axis=1))
            if not len(rows):
                break
            shape = self.concentration + (depth + 1) * self.discount
            threshold = special.ndtri(random.beta(1 - self.discount, shape, (len(rows), 1)))
            support = random.standard_normal((len(rows), loadings.shape[1])) @ loadings.T
            support += np.sqrt(noise) * random.standard_normal(support.shape)
            layers[rows] = np.where(support < threshold, layers[rows].clip(max=depth), layers[rows])
        return layers


def threshold_log_density(
    threshold: np.ndarray, depth: np.ndarray | int, discount: float, concentration: float
) -> np.ndarray:
    """log p_k(δ) = log Beta(Φ(δ); 1 − α_a, α_b + k α_a) + log φ(δ), for depths k from 1."""
    first, second = 1 - discount, concentration + depth * discount
    beta = (first - 1) * special.log_ndtr(threshold) + (second - 1) * special.log_ndtr(-threshold)
    return beta - special.betaln(first, second) - threshold**2 / 2 - math.log(2 * math.pi) / 2


def size_log_probability(sizes: Tensor, discount: Tensor, concentration: Tensor) -> Tensor:
    """The Chinese restaurant form of the Pitman-Yor prior, for (K,) segment sizes."""
    tables = (concentration + discount * torch.arange(1, len(sizes))).log().sum()
    seating = ((sizes - discount).lgamma() - (1 - discount).lgamma()).sum()
    return tables + seating + (concentration + 1).lgamma() - (concentration + sizes.sum()).lgamma()
