"""The lossy model's payload (clause A.2)."""

from dataclasses import dataclass

import numpy as np

from independent_decoder.conventions import Integers
from independent_decoder.descriptors import Reader


@dataclass(frozen=True)
class LossyAttribute:
    """lossy_attribute( )."""

    step_index: int
    chroma_gain: int
    filter_gain: Integers
    smoothing_gain: Integers
    root_mean: Integers
    block_data: bytes

    @property
    def step(self) -> int:
        """Step."""
        return ((64 + (self.step_index & 63)) << (self.step_index >> 6)) >> 2


def read_lossy_attribute(payload: bytes) -> LossyAttribute:
    r = Reader(payload, "the lossy model's payload", "A.2", "3")
    return LossyAttribute(
        step_index=r.u("step_index", 11, (0, 1151)),
        chroma_gain=r.u("chroma_gain", 5, (1, 31)),
        filter_gain=np.array([r.u("filter_gain", 4) for _ in range(3)], np.int64),
        smoothing_gain=np.array([r.u("smoothing_gain", 4) for _ in range(3)], np.int64),
        root_mean=np.array([r.sv("root_mean", (-1048576, 1048576)) for _ in range(3)], np.int64),
        block_data=r.b("block_data"),
    )
