"""Learning the guided model's classifiers and its seating from out-of-fold boundaries."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from tqdm import tqdm

from segprob.contours.cues import Cues, extract_cues
from segprob.contours.network import DeepBoundaryNetwork
from segprob.core.picture import Picture
from segprob.guided.regions import LearnedGuidance, Regions, find_basins, learned_guidance
from segprob.guided.seating import Seating
from segprob.guided.splits import Splits
from segprob.io.weights import load_module, weights_path
from segprob.layered.model import LayeredModel
from segprob.layered.scene import Scene, guided_scene
from segprob.numerics.groups import overlaps, sum_rows
from segprob.regions.graph import Graph
from segprob.regions.hierarchy import Judge, mean_strength, merge_rounds
from segprob.regions.measurements import measure_borders
from segprob.training.boundary import Log
from segprob.training.classifier import fit_classifier
from segprob.training.pairs import majority_labels, sample_pairs
from segprob.training.seating import Lesson, fit_seating
from segprob.training.views import View, photograph_of

BORDERS_PER_ROUND = 60
PAIRS_PER_IMAGE = 3000
# One in so many mosaics and stimuli is used, lest their large, easy borders outweigh photographs'.
SYNTHETIC_STRIDE = 3
CLASSIFIER_STEPS, SEATING_STEPS = 6000, 3000


def held_out_cues(
    views: Sequence[View], cache: Path, device: torch.device
) -> Iterator[tuple[Picture, Cues, np.ndarray]]:
    """Each view's picture, cues from the network that never saw it, and (A, H, W) annotations."""
    for view in tqdm(views, "out of fold", disable=None):
        example = view.load()
        network = load_module(DeepBoundaryNetwork, weights_path(f"fold{view.fold}", cache), device)
        image = (example["image"] / 255).to(device)
        tokens = example["tokens"].permute(2, 0, 1)[None].to(image)
        cues = extract_cues([image], network, tokens=tokens)[0]
        yield photograph_of(image), cues, example["humans"].numpy().copy()


def held_out_scenes(
    model: LayeredModel, views: Sequence[View], cache: Path, device: torch.device
) -> Iterator[tuple[Scene, np.ndarray]]:
    photos, learned = (
        [view for view in views if view.kind == "photo"],
        learned_guidance(model.weights),
    )
    for picture, cues, humans in held_out_cues(photos, cache, device):
        yield guided_scene(model, picture, cues, learned, 0), humans


class Case(NamedTuple):
    """One view's finest sites under out-of-fold cues, and its (A, H, W) annotations."""

    basins: np.ndarray
    graph: Graph
    humans: np.ndarray


def held_out_cases(views: Sequence[View], cache: Path, device: torch.device) -> list[Case]:
    photographs = [view for view in views if view.kind in ("photo", "mirrored")]
    synthetic = [view for view in views if view.kind in ("stimulus", "mosaic")]
    chosen = photographs + synthetic[::SYNTHETIC_STRIDE]
    seen = held_out_cues(chosen, cache, device)
    return [Case(*find_basins(picture, cues), humans) for picture, cues, humans in seen]


def train_seating(
    cases: Sequence[Case], learned: LearnedGuidance, effort: float, log: Log
) -> Seating:
    lessons = []
    for basins, graph, humans in tqdm(cases, "seating", disable=None):
        regions = Regions.of(basins, graph, learned.judge)
        splits = Splits.of(regions, learned.same_segment(regions))
        lessons.append(Lesson.of(splits, majority_labels(regions.sites, humans)))
    seating, loss = fit_seating(lessons, max(20, round(SEATING_STEPS * effort)))
    log("guided/seating loss", loss, 0)
    return seating


def train_guided(cases: Sequence[Case], effort: float, log: Log) -> LearnedGuidance:
    """The merge classifier sees the borders that plain merging meets, then those that it does."""
    learned, random = LearnedGuidance().requires_grad_(False), np.random.default_rng(0)
    steps, rows = max(20, round(CLASSIFIER_STEPS * effort)), []
    for turn, judge in enumerate((mean_strength, learned.judge)):
        rows += [_borders(judge, random, *case) for case in tqdm(cases, "merges", disable=None)]
        table, kept, weight = map(np.concatenate, zip(*rows, strict=True))
        log(
            "guided/merge loss",
            fit_classifier(learned.merge, table, kept, weight, steps, 1.0),
            turn,
        )
    tables, targets = [], []
    for basins, graph, humans in tqdm(cases, "pairs", disable=None):
        regions = Regions.of(basins, graph, learned.judge)
        pairs, same = sample_pairs(regions.sites, humans, PAIRS_PER_IMAGE, random, far=0.15)
        tables.append(regions.pair_table()[pairs])
        targets.append(same)
    loss = fit_classifier(
        learned.pairs, np.concatenate(tables), np.concatenate(targets), None, steps, 0.3
    )
    log("guided/pair loss", loss, 0)
    return learned


def _borders(
    judge: Judge, random: np.random.Generator, basins: np.ndarray, graph: Graph, humans: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Borders met while merging: measurements, the share of annotators who keep each, weights."""
    tables, rows = [overlaps(basins, labels) for labels in humans], []
    for step in merge_rounds(graph, judge):
        chosen = random.permutation(len(step.scores))[:BORDERS_PER_ROUND]
        pairs = step.graph.pairs[chosen]
        sides = np.stack([table.argmax(axis=1)[pairs] for table in tables])
        kept = (sides[..., 0] != sides[..., 1]).mean(axis=0)
        weight = np.sqrt(step.graph.area[pairs].min(axis=1), dtype=float)
        rows.append((measure_borders(step.graph)[chosen], kept, weight))
        tables = [sum_rows(table, step.groups, step.groups.max() + 1) for table in tables]
    return tuple(map(np.concatenate, zip(*rows, strict=True)))
