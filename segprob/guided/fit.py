"""From pictures to guided segmentations: cues, regions, then the mixture at each scale."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import torch

from segprob.contours.cues import Cues, deep_cues
from segprob.core.picture import Picture
from segprob.core.segmentation import Segmentation
from segprob.errors import MAX_SEGMENTS
from segprob.guided.mixture import APPEARANCE_AXES, INSTANCE_AXES, Affinity, RegionMixture
from segprob.guided.regions import Regions, find_regions, learned_guidance
from segprob.guided.settings import GuidedSettings
from segprob.mixture.em import MixtureState
from segprob.mixture.initialize import known_segments, scribbled_memberships
from segprob.numerics.groups import group_means
from segprob.regions.hierarchy import Hierarchy, highest
from segprob.regions.superpixels import flat_segments

DETAILS = tuple(round(0.05 * step, 2) for step in range(3, 20))
# The hierarchy's height at the default detail of 0.5, set by hand from scores on BSDS train.
DEFAULT_HEIGHT = 0.42
# Given K, a border counts for less once its smaller side is under about this share of the image.
SMALL_AREA = 0.015
HINTED_ITERATIONS = 8
SCRIBBLED_OWN_VOTE = 0.4


def fit_pictures(
    model: GuidedSettings, pictures: Sequence[Picture], seed: int
) -> list[Segmentation]:
    """The networks see the batch together. After a GPU has, threads share the images' graphs."""
    shapes = [flat_segments(picture, model.n_segments) for picture in pictures]
    others = [picture for picture, flat in zip(pictures, shapes, strict=True) if flat is None]
    fitted = iter(_fit_photographs(model, others, seed) if others else ())
    return [
        next(fitted) if flat is None else Segmentation.from_labels(flat, scale=model.detail)
        for flat in shapes
    ]


def _fit_photographs(
    model: GuidedSettings, pictures: Sequence[Picture], seed: int
) -> list[Segmentation]:
    learned, device = learned_guidance(model.weights), pictures[0].pixels.device

    def fit(picture: Picture, cues: Cues) -> Segmentation:
        most = max(model.superpixels, 2 * max(model.n_segments or (0,)))
        regions = find_regions(picture, cues, learned.judge, most, model.n_segments)
        return segment_regions(model, picture, regions, learned.same_segment(regions), seed)

    cues = deep_cues(pictures, model.weights, model.backbone)
    if device.type == "cpu":
        return list(map(fit, pictures, cues))
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(fit, pictures, cues))


def at_detail(hierarchy: Hierarchy, detail: float) -> np.ndarray:
    """(S,) labels: one segment at a detail of 0, and at 1 as many as a result can hold."""
    level = np.interp(detail, [0, 0.5, 1], [1, DEFAULT_HEIGHT, 0])
    return hierarchy.partition(
        (hierarchy.height > level) & highest(hierarchy.height, MAX_SEGMENTS - 1)
    )


def at_count(hierarchy: Hierarchy, count: int) -> np.ndarray:
    size = np.sqrt(hierarchy.smaller / (hierarchy.smaller + SMALL_AREA))
    return hierarchy.partition(highest(hierarchy.height * size, count - 1))


def segment_regions(
    model: GuidedSettings, picture: Picture, regions: Regions, same: np.ndarray, seed: int
) -> Segmentation:
    """same: (S, S), the calibrated probability that two regions share a segment."""
    count, device = picture.given_segments(model.n_segments), picture.pixels.device
    axes = INSTANCE_AXES if count is None else APPEARANCE_AXES
    mixture = RegionMixture.of(regions.graph, same, axes, device)
    if count is not None:
        states = _follow_hints(mixture, picture, regions, same, count, seed)
        return _describe(model, regions, states, states[-1].mixing[0][0].cpu().numpy(), count)
    natural = at_detail(regions.hierarchy, model.detail)
    if model.n_segments:
        answer: float = min(model.n_segments, key=lambda count: abs(count - natural.max() - 1))
        starts = {float(count): at_count(regions.hierarchy, count) for count in model.n_segments}
    else:
        answer = model.detail
        starts = {d: at_detail(regions.hierarchy, d) for d in sorted({*DETAILS, model.detail})}
    results, fitted, pairs = {}, {}, same.astype(np.float16)
    for scale, labels in starts.items():
        if (key := labels.tobytes()) not in fitted:
            fitted[key] = mixture.from_partition(labels, model.iterations)
        probs = fitted[key][-1].mixing[0][0].cpu().numpy()
        probs = _revive(probs, labels) if model.n_segments else probs
        kept = np.unique(probs.argmax(axis=0))
        result = _describe(model, regions, fitted[key], probs, scale, kept)
        results[scale] = replace(result, site_pairs=pairs)
    return replace(results.pop(answer), alternatives=tuple(results.values()))


def _revive(probs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A segment that the user counted on, and that EM would dissolve, keeps its first regions."""
    while len(lost := np.setdiff1d(labels, probs.argmax(axis=0))):
        start = np.eye(len(probs), dtype=probs.dtype)[labels].T
        probs = np.where(np.isin(labels, lost), 0.49 * probs + 0.51 * start, probs)
    return probs


def _follow_hints(
    mixture: RegionMixture,
    picture: Picture,
    regions: Regions,
    same: np.ndarray,
    count: int,
    seed: int,
) -> list[MixtureState]:
    weight, known = picture.weight.cpu().numpy(), None

    def pooled(maps: torch.Tensor) -> torch.Tensor:
        means = group_means(regions.sites, weight, maps.flatten(1).T.cpu().numpy())
        return torch.from_numpy(means.T).to(mixture.area)

    if picture.scribbles is not None:
        known = pooled(known_segments(picture.scribbles, count)).sign()
        members = scribbled_memberships(mixture.features.T, mixture.area, known, seed)
        mixing = 0.02 + (torch.from_numpy(same).to(known) * members[:, None]).amax(2)
    if picture.prior is not None:
        members = mixing = pooled(picture.prior) + 1e-6
    # A scribbled class may recur as small, separate objects, outvoted by their surroundings.
    vote = mixture.area / (mixture.area @ mixture.kernel).sqrt()
    prior = Affinity.of(mixture.kernel, vote, own=0.0 if known is None else SCRIBBLED_OWN_VOTE)
    return mixture.run(members, mixing, prior, HINTED_ITERATIONS, known)


def _describe(
    model: GuidedSettings,
    regions: Regions,
    states: list[MixtureState],
    probs: np.ndarray,
    scale: float,
    kept: np.ndarray | slice = slice(None),
) -> Segmentation:
    components = states[-1].components.map(lambda values: values[0].cpu()[kept])
    tensors = {
        "mean": components.mean,
        "scale": components.scale_tril @ components.scale_tril.mT,
        "dof": components.dof,
        "log_likelihood": torch.cat(
            [s.log_likelihood[0] for s in states if s.log_likelihood is not None]
        ),
    }
    if model.history:
        tensors["history"] = torch.cat([state.mixing[0] for state in states]).cpu()[:, kept]
    return Segmentation(
        (regions.sites.shape[0], regions.sites.shape[1]),
        probs[kept] + np.float32(1e-12),
        regions.sites,
        parameters={name: x.cpu().numpy() for name, x in tensors.items() if x is not None},
        report={"scale": scale, "iterations": len(states), "converged": None},
    )
