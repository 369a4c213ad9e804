"""k-means, for starting mixtures and for colour and texton words."""

import torch
from torch import Tensor

CANDIDATES = 3


def nearest_centre(points: Tensor, centres: Tensor) -> Tensor:
    """(n,) indices for (n, D) points and (K, D) centres."""
    offsets = centres.square().sum(1)
    parts = (torch.addmm(offsets, part, centres.T, alpha=-2) for part in points.split(8192))
    return torch.cat([part.min(1).indices for part in parts])


def seed_centres(points: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """(count, D) by greedy k-means++. Centres repeat once every distinct point is taken."""
    draws = torch.rand(count, CANDIDATES, generator=generator).to(points)
    distance = torch.ones_like(points[:, 0])
    chosen = []
    for step, draw in enumerate(draws):
        total = distance.cumsum(0)
        candidates = points[torch.searchsorted(total, draw * total[-1]).clamp_max(len(points) - 1)]
        options = torch.cdist(candidates, points, compute_mode="donot_use_mm_for_euclid_dist") ** 2
        options = torch.minimum(options, distance) if step else options
        best = options.sum(1).argmin(0, keepdim=True)
        distance = options[best][0]
        chosen.append(candidates[best])
    return torch.cat(chosen)


def refine_centres(points: Tensor, centres: Tensor, steps: int) -> Tensor:
    """Lloyd's iterations; a centre without points stays where it is."""
    numbers = torch.arange(len(centres), device=points.device)[:, None]
    for _ in range(steps):
        members = (nearest_centre(points, centres) == numbers).to(points.dtype)
        counts = members.sum(1, keepdim=True)
        centres = torch.where(counts > 0, members @ points / counts.clamp_min(1), centres)
    return centres
