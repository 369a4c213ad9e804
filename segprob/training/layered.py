"""Learning the layered model's hyperparameters, pair classifier, tempering and calibration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import torch
from scipy.optimize import minimize, minimize_scalar
from tqdm import tqdm

from segprob.evaluation.scores import Truth
from segprob.features.sites import sum_rows
from segprob.features.words import WORDS
from segprob.layered.fit import MODES, agreement_table, build_posterior, explore, memberships
from segprob.layered.learned import KINDS, Learned
from segprob.layered.likelihood import dirichlet_multinomial
from segprob.layered.prior import size_log_probability
from segprob.layered.scene import Scene
from segprob.layered.search import distinct
from segprob.models.layered import LayeredModel
from segprob.training.boundary import Log
from segprob.training.classifier import fit_classifier
from segprob.training.pairs import majority_labels, sample_pairs

PAIRS_PER_IMAGE = 4000
CANDIDATES_PER_SEARCH = 12
# The likelihood's weights: the first two rounds' for each term, then a grid around the best.
POSTER_WEIGHTS = np.array([[0.0015, 0, 0, 0], [0.003, 0, 0, 0]])
CUED_WEIGHTS = np.array([[0.001, 0.1, 150, 45], [0.0005, 0.05, 300, 150]])
FACTORS = 2.0 ** np.array([-1, -0.5, -0.2, 0, 0.2, 0.5, 1])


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
        fit = minimize_scalar(
            lambda x: -dirichlet_multinomial(counts, np.exp(x)).sum(), bounds=(-7, 3)
        )
        return float(np.exp(fit.x))

    return [best(half) for half in np.split(segments, [WORDS], axis=1)]


def fit_pitman_yor(partitions: Sequence[np.ndarray]) -> list[float]:
    """α_a and α_b, by the probability of the partitions' segment sizes."""
    sizes = [torch.from_numpy(np.unique(row, return_counts=True)[1]).double() for row in partitions]

    def loss(values: np.ndarray) -> float:
        return -sum(float(size_log_probability(n, *torch.from_numpy(values))) for n in sizes)

    return minimize(
        loss, [0.2, 0.7], method="Nelder-Mead", bounds=[(0.01, 0.45), (0.05, 20)]
    ).x.tolist()


def train_layered(
    model: LayeredModel, examples: Sequence[Example], effort: float, device: torch.device, log: Log
) -> Learned:
    learned, random = KINDS[model.affinity]().requires_grad_(False), np.random.default_rng(0)
    learned.pseudocounts.copy_(torch.tensor(fit_pseudocounts(examples)))
    learned.pitman_yor.copy_(
        torch.tensor(fit_pitman_yor([r for e in examples for r in e.majority]))
    )
    steps = max(20, round(1500 * effort))
    if learned.pairs is not None:
        tables, targets = [], []
        for example in examples:
            rows, same = sample_pairs(
                example.scene.sites, example.humans, PAIRS_PER_IMAGE, random, 0.7
            )
            tables.append(example.scene.pair_table(rows))
            targets.append(same)
        loss = fit_classifier(
            learned.pairs, np.concatenate(tables), np.concatenate(targets), None, steps, 0.01
        )
        log(f"{learned.file}/pair loss", loss, 0)
    cued = model.affinity in ("all", "guided")
    tuning = examples[: max(2, round((70 if cued else 100) * effort))]
    rounds = list(CUED_WEIGHTS if cued else POSTER_WEIGHTS)
    truths = [Truth(list(example.humans)) for example in tuning]
    pools: list[list[np.ndarray]] = [[] for _ in tuning]
    best = rounds[0]
    for turn in range(len(rounds) + 1 + cued):
        learned.weights.copy_(torch.from_numpy(rounds[turn] if turn < len(rounds) else best))
        outcomes = [
            _search(model, learned, example, truth, device, random)
            for example, truth in zip(tqdm(tuning, learned.file, disable=None), truths, strict=True)
        ]
        for pool, outcome in zip(pools, outcomes, strict=True):
            pool.append(outcome[0])
        log(f"{learned.file}/quality", float(np.mean([o[0][0, -1] for o in outcomes])), turn)
        best = best_weights([np.concatenate(pool) for pool in pools], best)
    learned.weights.copy_(torch.from_numpy(best))
    table, same = (np.concatenate([outcome[part] for outcome in outcomes]) for part in (1, 2))
    log(
        f"{learned.file}/agreement loss",
        fit_classifier(learned.agreement, table, same, None, steps, 0.01),
        0,
    )
    return learned


def _search(
    model: LayeredModel,
    learned: Learned,
    example: Example,
    truth: Truth,
    device: torch.device,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Candidates as rows of log-prior, TERMS and quality; and pairs for the calibration."""
    scene = example.scene
    posterior, affinity = build_posterior(scene, learned, model.rank, device)
    ranked = explore(
        replace(model, proposals=model.proposals * 3 // 4), scene, posterior, affinity, 0
    )
    modes = distinct(ranked, posterior.appearance.mass, CANDIDATES_PER_SEARCH)
    scores = (truth.score(mode.labels[scene.sites], (0, 0, 0, 0)) for mode in modes)
    candidates = [
        [mode.log_prior, *mode.terms, (score.pri + score.covering) / 2]
        for mode, score in zip(modes, scores, strict=True)
    ]
    rows, same = sample_pairs(scene.sites, example.humans, PAIRS_PER_IMAGE, random)
    table = agreement_table(
        scene, affinity, memberships(posterior, ranked[0], affinity), modes[:MODES]
    )
    return np.array(candidates), table[rows], same


def best_weights(pools: Sequence[np.ndarray], start: np.ndarray) -> np.ndarray:
    """The weights under which each image's most probable candidate is best, on average.

    The choice among candidates is softened, so that no single image's tie decides it.
    """
    best = start
    for _ in range(2):
        grid = np.array(list(product(*(FACTORS * w if w else [0] for w in best))))
        quality = np.zeros(len(grid))
        for pool in pools:
            scores = pool[:, 0] + grid @ pool[:, 1:-1].T
            softness = 0.1 * np.std(scores, axis=1, keepdims=True) + 1e-6
            chances = np.exp((scores - scores.max(axis=1, keepdims=True)) / softness)
            quality += chances @ pool[:, -1] / chances.sum(axis=1)
        best = grid[quality.argmax()]
    return best
