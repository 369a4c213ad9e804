"""k-means, for starting mixtures and for colour and texton words.

Leading axes are a batch. Clusterings of fewer than K centres mark theirs in a (..., K) ``used``.
"""

import torch
from torch import Tensor

CANDIDATES = 3
# Distances are found so many at a time: to suit a CPU's cache, or else a GPU's memory.
CPU_DISTANCES, DEVICE_DISTANCES = 1 << 20, 1 << 26


def nearest_centre(points: Tensor, centres: Tensor, used: Tensor | None = None) -> Tensor:
    """(..., n) indices for (..., n, D) points and (..., K, D) centres."""
    offsets = centres.square().sum(-1)
    offsets = (offsets if used is None else offsets.where(used, torch.inf))[..., None, :]
    budget = CPU_DISTANCES if points.is_cpu else DEVICE_DISTANCES
    parts, weights = points.split(max(1, budget // offsets.numel()), -2), -2 * centres.mT
    # With one feature, a matrix product would be an outer one, for which CUDA needs a compiler.
    product = torch.mul if points.shape[-1] == 1 else torch.matmul
    return torch.cat([product(part, weights).add_(offsets).min(-1).indices for part in parts], -1)


def seed_centres(points: Tensor, draws: Tensor) -> Tensor:
    """(B, F, K, D) by greedy k-means++. Centres repeat once every distinct point is taken.

    points: (B, 1, n, D). draws: (F, K, CANDIDATES), uniform from 0 to 1.
    """
    distance = points.new_ones(len(points), len(draws), 1, points.shape[2])
    chosen = []
    for step, draw in enumerate(draws.unbind(1)):
        total = distance[:, :, 0].cumsum(2)
        drawn = torch.searchsorted(total, draw * total[..., -1:]).clamp_max(points.shape[2] - 1)
        candidates = points.take_along_dim(drawn[..., None], 2)
        options = torch.cdist(candidates, points, compute_mode="donot_use_mm_for_euclid_dist") ** 2
        options = torch.minimum(options, distance) if step else options
        best = options.sum(3, keepdim=True).argmin(2, keepdim=True)
        distance = options.take_along_dim(best, 2)
        chosen.append(candidates.take_along_dim(best, 2))
    return torch.cat(chosen, 2)


def refine_centres(
    points: Tensor, centres: Tensor, steps: int, used: Tensor | None = None
) -> Tensor:
    """Lloyd's iterations; a centre without points stays where it is."""
    numbers = torch.arange(centres.shape[-2], device=points.device)[:, None]
    for _ in range(steps):
        members = (nearest_centre(points, centres, used)[..., None, :] == numbers).to(points.dtype)
        counts = members.sum(-1, keepdim=True)
        centres = torch.where(counts > 0, members @ points / counts.clamp_min(1), centres)
    return centres
