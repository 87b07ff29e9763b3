"""From the user's own coordinates to voxels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tmnf.arrays import Floats, Ints, Keys
from tmnf.bitstream.syntax import MAX_DEPTH, MAX_ORIGIN, MAX_POINTS
from tmnf.encoder.config import Config
from tmnf.errors import CloudError
from tmnf.metrics.neighbours import build_tree
from tmnf.metrics.points import as_vectors, distinct_rows, sorted_order
from tmnf.model import morton
from tmnf.model.transform import Transform

_SPACING_SAMPLES = 20_000


@dataclass(frozen=True, eq=False)
class Voxels:
    keys: Keys
    transform: Transform
    bit_depth: int
    """Of the voxel grid; it gives the PSNR's peak."""
    original: Floats
    """The points as they were given, in voxel units."""


def check_point_count(count: int) -> None:
    if count > MAX_POINTS:
        raise CloudError(f"the cloud has {count:,} points; the limit is {MAX_POINTS:,}")


def voxelise(points: ArrayLike, config: Config) -> Voxels:
    """Integer coordinates stay as they are, unless the settings ask for a coarser grid."""
    cloud = as_vectors(points, "points")
    check_point_count(len(cloud))
    low, high = cloud.min(axis=0), cloud.max(axis=0)
    largest = max(-low.min(), high.max())
    is_integer = np.array_equal(cloud, np.rint(cloud))
    if largest > MAX_ORIGIN:
        raise CloudError(f"a coordinate of magnitude {largest:g} is beyond the limit of {MAX_ORIGIN:g}")
    extent, top = float((high - low).max()), (1 << (config.bit_depth or MAX_DEPTH)) - 1
    if is_integer and config.voxel_size in (None, 1) and (extent <= top or config.bit_depth is None):
        # A cloud near the origin keeps its grid, as the common test conditions expect.
        in_place = low.min() >= 0 and high.max() <= (top if config.bit_depth else min(top, 4 * extent))
        transform = Transform(offset=None if in_place else tuple(int(value) for value in low))
    else:
        transform = Transform(origin=tuple((low + 0.0).tolist()), voxel_size=_voxel_size(cloud, extent, config))
    span = extent / (transform.voxel_size or 1)
    if span >= top + 0.5:
        raise CloudError(
            f"the cloud spans {span:,.0f} voxels, more than {top.bit_length()} bits hold; "
            f"give a --voxel-size of at least {extent / top * 1.01:.3g}"
        )
    original = transform.to_voxel_units(cloud)
    voxels: Ints = np.rint(original).astype(np.int32)
    bit_depth = config.bit_depth or max(int(voxels.max()).bit_length(), 1)
    return Voxels(morton.level_of(voxels), transform, bit_depth, original)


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
    return finest if config.bit_depth else max(point_spacing(cloud, extent), finest)


def point_spacing(cloud: Floats, extent: float) -> float:
    """The pitch of a cloud that lies on a grid. For any other, a size at which its surface has few holes."""
    cloud = cloud[distinct_rows(cloud)]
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
