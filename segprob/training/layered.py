"""Learning the layered model's hyperparameters, pair classifier, tempering and calibration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize, minimize_scalar
from scipy.special import softmax

from segprob.evaluation.boundaries import Matches
from segprob.evaluation.scores import Truth
from segprob.features.words import WORDS
from segprob.io.labels import Annotations
from segprob.layered import fit
from segprob.layered.learned import KINDS, Learned
from segprob.layered.likelihood import Terms, dirichlet_multinomial
from segprob.layered.prior import size_log_probability
from segprob.layered.scene import Scene
from segprob.layered.search import distinct
from segprob.layered.settings import LayeredSettings
from segprob.numerics.classifier import Classifier
from segprob.numerics.groups import sum_rows
from segprob.runtime import CPU
from segprob.training.classifier import fit_classifier
from segprob.training.course import Course
from segprob.training.pairs import majority_labels, sample_pairs

PAIRS_PER_IMAGE = 4000
# The prior ties distant sites too, so this share of its pairs is drawn from anywhere.
FAR_SHARE = 0.7
CLASSIFIER_STEPS, CLASSIFIER_DECAY = 1500, 0.01
CANDIDATES_PER_SEARCH = 12
# Each weight is tried at these multiples of its best value so far.
FACTORS = 2.0 ** np.array([-1, -0.5, -0.2, 0, 0.2, 0.5, 1])
# The choice among an image's candidates is softened by this share of their scores' deviation.
SOFTNESS = 0.1


class Schedule(NamedTuple):
    """Searches of so many images: once under each of ``first``, then under the best so far."""

    images: int
    first: tuple[Terms, ...]
    refinements: int


POSTER_SCHEDULE = Schedule(100, (Terms(0.0015, 0, 0, 0), Terms(0.003, 0, 0, 0)), refinements=1)
CUED_SCHEDULE = Schedule(70, (Terms(0.001, 0.1, 150, 45), Terms(0.0005, 0.05, 300, 150)), 2)


class Candidates(NamedTuple):
    """n partitions of one image. terms: (n, Terms). quality: the mean of PRI and covering."""

    log_prior: np.ndarray
    terms: np.ndarray
    quality: np.ndarray


class PairRows(NamedTuple):
    """A classifier's inputs for some pairs of sites, and the share of annotators who join each."""

    table: np.ndarray
    same: np.ndarray


@dataclass(frozen=True)
class Example:
    """humans: (A, H, W). majority: (A, S), each site's segment for each annotator."""

    scene: Scene
    humans: np.ndarray
    majority: np.ndarray

    @classmethod
    def of(cls, scene: Scene, humans: np.ndarray) -> "Example":
        return cls(scene, humans, majority_labels(scene.sites, humans))


def fit_pseudocounts(examples: Sequence[Example]) -> list[float]:
    """ρ for colour and texture, by the marginal likelihood of the human segments."""
    segments = np.concatenate(
        [sum_rows(e.scene.counts, row, row.max() + 1) for e in examples for row in e.majority]
    )

    def best(counts: np.ndarray) -> float:
        found = minimize_scalar(
            lambda x: -dirichlet_multinomial(counts, np.exp(x)).sum(), bounds=(-7, 3)
        )
        return float(np.exp(found.x))

    return [best(half) for half in np.split(segments, [WORDS], axis=1)]


def fit_pitman_yor(partitions: Sequence[np.ndarray]) -> list[float]:
    """α_a and α_b, by the probability of the partitions' segment sizes."""
    sizes = [torch.from_numpy(np.unique(row, return_counts=True)[1]).double() for row in partitions]

    def loss(values: np.ndarray) -> float:
        return -sum(float(size_log_probability(n, *torch.from_numpy(values))) for n in sizes)

    return minimize(
        loss, [0.2, 0.7], method="Nelder-Mead", bounds=[(0.01, 0.45), (0.05, 20)]
    ).x.tolist()


