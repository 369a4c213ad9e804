"""Probability maps that explain judgements, under P(same) = Σ_k p_ak p_bk.

p = softmax over k of logits θ_k, which are linear in coefficients with a standard normal prior.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from segprob.numerics.resample import Size

# No answer is impossible: P(same) keeps this far from 0 and 1.
SLIP = 0.003
MOST_STEPS, TOLERANCE = 300, 2e-5
# The prior's correlations fade over about 1/(π · this) of the image's side.
LEAST_WAVENUMBER = 1.0
MOST_WAVES = 40


class Answers(NamedTuple):
    """For n distinct pairs. ends: (2, n) numbers of points. same, different: (n,) counts."""

    ends: np.ndarray
    same: np.ndarray
    different: np.ndarray

    def select(self, chosen: np.ndarray) -> "Answers":
        return Answers(self.ends[:, chosen], self.same[chosen], self.different[chosen])

    def chances(self, probs: np.ndarray) -> np.ndarray:
        """(n,) P(same), from the points' (K, P) probabilities."""
        first, second = self.ends
        return SLIP + (1 - 2 * SLIP) * (probs[:, first] * probs[:, second]).sum(axis=0)

    def log_likelihoods(self, chances: np.ndarray) -> np.ndarray:
        return self.same * np.log(chances) + self.different * np.log1p(-chances)


class Basis(Protocol):
    """A linear map from (K, *shape) coefficients to the (K, P) logits of the judged points."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def logits(self, coefficients: np.ndarray) -> np.ndarray: ...

    def transposed(self, slopes: np.ndarray) -> np.ndarray: ...

    def everywhere(self, coefficients: np.ndarray) -> np.ndarray:
        """(K, h, w) logits on a grid over the whole image."""


@dataclass(frozen=True)
class Cosines:
    """Products of a cosine down and one across, scaled so that the prior is that of a thin plate.

    down, across: (P, waves) at the points. grid: the same at the rows and columns of a grid.
    """

    gains: np.ndarray
    down: np.ndarray
    across: np.ndarray
    grid: tuple[np.ndarray, np.ndarray]

    @classmethod
    def at(cls, points: np.ndarray, size: Size, grid: Size) -> "Cosines":
        """For (P, 2) pixels. Along each axis there are no more waves than judged places."""
        numbers = [np.arange(min(MOST_WAVES, len(np.unique(along)))) for along in points.T]

        def waves(axis: int, places: np.ndarray, side: int) -> np.ndarray:
            return np.cos(np.pi * np.outer((places + 0.5) / side, numbers[axis]))

        aspect = np.sqrt(size[1] / size[0])
        squared = (numbers[0][:, None] * aspect) ** 2 + (numbers[1] / aspect) ** 2
        down, across = (waves(axis, points[:, axis], size[axis]) for axis in (0, 1))
        rows, columns = (waves(axis, np.arange(grid[axis]), grid[axis]) for axis in (0, 1))
        return cls(1 / (squared + LEAST_WAVENUMBER**2), down, across, (rows, columns))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.gains.shape

    def logits(self, coefficients: np.ndarray) -> np.ndarray:
        return np.einsum("kpw,pw->kp", self.down @ (self.gains * coefficients), self.across)

    def transposed(self, slopes: np.ndarray) -> np.ndarray:
        return self.gains * (self.down.T @ (slopes[:, :, None] * self.across))

    def everywhere(self, coefficients: np.ndarray) -> np.ndarray:
        rows, columns = self.grid
        return rows @ (self.gains * coefficients) @ columns.T


@dataclass(frozen=True)
class Features:
    """maps: (D + 1, H, W), standardised features and then a constant. values: (D + 1, P)."""

    maps: np.ndarray
    values: np.ndarray

    @classmethod
    def at(cls, points: np.ndarray, maps: np.ndarray) -> "Features":
        centred = maps - maps.mean(axis=(1, 2), keepdims=True)
        scaled = centred / centred.std(axis=(1, 2), keepdims=True).clip(1e-30)
        standard = np.concatenate([scaled, np.ones_like(maps[:1])])
        return cls(standard, standard[:, points[:, 0], points[:, 1]])

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.maps),)

    def logits(self, coefficients: np.ndarray) -> np.ndarray:
        return coefficients @ self.values

    def transposed(self, slopes: np.ndarray) -> np.ndarray:
        return slopes @ self.values.T

    def everywhere(self, coefficients: np.ndarray) -> np.ndarray:
        return np.tensordot(coefficients, self.maps, 1)


class Fitted(NamedTuple):
    """cost: minus the log-likelihood, plus smoothness × |coefficients|² / 2."""

    coefficients: np.ndarray
    cost: float


def cost_and_gradient(
    coefficients: np.ndarray, basis: Basis, answers: Answers, smoothness: float
) -> tuple[float, np.ndarray]:
    probs = softmax(basis.logits(coefficients), axis=0)
    chances = answers.chances(probs)
    by_chance = (1 - 2 * SLIP) * (answers.different / (1 - chances) - answers.same / chances)
    ends, partners = answers.ends.ravel(), answers.ends[::-1]
    pulls = (by_chance * probs[:, partners]).reshape(len(probs), -1)
    by_probs = np.stack([np.bincount(ends, pull, probs.shape[1]) for pull in pulls])
    by_logits = probs * (by_probs - (probs * by_probs).sum(axis=0))
    cost = smoothness * (coefficients**2).sum() / 2 - answers.log_likelihoods(chances).sum()
    return cost, smoothness * coefficients + basis.transposed(by_logits)


def fit_maps(start: np.ndarray, basis: Basis, answers: Answers, smoothness: float) -> Fitted:
    """L-BFGS from ``start`` to a maximum of the penalised likelihood."""

    def flat(values: np.ndarray) -> tuple[float, np.ndarray]:
        cost, gradient = cost_and_gradient(values.reshape(start.shape), basis, answers, smoothness)
        return cost, gradient.ravel()

    options = {"maxiter": MOST_STEPS, "ftol": TOLERANCE}
    found = minimize(flat, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return Fitted(found.x.reshape(start.shape), float(found.fun))
