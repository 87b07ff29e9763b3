"""The seven slots of a block (clause A.5)."""

import numpy as np

from independent_decoder.conventions import Integers, clip
from independent_decoder.lossy.conventions import round_shift, scaled


def _members(*sets: tuple[int, ...]) -> Integers:
    """A row for each slot, with 1 for each child of its set."""
    return np.array([[m in members for m in range(8)] for members in sets], np.int64)


LOWER = _members((0, 1, 2, 3), (0, 1), (4, 5), (0,), (2,), (4,), (6,))
UPPER = _members((4, 5, 6, 7), (2, 3), (6, 7), (1,), (3,), (5,), (7,))


class Butterflies:
    """The slots of some blocks, from the weights of their children."""

    def __init__(self, w: Integers, step: int) -> None:
        lower = w @ LOWER.T
        upper = w @ UPPER.T
        self.present = ((lower > 0) & (upper > 0)).astype(np.int64)
        self.slot_step = scaled(step, lower + upper, np.maximum(1, lower * upper)) * self.present
        self._share = (upper << 24) // np.maximum(1, lower + upper)

    def added(self, r: Integers) -> Integers:
        """What the slots add to each channel c of each child m, for the residuals R[c][s]."""
        difference = clip(-(2**22), 2**22, round_shift(r * self.slot_step[:, None], 6))
        drop = round_shift(difference * self._share[:, None], 24)
        sums: Integers = -drop @ LOWER + (difference - drop) @ UPPER
        return sums
