"""Learning the layered model's hyperparameters, pair classifier, tempering and calibration."""

from collections.abc import Sequence
from dataclasses import dataclass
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
from segprob.layered.distribution import agreement_table
from segprob.layered.learned import KINDS, Learned
from segprob.layered.likelihood import Terms, dirichlet_multinomial
from segprob.layered.posterior import Posterior
from segprob.layered.prior import LayerPrior, size_log_probability
from segprob.layered.scene import Scene
from segprob.layered.search import distinct
from segprob.layered.settings import LayeredSettings
from segprob.numerics.classifier import Classifier
from segprob.numerics.merging import sum_rows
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
    """The images are searched once under each of ``first``, and then so many times more.

    reach: how many times each refinement may multiply a weight by one of FACTORS.
    """

    first: tuple[Terms, ...]
    refinements: int
    reach: int


TUNING_IMAGES = 100
POSTER_SCHEDULE = Schedule(
    (Terms(0.001, 0, 0, 0, 0, 0), Terms(0.0014, 0, 0, 0, 0, 0)), refinements=1, reach=2
)
CUED_SCHEDULE = Schedule((Terms(0.001, 0.05, 200, 80, 20_000, 15),), refinements=2, reach=1)
GUIDED_SCHEDULE = Schedule((Terms(0.001, 0.025, 1600, 608, 14_000, 30),), refinements=1, reach=1)
SCHEDULES = {"all": CUED_SCHEDULE, "guided": GUIDED_SCHEDULE}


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


class Prepared(NamedTuple):
    """An example with its prior, and the pair probabilities that the prior was fitted to."""

    example: Example
    prior: LayerPrior
    affinity: np.ndarray


class Round(NamedTuple):
    """A search of every tuning image under ``weights``: its modes, and pairs to calibrate."""

    weights: np.ndarray
    candidates: Sequence[Candidates]
    pairs: Sequence[PairRows]

    @property
    def quality(self) -> float:
        """Of the answers."""
        return float(np.mean([modes.quality[0] for modes in self.candidates]))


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
        rows = [_prior_pairs(model, example, random) for example in examples]
        course.log(f"{learned.file}/pair loss", _fit_pairs(learned.pairs, rows, course), 0)

    tuning = examples[: course.steps(TUNING_IMAGES, least=2)]
    prepared = course.each(partial(_prepared, model, learned), tuning, f"{learned.file}/priors")
    best = max(_rounds(model, learned, prepared, course), key=lambda each: each.quality)
    learned.weights.copy_(torch.from_numpy(best.weights))
    course.log(
        f"{learned.file}/agreement loss", _fit_pairs(learned.agreement, best.pairs, course), 0
    )
    return learned


def _rounds(
    model: LayeredSettings, learned: Learned, prepared: Sequence[Prepared], course: Course
) -> list[Round]:
    """Each refinement's weights rank best all the partitions that earlier searches found.

    A search may then find poor partitions that those weights like, which the next will avoid.
    """
    schedule = SCHEDULES.get(model.affinity, POSTER_SCHEDULE)
    rounds: list[Round] = []
    for turn, given in enumerate([*schedule.first, *[None] * schedule.refinements]):
        if given is None:
            by_image = zip(*(each.candidates for each in rounds), strict=True)
            pools = [Candidates(*map(np.concatenate, zip(*x, strict=True))) for x in by_image]
            weights = best_weights(
                pools, max(rounds, key=lambda each: each.quality).weights, schedule.reach
            )
        else:
            weights = np.array(given, float)
        learned.weights.copy_(torch.from_numpy(weights))
        searches = course.each(partial(_search, model, learned), prepared, f"{learned.file}/search")
        rounds.append(Round(weights, *zip(*searches, strict=True)))
        course.log(f"{learned.file}/quality", rounds[-1].quality, turn)
        for name, weight in zip(Terms._fields, weights, strict=True):
            course.log(f"{learned.file}/weight of {name}", weight, turn)
    return rounds


def _prepared(
    model: LayeredSettings, learned: Learned, example: Example, random: np.random.Generator
) -> Prepared:
    return Prepared(example, *fit.build_prior(model, example.scene, learned, CPU))


def _prior_pairs(model: LayeredSettings, example: Example, random: np.random.Generator) -> PairRows:
    scene = example.scene
    pairs, same = sample_pairs(scene.sites, example.humans, PAIRS_PER_IMAGE, random, FAR_SHARE)
    return PairRows(scene.pair_table(model.affinity, pairs), same)


def _fit_pairs(classifier: Classifier, rows: Sequence[PairRows], course: Course) -> float:
    table, same = map(np.concatenate, zip(*rows, strict=True))
    return fit_classifier(classifier, table, same, None, CLASSIFIER_STEPS, CLASSIFIER_DECAY, course)


def _search(
    model: LayeredSettings,
    learned: Learned,
    prepared: Prepared,
    random: np.random.Generator,
) -> tuple[Candidates, PairRows]:
    """The distinct partitions of one search, best first, and pairs for the calibration."""
    example, prior, affinity = prepared
    scene, truth = example.scene, Truth(Annotations(list(example.humans)))
    posterior = Posterior(prior, fit.build_appearance(scene, learned))
    ranked = fit.explore(model, scene, posterior, affinity, 0)
    modes = distinct(ranked, posterior.appearance.mass, CANDIDATES_PER_SEARCH)
    scores = [truth.score(mode.labels[scene.sites], Matches()) for mode in modes]
    candidates = Candidates(
        log_prior=np.array([mode.log_prior for mode in modes]),
        terms=np.array([mode.terms for mode in modes]),
        quality=np.array([(score.pri + score.covering) / 2 for score in scores]),
    )
    pairs, same = sample_pairs(scene.sites, example.humans, PAIRS_PER_IMAGE, random)
    table = agreement_table(scene, posterior, affinity, modes[: fit.MODES])
    return candidates, PairRows(table[pairs], same)


def best_weights(pools: Sequence[Candidates], start: np.ndarray, reach: int) -> np.ndarray:
    """The weights under which each image's most probable candidate is best, on average.

    The choice among candidates is softened, so that no single image's tie decides it.
    """
    best = start
    for _ in range(reach):
        grid = np.array(list(product(*(FACTORS * weight if weight else [0] for weight in best))))
        quality = np.zeros(len(grid))
        for pool in pools:
            scores = pool.log_prior + grid @ pool.terms.T
            temperature = SOFTNESS * scores.std(axis=1, keepdims=True) + 1e-6
            quality += softmax(scores / temperature, axis=1) @ pool.quality
        best = grid[quality.argmax()]
    return best
