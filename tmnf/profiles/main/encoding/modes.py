"""The mode decision: whether a slice gets a field, is rounded to a coarser grid, or is coded exactly.

The rate points were made for scans of dense surfaces, which get their field at once. For anything else the modes are
tried, on the slice or on a sample of it, and the one with the lowest distortion + lambda x rate wins. The lower rate
points are decided first, and no mode may have more distortion than their choice, so a higher one is never worse.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Keys
from tmnf.bitstream.levels import HIGHEST_LEVEL, LEVELS, Demand
from tmnf.bitstream.syntax import MAX_STRETCH
from tmnf.bitstream.writing import slice_size
from tmnf.geometry import morton
from tmnf.geometry.transform import STRETCH_UNIT
from tmnf.metrics.distortion import d1
from tmnf.profiles.interface import DecodedSlice
from tmnf.profiles.main.settings import MainSettings
from tmnf.profiles.main.upsampling import upsampling_log2
from tmnf.profiles.shared.output import slice_output
from tmnf.profiles.shared.slices import EncodedSlice, SliceSource

Coded = tuple[EncodedSlice, DecodedSlice]

_SAMPLE_RUNS = 4
_SAMPLE_RUN = 4096
_SAMPLE_MARGIN = 0.95
"""A sample must show this share of the lower rate point's error, since the whole slice will differ a little."""
_LEAST_SCAN_VOXELS = 2048
_PATTERNS = 512
_SURFACE_CHILDREN = (2.7, 5.5)
"""A parent has about four children on a surface, two on a line, such as a LiDAR's rings, and eight in a solid."""


class _Trial(NamedTuple):
    settings: MainSettings
    result: Coded
    bits: int
    mse: float


def has_a_surface(voxels: Keys) -> bool:
    """Tell whether the voxels touch each other as those of a surface do."""
    return len(voxels) >= _SURFACE_CHILDREN[0] * len(morton.ancestors(voxels))


def is_scan(voxels: Keys) -> bool:
    """Tell whether the voxels form a dense surface whose 4^3 blocks seldom repeat, unlike a drawing's."""
    counts = np.array([len(voxels), *(len(morton.ancestors(voxels, steps)) for steps in (1, 2, 3))])
    children = counts[:-1] / counts[1:]
    if (
        len(voxels) < _LEAST_SCAN_VOXELS
        or children.min() < _SURFACE_CHILDREN[0]
        or children.max() > _SURFACE_CHILDREN[1]
    ):
        return False
    starts = np.flatnonzero(morton.run_starts(voxels >> 6))
    patterns = np.bitwise_or.reduceat(1 << (voxels & 63), starts)[:: len(starts) // _PATTERNS + 1]
    return 2 * len(np.unique(patterns)) > len(patterns)


def demand_of(voxels: Keys, leaf_size_log2: int) -> Demand:
    """Return about what a slice of these voxels asks of a decoder."""
    filled_log2 = upsampling_log2(leaf_size_log2) or leaf_size_log2
    return Demand.of_leaves(len(morton.ancestors(voxels, filled_log2)), filled_log2)


def modes_of(settings: MainSettings, voxels: Keys) -> list[MainSettings]:
    """Return the lossy modes that suit these voxels: the rate point's field, and the quantiser for its lambda."""
    # The best step for a uniform quantiser grows as the root of lambda.
    stretch = min(round(STRETCH_UNIT * (math.sqrt(1 + settings.lagrangian) - 1)), MAX_STRETCH)
    if not settings.quantise_sparse:
        return [settings]
    return [settings] * _suits_a_field(voxels, settings.leaf_size_log2) + [settings.without_field(stretch)]


def _suits_a_field(voxels: Keys, leaf_size_log2: int) -> bool:
    """A field has no surface to follow where the leaves form lines, and hold less than a line of voxels each."""
    leaves = morton.ancestors(voxels, leaf_size_log2)
    fits = demand_of(voxels, leaf_size_log2).leaf_voxels <= LEVELS[HIGHEST_LEVEL].leaf_voxels // 2
    return fits and (has_a_surface(leaves) or len(voxels) >= len(leaves) << leaf_size_log2)


def decide_mode(
    source: SliceSource, settings: MainSettings, code: Callable[[SliceSource, MainSettings], Coded]
) -> tuple[MainSettings, Coded | None]:
    """Return the settings to code the slice with and, if the trials were on the whole slice, what `code` gave."""
    is_whole = len(source.voxels) <= 2 * _SAMPLE_RUNS * _SAMPLE_RUN and not source.crop
    sample = source if is_whole else SliceSource(np.concatenate(morton.runs(source.voxels, _SAMPLE_RUNS, _SAMPLE_RUN)))
    points = morton.to_points(sample.voxels) if sample.points is None else sample.transform.in_voxels(sample.points)

    @functools.cache
    def trial(mode: MainSettings) -> _Trial:
        encoded, _ = result = code(sample, mode)
        decoded = np.rint(sample.transform.in_voxels(slice_output(encoded.coded, encoded.voxels).points))
        return _Trial(mode, result, 8 * slice_size(encoded.coded), d1(points, decoded, 1, threads=1).mse)

    def cost(tried: _Trial, lagrangian: float) -> float:
        return 2 * tried.mse * len(sample.voxels) + lagrangian * tried.bits

    best = exact = trial(settings.without_field())
    ceiling = source.tolerance**2
    for rate_point in [*settings.lower_rate_points(), settings]:
        lossy = [tried for tried in map(trial, modes_of(rate_point, source.voxels)) if tried.mse <= ceiling] or [best]
        # Exact voxels are still rounded points, which a lossy mode can happen to lie nearer to.
        allowed = [exact] * (exact.mse <= best.mse) + lossy
        best = min(allowed, key=functools.partial(cost, lagrangian=rate_point.lagrangian))
        ceiling = best.mse * (1 if is_whole else _SAMPLE_MARGIN)
        if best is exact:
            break
    return best.settings, best.result if is_whole else None
