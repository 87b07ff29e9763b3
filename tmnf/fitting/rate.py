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


def decision_bits(logits: torch.Tensor, decisions: torch.Tensor) -> torch.Tensor:
    """Give the total bits of binary decisions."""
    return torch.nn.functional.binary_cross_entropy_with_logits(logits, decisions, reduction="sum") / math.log(2)
