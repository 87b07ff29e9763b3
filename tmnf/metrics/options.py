"""The settings of a comparison. The numbers and the defaults are pc_error's."""

from dataclasses import dataclass
from enum import IntEnum


class Duplicates(IntEnum):
    """What becomes of points that share a position."""

    KEEP = 0
    DROP = 1
    AVERAGE = 2


class ColourTies(IntEnum):
    """Which colour several equally near neighbours stand for."""

    FIRST = 0
    MEAN = 1
    WEIGHTED_MEAN = 2
    CLOSEST = 3
    FARTHEST = 4


class ColourSpace(IntEnum):
    """Where colour errors are measured."""

    RGB = 0
    BT709 = 1
    YCOCG_R = 8


@dataclass(frozen=True)
class Options:
    """What to measure, and how."""

    peak: float | None = None
    """None takes the largest distance from a source point to its nearest neighbour."""
    colour: bool = False
    reflectance: bool = False
    duplicates: Duplicates = Duplicates.AVERAGE
    colour_ties: ColourTies = ColourTies.MEAN
    colour_space: ColourSpace = ColourSpace.BT709
    average_normals: bool = True
    estimate_normals: bool = False
    """Estimate the source's normals if it has none."""
    see_through: bool = False
    force_float32: bool = False
    """Round positions to float32 as pc_error does, even where that distorts the result."""
    threads: int | None = None
