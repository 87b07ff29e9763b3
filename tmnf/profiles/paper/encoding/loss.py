"""The distortion loss (section II-E)."""

from collections.abc import Mapping

import torch
from torch.nn import functional

_ALPHA_FINE, _ALPHA_COARSE = 0.9, 0.85


def focal_loss(logits: torch.Tensor, occupied: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Equations 4 and 5 with gamma = 2. `weights` is each voxel's alpha_i D_i."""
    against = torch.where(occupied, -logits, logits)  # 1 - F is its sigmoid, and -log F its softplus
    return (weights * against.sigmoid().square() * functional.softplus(against)).sum()


def distortion_loss(
    logits: Mapping[int, torch.Tensor], last_stage: int, squared_distances: torch.Tensor, distance_weighting: bool
) -> torch.Tensor:
    """Equation 6, over the stages that have logits: the last one and the two before it."""
    occupied, terms = squared_distances == 0, []
    for stage in range(last_stage, last_stage - 3, -1):
        if stage in logits:
            alpha = _ALPHA_FINE if stage == last_stage else _ALPHA_COARSE
            distances = squared_distances.float().sqrt() if stage == last_stage and distance_weighting else 1
            terms.append(focal_loss(logits[stage], occupied, torch.where(occupied, alpha, (1 - alpha) * distances)))
        occupied = occupied[:, ::2] | occupied[:, 1::2]
        occupied = occupied[:, :, ::2] | occupied[:, :, 1::2]
        occupied = occupied[..., ::2] | occupied[..., 1::2]
    return torch.stack(terms).sum()
