"""Levels: how much a stream may ask of a decoder (specification, clause 11)."""

from typing import NamedTuple

from tmnf.bitstream.syntax import MAX_DEPTH, MAX_FRAMES, MAX_POINTS, Header
from tmnf.errors import Violation


class Demand(NamedTuple):
    """What a stream needs, or the most that a level allows."""

    depth: int = 0
    frames: int = 0
    nodes: int = 0
    points: int = 0
    leaf_voxels: int = 0
    weights: int = 0


LEVELS = {
    1: Demand(10, 8, 1 << 14, 1 << 17, 1 << 20, 1 << 19),
    2: Demand(12, 64, 1 << 21, 1 << 21, 1 << 26, 1 << 20),
    3: Demand(18, MAX_FRAMES, 1 << 24, 1 << 24, 1 << 29, 1 << 22),
    4: Demand(MAX_DEPTH, MAX_FRAMES, MAX_POINTS, MAX_POINTS, 1 << 30, 1 << 24),
}
HIGHEST_LEVEL = max(LEVELS)


def excess(demand: Demand, level: int) -> str | None:
    """What of the demand the level does not allow, in words."""
    for name, needed, limit in zip(Demand._fields, demand, LEVELS[level], strict=True):
        if needed > limit:
            return f"the {name.replace('_', ' ')} limit of level {level} is {limit:,}, and the stream needs {needed:,}"
    return None


def hold_to_level(header: Header, element: str, demand: Demand) -> None:
    """`element` is the one that makes the demand."""
    if cause := excess(demand, header.level_minus1 + 1):
        raise Violation(element, "11", cause)


def leaf_demand(header: Header, leaf_count: int) -> Demand:
    return Demand(nodes=leaf_count, leaf_voxels=leaf_count << 3 * header.leaf_size_log2)
