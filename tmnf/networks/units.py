"""The natural units of the float models, as integers of the networks that they stand for.

Logits are in nats, scales in octaves, latent_quality runs from 0 to 1, and features are of the order of 1.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Floats
from tmnf.bitstream.tables import MAX_LOGIT, SCALES_PER_OCTAVE, UNIT_SCALE
from tmnf.networks import reference
from tmnf.networks.network import (
    ANALYSIS_UNIT,
    CONTEXT_LOGIT_UNIT,
    FIELD_LOGIT_UNIT,
    MAX_QUALITY,
    OF_THE_REFERENCE,
    Tap,
    Tensor,
)

USUAL_LATENT_LIMIT = 15


class Output(NamedTuple):
    """An integer output is unit x natural value + zero, within plus or minus the limit."""

    unit: int
    zero: int
    limit: int


OUTPUTS: dict[int, Output] = {
    Tensor.CHILD: Output(CONTEXT_LOGIT_UNIT, 0, MAX_LOGIT),
    Tensor.LOGITS: Output(FIELD_LOGIT_UNIT, 0, 32767),
    Tensor.SCALES: Output(SCALES_PER_OCTAVE, UNIT_SCALE, 127),
    Tensor.ANALYSIS: Output(ANALYSIS_UNIT, 0, USUAL_LATENT_LIMIT * ANALYSIS_UNIT),
}


def input_units(is_field: bool) -> dict[int, Floats]:
    """Return the integer value of a natural 1 in each channel of the inputs that are not just counted."""
    condition = np.array([1.0] * (1 if is_field else 7) + [MAX_QUALITY])
    return {Tensor.CONDITION: condition} | dict.fromkeys(OF_THE_REFERENCE, np.full(1, float(reference.UNIT)))


def along_taps(taps: tuple[Tap, ...], by_tensor: Mapping[int, Floats]) -> Floats:
    """Return a value for each input of a stage, from those of each tensor's channels. Other tensors have 1."""
    return np.concatenate([np.resize(by_tensor.get(tap.tensor, np.ones(1))[: tap.channels], tap.width) for tap in taps])
