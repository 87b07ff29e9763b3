"""From the user's own coordinates to voxels."""

from collections.abc import Sequence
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


def voxelise(frames: Sequence[ArrayLike], config: Config) -> list[Voxels]:
    """All frames go on one grid. Integer coordinates stay as they are, unless the settings ask for a coarser one."""
    clouds = [as_vectors(points, "points") for points in frames]
    check_point_count(max(map(len, clouds)))
    transform, voxelised = _choose_grid(clouds, config), []
    for cloud in clouds:
        original = transform.to_voxel_units(cloud)
        # Rounding halves to even would give a halved grid cells of three points and of one in turn.
        voxels: Ints = np.floor(original + 0.5).astype(np.int32)
        bit_depth = config.bit_depth or max(int(voxels.max()).bit_length(), 1)
        voxelised.append(Voxels(morton.level_of(voxels), transform, bit_depth, original))
    return voxelised


def _choose_grid(clouds: Sequence[Floats], config: Config) -> Transform:
    low = np.min([cloud.min(axis=0) for cloud in clouds], axis=0)
    high = np.max([cloud.max(axis=0) for cloud in clouds], axis=0)
    if (largest := max(-low.min(), high.max())) > MAX_ORIGIN:
        raise CloudError(f"a coordinate of magnitude {largest:g} is beyond the limit of {MAX_ORIGIN:g}")
    is_integer = all(np.array_equal(cloud, np.rint(cloud)) for cloud in clouds)
    extent, top = float((high - low).max()), (1 << (config.bit_depth or MAX_DEPTH)) - 1
    if is_integer and config.voxel_size in (None, 1) and (extent <= top or config.bit_depth is None):
        # A cloud near the origin keeps its grid, as the common test conditions expect.
        in_place = low.min() >= 0 and high.max() <= (top if config.bit_depth else min(top, 4 * extent))
        transform = Transform(offset=None if in_place else tuple(int(value) for value in low))
    else:
        transform = Transform(origin=tuple((low + 0.0).tolist()), voxel_size=_voxel_size(clouds[0], extent, config))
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
