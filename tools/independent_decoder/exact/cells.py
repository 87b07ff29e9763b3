"""The cells of indices on the axis of positions (clause 4)."""

import numpy as np

from independent_decoder.conventions import Integers, clip


class Cells:
    """Start and Centre of one coded channel."""

    def __init__(self, top: int, w: Integers | None) -> None:
        self.top = top
        self.limit = 16 * top
        widths = np.ones(top + 1, np.int64) if w is None else (4 + (w & 3)) << (w >> 2)
        before = np.concatenate([[0], np.cumsum(widths)])
        self.start: Integers = (16 * (top + 1) * before) // before[top + 1] - 8
        self.centre = clip(0, self.limit, (self.start[:-1] + self.start[1:]) >> 1)

    def index_at(self, p: Integers) -> Integers:
        """IndexAt(c, p)."""
        return np.searchsorted(self.start[1:-1], clip(0, self.limit, p), side="right").astype(np.int64)
