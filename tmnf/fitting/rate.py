"""These functions estimate code lengths in a way that torch can differentiate."""

import math

import torch

from tmnf.bitstream.tables import SCALE_COUNT, SCALES_PER_OCTAVE, UNIT_SCALE


def gaussian_bits(values: torch.Tensor, scale_index: torch.Tensor) -> torch.Tensor:
    """Give the bits of each value under a Gaussian of that scale index (Hu and Wang, equations 2 and 3)."""
    index = scale_index.clamp(0, SCALE_COUNT - 1)
    precision = torch.exp2((UNIT_SCALE - index) / SCALES_PER_OCTAVE) / math.sqrt(2)
    mass = (torch.erfc((values.abs() - 0.5) * precision) - torch.erfc((values.abs() + 0.5) * precision)) / 2
    return -torch.log2(mass + 2**-24)


def decision_bits(logits: torch.Tensor, decisions: torch.Tensor, weights: torch.Tensor | None = None) -> torch.Tensor:
    """Give the total bits of binary decisions."""
    nats = torch.nn.functional.binary_cross_entropy_with_logits(logits, decisions, weights, reduction="sum")
    return nats / math.log(2)


def relaxed_rounding(values: torch.Tensor, logistic_noise: torch.Tensor, temperature: float) -> torch.Tensor:
    """Give a relaxed random choice of the integer below or above, which becomes rounding as the temperature falls.

    This is stochastic Gumbel annealing (Yang, Bamler and Mandt, 2020).
    """
    below = values.detach().floor()
    fraction = (values - below).clamp(1e-4, 1 - 1e-4)
    odds = (fraction.atanh() - (1 - fraction).atanh()) / temperature
    return below + ((odds + logistic_noise) / temperature).sigmoid()
