"""The distortion loss (section II-E)."""

from collections.abc import Mapping

import torch
from torch.nn import functional

_ALPHA_FINE = 0.9
_ALPHA_COARSE = 0.85


def focal_loss(logits: torch.Tensor, occupied: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Return the focal loss of equations 4 and 5, with gamma = 2. `weights` is each voxel's alpha_i D_i."""
    error_logits = torch.where(occupied, -logits, logits)  # 1 - F is its sigmoid, and -log F its softplus
    return (weights * error_logits.sigmoid().square() * functional.softplus(error_logits)).sum()


def distortion_loss(
    logits: Mapping[int, torch.Tensor], last_stage: int, squared_distances: torch.Tensor, distance_weighting: bool
) -> torch.Tensor:
    """Return the loss of equation 6, summed over those of the last three stages that have logits."""
    occupied = squared_distances == 0
    terms = []
    for stage in range(last_stage, last_stage - 3, -1):
        if stage in logits:
            alpha = _ALPHA_FINE if stage == last_stage else _ALPHA_COARSE
            distances = squared_distances.float().sqrt() if stage == last_stage and distance_weighting else 1
            terms.append(focal_loss(logits[stage], occupied, torch.where(occupied, alpha, (1 - alpha) * distances)))
        occupied = occupied[:, ::2] | occupied[:, 1::2]
        occupied = occupied[:, :, ::2] | occupied[:, :, 1::2]
        occupied = occupied[..., ::2] | occupied[..., 1::2]
    return torch.stack(terms).sum()
