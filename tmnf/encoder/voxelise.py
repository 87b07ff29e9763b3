"""From the user's own coordinates to voxels."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tmnf.arrays import Floats, Ints, Keys
from tmnf.bitstream.syntax import MAX_DEPTH, MAX_ORIGIN, MAX_POINTS
from tmnf.encoder.config import Config
from tmnf.errors import CloudError
from tmnf.geometry import morton
from tmnf.geometry.nearest import build_tree
from tmnf.geometry.points import as_vectors, distinct_rows, sorted_order
from tmnf.geometry.transform import Transform
from tmnf.metrics.distortion import peak_for_bit_depth

_SPACING_SAMPLES = 20_000


@dataclass(frozen=True, eq=False)
class Voxels:
    keys: Keys
    original: Floats
    """The points as they were given, in voxel units."""


def check_point_count(count: int) -> None:
    if count > MAX_POINTS:
        raise CloudError(f"the cloud has {count:,} points; the limit is {MAX_POINTS:,}")


class Sources:
    """Frames on one grid. Integer coordinates stay as they are, unless the settings ask for a coarser grid.

    `read` gives a frame by its index. Only the last one is kept, so memory does not grow with the frames.
    """

    def __init__(self, read: Callable[[int], ArrayLike], config: Config) -> None:
        self._count = config.frames
        self._read = functools.lru_cache(1)(lambda index: as_vectors(read(index), "points"))
        self._last: dict[int, Voxels] = {}
        low, high, is_integer, counts = np.full(3, np.inf), np.full(3, -np.inf), True, []
        for cloud in map(self._read, range(self._count)):
            check_point_count(len(cloud))
            counts.append(len(cloud))
            low, high = np.minimum(low, cloud.min(axis=0)), np.maximum(high, cloud.max(axis=0))
            is_integer = is_integer and np.array_equal(cloud, np.rint(cloud))
        self.point_count, self.largest = sum(counts), int(np.argmax(counts))
        """The frame with the most points stands for all, where one choice must serve them."""
        self.transform = _choose_grid(self._read(self.largest), low, high, is_integer, config)
        self.top = int(_rounded(self.transform.to_voxel_units(high)).max())
        """The largest coordinate of a voxel."""
        self.peak = peak_for_bit_depth(config.bit_depth or max(self.top.bit_length(), 1))

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Voxels:
        if index not in self._last:
            original = self.transform.to_voxel_units(self._read(index))
            self._last = {index: Voxels(morton.nodes_of(_rounded(original)), original)}
        return self._last[index]


def _rounded(points: Floats) -> Ints:
    """Rounding halves to even would give a halved grid cells of three points and of one in turn."""
    voxels: Ints = np.floor(points + 0.5).astype(np.int32)
    return voxels


def _choose_grid(largest: Floats, low: Floats, high: Floats, is_integer: bool, config: Config) -> Transform:
    if (magnitude := max(-low.min(), high.max())) > MAX_ORIGIN:
        raise CloudError(f"a coordinate of magnitude {magnitude:g} is beyond the limit of {MAX_ORIGIN:g}")
    extent, top = float((high - low).max()), (1 << (config.bit_depth or MAX_DEPTH)) - 1
    if is_integer and config.voxel_size in (None, 1) and (extent <= top or config.bit_depth is None):
        # A cloud near the origin keeps its grid, as the common test conditions expect.
        in_place = low.min() >= 0 and high.max() <= (top if config.bit_depth else min(top, 4 * extent))
        transform = Transform(offset=None if in_place else tuple(int(value) for value in low))
    else:
        transform = Transform(origin=tuple((low + 0.0).tolist()), voxel_size=_voxel_size(largest, extent, config))
    if (span := extent / (transform.voxel_size or 1)) >= top + 0.5:
        raise CloudError(
            f"the cloud spans {span:,.0f} voxels, more than {top.bit_length()} bits hold; "
            f"give a --voxel-size of at least {extent / top * 1.01:.3g}"
        )
    return transform


def _voxel_size(cloud: Floats, extent: float, config: Config) -> float:
    if config.voxel_size:
        return config.voxel_size
    if not config.leaf_size_log2 and not config.bit_depth:
        raise CloudError(
            "the coordinates are not integers, so lossless coding would have to round them; "
            "choose the grid with --voxel-size or --bit-depth"
        )
    if extent < 1e-100:
        return 1.0
    finest = extent / ((1 << (config.bit_depth or MAX_DEPTH)) - 1)
    return finest if config.bit_depth else max(_point_spacing(cloud), finest)


def _point_spacing(cloud: Floats) -> float:
    """The pitch of a cloud that lies on a grid. For any other, a size at which its surface has few holes."""
    cloud, extent = cloud[distinct_rows(cloud)], float(np.ptp(cloud, axis=0).max())
    if not extent:
        return 0
    sample = cloud[sorted_order(cloud)[:: max(1, len(cloud) // _SPACING_SAMPLES)]]
    distances = np.asarray(build_tree(cloud).query(sample, k=[2, min(5, len(cloud))])[0])
    nearest, fourth = np.median(distances, axis=0)
    if np.mean(np.abs(distances[:, 0] - nearest) < nearest / 100) > 0.5:
        # Stored coordinates are rounded; the extent is a whole number of steps and gives the pitch more exactly.
        pitch = extent / max(1, round(extent / nearest))
        steps = (sample - cloud.min(axis=0)) / pitch
        if np.abs(steps - np.rint(steps)).max() < 0.1:
            return float(f"{pitch:.12g}")
    # A handful of points says nothing of a surface, and would otherwise merge into a few voxels.
    return float(f"{min(fourth, extent / 63):.3g}")
