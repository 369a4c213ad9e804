"""Many partitions of the same S sites, as (n, S) labels, and what they have in common."""

import numpy as np
import torch

from segprob.errors import MAX_SEGMENTS
from segprob.numerics.pairs import draw_pairs

# A stored distribution is so many partitions, chosen by their answers on so many pixel pairs.
DRAWS, HERDING_PAIRS = 128, 5000
# Where a site's own segment and another are tied, its own leads by this share.
LEAD = 0.002
FACTOR_STEPS, FACTOR_RATE = 10, 3.0
# The Beta distribution of a pivot's level. On BSDS train, this predicts people better than uniform.
PIVOT_LEVELS = 2.0, 2.0


def pair_shares(draws: np.ndarray) -> np.ndarray:
    """(S, S) float32: the share of the draws that join each pair of sites."""
    together = np.zeros((draws.shape[1],) * 2, np.uint16)
    for chunk in np.split(draws, range(255, len(draws), 255)):
        small = np.zeros(together.shape, np.uint8)  # Bytes add twice as fast.
        for labels in chunk:
            small += (labels[:, None] == labels).view(np.uint8)
        together += small
    return together / np.float32(len(draws))


def herded(draws: np.ndarray, pairs: np.ndarray, target: np.ndarray, count: int) -> np.ndarray:
    """``count`` of the draws, whose shares of joining (m, 2) pairs come near (m,) ``target``.

    This is kernel herding: each next draw is the one that best offsets the error so far. With a
    and b for whether two draws join each pair, their errors' product (a − t)·(b − t) needs a·b,
    which is a count of bits.
    """
    by_site = np.ascontiguousarray(draws.T)
    joined = np.ascontiguousarray((by_site[pairs[:, 0]] == by_site[pairs[:, 1]]).T)
    on_target = np.einsum("nm,m->n", joined, target.astype(float)) - (target**2).sum() / 2
    bits = np.packbits(np.pad(joined, [(0, 0), (0, -len(pairs) % 64)]), axis=1).view(np.uint64)
    crowding, chosen = np.zeros(len(draws)), []
    for _ in range(count):
        chosen.append(best := crowding.argmin())
        shared = np.bitwise_count(bits & bits[best]).sum(axis=1, dtype=np.int32)
        crowding += shared - on_target - on_target[best]
        crowding[best] = np.inf
    return draws[chosen]


def herded_towards(
    draws: np.ndarray, same: np.ndarray, sites: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """DRAWS of the draws, herded towards (S, S) ``same`` on pixel pairs of (h, w) ``sites``."""
    first, second = draw_pairs(sites.shape, HERDING_PAIRS, random)
    pairs = np.c_[sites[tuple(first.T)], sites[tuple(second.T)]]
    return herded(draws, pairs, same[tuple(pairs.T)], DRAWS)


def label_shares(draws: np.ndarray, count: int) -> np.ndarray:
    """(count, S): the share of the draws that give each site each label."""
    sites = draws.shape[1]
    votes = np.bincount((draws.astype(int) * sites + np.arange(sites)).ravel(), None, count * sites)
    return (votes.reshape(count, sites) / len(draws)).astype(np.float32)


def memberships(draws: np.ndarray, answer: np.ndarray, area: np.ndarray) -> np.ndarray:
    """(K, S): how often each site's drawn segment lies mostly in each segment of (S,) ``answer``.

    A drawn segment that holds most of the site's own counts half for that, however large it is.
    """
    count, theirs = int(answer.max()) + 1, int(draws.max()) + 1
    segments = np.arange(len(draws))[:, None] * theirs + draws
    weights = np.broadcast_to(area, draws.shape).ravel()
    overlap = np.bincount((segments * count + answer).ravel(), weights, len(draws) * theirs * count)
    mostly_in = overlap.reshape(-1, count).argmax(axis=1)[segments]
    holds_own = overlap.reshape(len(draws), theirs, count).argmax(axis=1)[:, answer] == draws
    return label_shares(np.r_[mostly_in, np.where(holds_own, answer, mostly_in)], count)


def factorised(probs: np.ndarray, same: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """(K, S) probabilities moved so that Σ_k p_ks p_kt comes nearer to (S, S) ``same``.

    These are exponentiated gradient steps on the squared error, whose (S, S) ``weight`` has columns
    that sum to 1. A probability of 0 stays 0.
    """
    found, target, weights = map(torch.from_numpy, (probs.copy(), same, weight))
    for _ in range(FACTOR_STEPS):
        error = torch.addmm(target, found.T, found, alpha=-1).mul_(weights)
        found.mul_((found @ error).mul_(FACTOR_RATE).exp_()).div_(found.sum(0))
    return found.numpy()


def led_by(probs: np.ndarray, answer: np.ndarray) -> np.ndarray:
    """The nearest (K, S) probabilities in which each site's label in ``answer`` is the likeliest.

    Labels that beat it are levelled with it, which is the least-squares projection.
    """
    sites = np.arange(len(answer))
    others = probs.copy()
    others[answer, sites] = 0
    own = probs[answer, sites]
    beaten = np.flatnonzero(others.max(axis=0) >= own * (1 - LEAD))
    rivals = -np.sort(-others[:, beaten], axis=0)
    means = (own[beaten] + rivals.cumsum(axis=0)) / np.arange(2, len(probs) + 2)[:, None]
    level = means.max(axis=0, initial=0)
    others[:, beaten] = np.minimum(others[:, beaten], level * (1 - LEAD))
    others[answer, sites] = 1 - others.sum(axis=0)
    return others


def pivot_partitions(
    same: np.ndarray, area: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """(count, S) uint8 partitions that join each pair about as often as (S, S) ``same`` says.

    A random pivot takes the sites left whose probability with it passes a random level.
    """
    draws = np.full((count, len(area)), MAX_SEGMENTS - 1, np.uint8)
    turn = random.exponential(size=draws.shape) / area
    waiting = np.ones(draws.shape, bool)
    for segment in range(MAX_SEGMENTS - 1):
        if not len(rows := np.flatnonzero(waiting.any(axis=1))):
            break
        pivots = np.where(waiting[rows], turn[rows], np.inf).argmin(axis=1)
        level = random.beta(*PIVOT_LEVELS, (len(rows), 1))
        taken = waiting[rows] & (same[pivots] >= level)
        draws[rows] = np.where(taken, segment, draws[rows])
        waiting[rows] &= ~taken
    return draws