def train_layered(model: LayeredSettings, examples: Sequence[Example], course: Course) -> Learned:
    learned, random = KINDS[model.affinity]().requires_grad_(False), np.random.default_rng(0)
    partitions = [labels for example in examples for labels in example.majority]
    learned.pseudocounts.copy_(torch.tensor(fit_pseudocounts(examples)))
    learned.pitman_yor.copy_(torch.tensor(fit_pitman_yor(partitions)))
    if learned.pairs is not None:
        rows = [_prior_pairs(example, random) for example in examples]
        course.log(f"{learned.file}/pair loss", _fit_pairs(learned.pairs, rows, course), 0)

    schedule = CUED_SCHEDULE if model.affinity in ("all", "guided") else POSTER_SCHEDULE
    tuning = examples[: max(2, round(schedule.images * course.effort))]
    pools: list[list[Candidates]] = [[] for _ in tuning]
    best = np.array(schedule.first[0], float)
    for turn, given in enumerate([*schedule.first, *[None] * schedule.refinements]):
        learned.weights.copy_(torch.tensor(best if given is None else given))
        searches = course.each(partial(_search, model, learned), tuning, f"{learned.file}/search")
        for pool, (candidates, _) in zip(pools, searches, strict=True):
            pool.append(candidates)
        course.log(
            f"{learned.file}/quality", float(np.mean([pool[-1].quality[0] for pool in pools])), turn
        )
        pooled = [Candidates(*map(np.concatenate, zip(*pool, strict=True))) for pool in pools]
        best = best_weights(pooled, best)
    learned.weights.copy_(torch.from_numpy(best))
    rows = [pairs for _, pairs in searches]
    course.log(f"{learned.file}/agreement loss", _fit_pairs(learned.agreement, rows, course), 0)
    return learned


def _prior_pairs(example: Example, random: np.random.Generator) -> PairRows:
    scene = example.scene
    pairs, same = sample_pairs(scene.sites, example.humans, PAIRS_PER_IMAGE, random, FAR_SHARE)
    return PairRows(scene.pair_table(pairs), same)


def _fit_pairs(classifier: Classifier, rows: Sequence[PairRows], course: Course) -> float:
    table, same = map(np.concatenate, zip(*rows, strict=True))
    return fit_classifier(classifier, table, same, None, CLASSIFIER_STEPS, CLASSIFIER_DECAY, course)


def _search(
    model: LayeredSettings,
    learned: Learned,
    example: Example,
    random: np.random.Generator,
) -> tuple[Candidates, PairRows]:
    """The distinct partitions of a shortened search, best first, and pairs for the calibration."""
    scene, truth = example.scene, Truth(Annotations(list(example.humans)))
    posterior, affinity = fit.build_posterior(scene, learned, model.rank, CPU)
    shortened = replace(model, proposals=model.proposals * 3 // 4)
    ranked = fit.explore(shortened, scene, posterior, affinity, 0)
    modes = distinct(ranked, posterior.appearance.mass, CANDIDATES_PER_SEARCH)
    scores = [truth.score(mode.labels[scene.sites], Matches()) for mode in modes]
    candidates = Candidates(
        log_prior=np.array([mode.log_prior for mode in modes]),
        terms=np.array([mode.terms for mode in modes]),
        quality=np.array([(score.pri + score.covering) / 2 for score in scores]),
    )
    pairs, same = sample_pairs(scene.sites, example.humans, PAIRS_PER_IMAGE, random)
    probs = fit.memberships(posterior, ranked[0], affinity**fit.VOTE_SHARPNESS)
    table = fit.agreement_table(scene, affinity, probs, modes[: fit.MODES])
    return candidates, PairRows(table[pairs], same)


def best_weights(pools: Sequence[Candidates], start: np.ndarray) -> np.ndarray:
    """The weights under which each image's most probable candidate is best, on average.

    The choice among candidates is softened, so that no single image's tie decides it.
    """
    best = start
    for _ in range(2):
        grid = np.array(list(product(*(FACTORS * weight if weight else [0] for weight in best))))
        quality = np.zeros(len(grid))
        for pool in pools:
            scores = pool.log_prior + grid @ pool.terms.T
            temperature = SOFTNESS * scores.std(axis=1, keepdims=True) + 1e-6
            quality += softmax(scores / temperature, axis=1) @ pool.quality
        best = grid[quality.argmax()]
    return best
