"""The posterior given scribbles or starting probabilities, which name the classes.

A class may be one object, which its borders define, or recur all over the image, and be known by
its look. So each pixel is classified by its look, the classes are spread through the regions, and
the two are weighed by how well the regions agree with what is known.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from segprob.core.picture import Picture
from segprob.guided.looks import COARSE, FINE, Looks
from segprob.guided.mixture import class_frames
from segprob.guided.posterior import Drawn, RegionPosterior
from segprob.guided.settings import GuidedSettings
from segprob.guided.spreading import spread
from segprob.io.hints import UNMARKED
from segprob.numerics.groups import group_means, overlaps, renumber
from segprob.numerics.partitions import DRAWS, label_shares, led_by
from segprob.numerics.resample import pick
from segprob.regions.superpixels import fit_to_picture

# The regions' log-probabilities weigh at most this much beside the pixels'. The weight falls by e
# at this chance that different classes share a segment, and at this share of a class's sure
# pixels that the regions would overrule.
MOST_TRUST, MIXED_CLASSES, OVERRULED_SHARE = 8.0, 0.05, 0.15
SURE = 0.9
# A site is the pixels of one class, between two of these probabilities, in one group of regions.
LEVELS = 0.65, 0.85, 0.97
GROUPS_OF_ALL_CLASSES = 500


class Classes(NamedTuple):
    """drawn: over the (H, W) ``sites``. by_regions: from 0, if looks decided, to 1."""

    drawn: Drawn
    sites: np.ndarray
    by_regions: float


def given_hints(
    model: GuidedSettings, posterior: RegionPosterior, coarse: Picture, fine: Picture, count: int
) -> Classes:
    """The regions lie on ``coarse``, and the result on ``fine``, a larger copy of it."""
    frames = class_frames(posterior, coarse, count, model.iterations)
    regions = pick(posterior.regions.sites, fine.size)
    marks = np.full(fine.size, UNMARKED) if fine.scribbles is None else fine.scribbles.cpu().numpy()
    counted = fine.weight.cpu().numpy() > 0
    taught = _taught(frames[-1], regions, marks, counted)
    if fine.flat or len(np.unique(taught[taught != UNMARKED])) < max(2, count):
        probs, trust, groups = torch.from_numpy(frames[-1][:, regions]), MOST_TRUST, regions
    else:
        looks = Looks.of(fine, model.backbone)
        probs, trust = _classify(posterior, looks, regions, taught, counted)
        most = max(2, GROUPS_OF_ALL_CLASSES // count)
        groups = posterior.regions.hierarchy.coarsened(most)[0][regions]
    sites, site_probs, pinned = _sites(probs, groups, marks, fine)
    region = overlaps(sites, regions).argmax(axis=1)
    draws = _draws(site_probs, pinned, posterior.free_draws[:, region], posterior.seed)
    shares = led_by(label_shares(draws, count), site_probs.argmax(axis=0))
    earlier = tuple(frame[:, region] for frame in frames)
    return Classes(Drawn(draws, shares, earlier), sites, trust / (1 + trust))


def _taught(
    evidence: np.ndarray, regions: np.ndarray, marks: np.ndarray, counted: np.ndarray
) -> np.ndarray:
    """(H, W): the scribbles and, for each class without any, the mixture's regions of it."""
    likeliest = evidence.argmax(axis=0)
    lacking = ~np.isin(likeliest, marks)
    taught = np.where(marks == UNMARKED, np.where(lacking, likeliest, UNMARKED)[regions], marks)
    return np.where(counted, taught, UNMARKED)


def _classify(
    posterior: RegionPosterior,
    looks: Looks,
    regions: np.ndarray,
    taught: np.ndarray,
    counted: np.ndarray,
) -> tuple[Tensor, float]:
    """(K, H, W) probabilities, and the weight that the regions had in them."""
    logits, coarse = (looks.logits(taught, x, posterior.seed).cpu() for x in (FINE, COARSE))
    evidence = group_means(regions, np.ones(regions.shape), coarse.softmax(0).flatten(1).T.numpy())
    known = overlaps(taught - UNMARKED, regions)[1:] / counted.sum()
    walked = spread(posterior, evidence.T, known)

    places = known / known.sum(axis=1, keepdims=True)
    mixed = (places @ posterior.same @ places.T)[~np.eye(len(known), dtype=bool)].mean()
    sureness, by_look = (x.numpy() for x in logits.softmax(0).max(0))
    sure = counted & (sureness > SURE)
    disputed = np.bincount(by_look[sure], (walked.argmax(axis=0)[regions] != by_look)[sure], 1)
    overruled = (disputed / np.bincount(by_look[sure], minlength=1).clip(1)).max()
    doubt = (mixed / MIXED_CLASSES) ** 2 + (overruled / OVERRULED_SHARE) ** 2
    trust = MOST_TRUST * float(np.exp(-doubt))

    logits += trust * torch.from_numpy(np.log(walked)[:, regions])
    return (logits / (1 + trust / 2)).softmax(0), trust


def _sites(
    probs: Tensor, groups: np.ndarray, marks: np.ndarray, picture: Picture
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(H, W) sites of alike pixels, their (K, S) probabilities, and which (S,) are scribbled."""
    sureness, labels = (x.numpy() for x in probs.max(0))
    marked, count = marks != UNMARKED, len(probs)
    labels, level = np.where(marked, marks, labels), np.digitize(sureness, LEVELS) + 1
    kinds = labels * (len(LEVELS) + 2) + np.where(marked, 0, level)
    sites = fit_to_picture(renumber(groups * (kinds.max() + 1) + kinds), picture)
    weight = picture.weight.cpu().numpy()
    site_probs = group_means(sites, weight, probs.flatten(1).T.numpy()).T
    marked &= weight > 0
    site_probs[:, sites[marked]] = np.eye(count, dtype=np.float32)[:, marks[marked]]
    return sites, site_probs, np.bincount(sites[marked], minlength=site_probs.shape[1]) > 0


def _draws(probs: np.ndarray, pinned: np.ndarray, partitions: np.ndarray, seed: int) -> np.ndarray:
    """(n, S) classes by (K, S) probabilities. The sites of a drawn segment share their noise."""
    random, likeliest = np.random.default_rng(seed), probs.argmax(axis=0)
    # Each class keeps the site that is surest of it, so that every sample has them all.
    sureness = np.where(likeliest == np.arange(len(probs))[:, None], probs, 0)
    pinned = pinned.copy()
    pinned[sureness.argmax(axis=1)[sureness.any(axis=1)]] = True
    scores, draws = np.log(probs.T + 1e-12), np.empty((DRAWS, len(pinned)), np.uint8)
    for classes, partition in zip(draws, partitions, strict=True):
        noise = random.gumbel(size=(int(partition.max()) + 1, len(probs)))
        classes[:] = np.where(pinned, likeliest, (scores + noise[partition]).argmax(axis=1))
    return draws
