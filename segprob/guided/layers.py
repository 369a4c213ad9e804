"""The layered model's view of a picture, with the guided model's cues."""

from dataclasses import replace

from scipy.spatial.distance import squareform
from scipy.special import logit

from segprob.features.cues import Cues
from segprob.features.sites import overlaps
from segprob.guided.fit import deep_cues, learned_guidance
from segprob.guided.regions import MOST_REGIONS, LearnedGuidance, find_regions
from segprob.layered.scene import Scene, describe
from segprob.models.layered import LayeredModel
from segprob.types import Picture


def scene_of(model: LayeredModel, picture: Picture, seed: int) -> Scene:
    cues = deep_cues([picture], model.weights, model.backbone)[0]
    return guided_scene(model, picture, cues, learned_guidance(model.weights), seed)


def guided_scene(
    model: LayeredModel, picture: Picture, cues: Cues, learned: LearnedGuidance, seed: int
) -> Scene:
    """Each superpixel takes the pair probabilities of the region that holds most of it."""
    scene = describe(picture, cues, model.superpixels, seed, model.n_segments)
    regions = find_regions(picture, cues, learned.judge, MOST_REGIONS, model.n_segments)
    region = overlaps(scene.sites, regions.sites).argmax(axis=1)
    same = squareform(learned.same_segment(regions)[region][:, region], checks=False)
    return replace(scene, guidance=logit(same.clip(1e-3, 0.995)))
