"""Levels bound how much a stream may ask of a decoder (specification, clause 11)."""

from collections.abc import Iterable
from typing import NamedTuple

from tmnf.bitstream.syntax import MAX_FRAME_NUMBER, MAX_LEAVES
from tmnf.errors import Violation
from tmnf.geometry.morton import MAX_DEPTH


class Demand(NamedTuple):
    """A demand is what a stream needs, or the most that a level allows."""

    depth: int = 0
    frames: int = 0
    slices: int = 0
    nodes: int = 0
    points: int = 0
    leaf_voxels: int = 0
    weights: int = 0
    attribute_values: int = 0

    @classmethod
    def of_leaves(cls, count: int, leaf_size_log2: int) -> Demand:
        return cls(nodes=count, leaf_voxels=count << 3 * leaf_size_log2)

    @classmethod
    def highest(cls, demands: Iterable[Demand]) -> Demand:
        return cls(*map(max, cls(), *demands, strict=True))


LEVELS = {
    1: Demand(10, 8, 8, 1 << 14, 1 << 17, 1 << 20, 1 << 19, 1 << 18),
    2: Demand(12, 64, 64, 1 << 21, 1 << 21, 1 << 26, 1 << 20, 1 << 23),
    3: Demand(18, MAX_FRAME_NUMBER, 1 << 10, 1 << 24, 1 << 24, 1 << 29, 1 << 22, 1 << 28),
    4: Demand(MAX_DEPTH, MAX_FRAME_NUMBER, 1 << 16, MAX_LEAVES, 1 << 27, 1 << 30, 1 << 24, 1 << 32),
}
HIGHEST_LEVEL = max(LEVELS)


def excess(demand: Demand, level: int) -> str | None:
    """Say what of the demand the level does not allow, if anything."""
    for name, needed, limit in zip(Demand._fields, demand, LEVELS[level], strict=True):
        if needed > limit:
            return f"the {name.replace('_', ' ')} limit of level {level} is {limit:,}, and the stream needs {needed:,}"
    return None


def hold_to_level(level: int, element: str, demand: Demand) -> None:
    """Refuse a demand above the level's limits. `element` is the one that makes the demand."""
    if cause := excess(demand, level):
        raise Violation(element, "11", cause)


def refuse_higher_level(level: int, max_level: int) -> None:
    if level > max_level:
        raise Violation("level_minus1", "11", f"the stream has level {level}, and at most {max_level} is allowed")
