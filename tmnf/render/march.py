"""This module marches rays through a block-sparse grid, in the grid's coordinates.

`view/march.glsl` does the same in a browser.
"""

import math
from typing import Any

import numpy as np

from tmnf.arrays import Array
from tmnf.compiled import kernel
from tmnf.render.blocks import BLOCK, BLOCK_LOG2

CHANNELS = 8
"""A baked voxel has a density, a diffuse colour and four features. In a ray's sums, opacity replaces the density."""
STEP = 0.75
"""This is the distance between a ray's samples, in voxels."""
LOWEST_LOG_DEPTH = -8.0
LOG_DEPTH_STEP = 0.05
"""A density code c gives one step the optical depth exp(LOWEST_LOG_DEPTH + c x LOG_DEPTH_STEP)."""
MIN_DENSITY_CODE = 50.0
"""Samples below this density code are skipped."""
MIN_TRANSMITTANCE = 0.01
"""A ray ends early once its transmittance falls below this."""
EPSILON = 0.004
"""This distance takes a ray across a voxel's face, whatever the rounding of float32."""

Triple = tuple[Any, Any, Any]
_ONE = np.float32(1)
_TINY = np.float32(1e-12)


@kernel
def inverse(x: Any, y: Any, z: Any) -> Triple:
    return _ONE / (x if x else _TINY), _ONE / (y if y else _TINY), _ONE / (z if z else _TINY)


@kernel
def intersect_box(origin: Triple, inverse_direction: Triple, low: Triple, high: Triple) -> tuple[Any, Any]:
    """Give the distances at which a ray enters and leaves a box. It cannot enter before its origin."""
    x0, x1 = (low[0] - origin[0]) * inverse_direction[0], (high[0] - origin[0]) * inverse_direction[0]
    y0, y1 = (low[1] - origin[1]) * inverse_direction[1], (high[1] - origin[1]) * inverse_direction[1]
    z0, z1 = (low[2] - origin[2]) * inverse_direction[2], (high[2] - origin[2]) * inverse_direction[2]
    return max(min(x0, x1), min(y0, y1), min(z0, z1), np.float32(0)), min(max(x0, x1), max(y0, y1), max(z0, z1))


@kernel
def _exit_distance(origin: Triple, inverse_direction: Triple, cell: Triple, size_log2: int, reach: int) -> Any:
    """Give the distance at which a ray leaves a cell's cube of side 2^size_log2 and `reach` such cubes around it."""
    ahead, behind = reach + 1, -reach
    x = (cell[0] >> size_log2) + (ahead if inverse_direction[0] > 0 else behind) << size_log2
    y = (cell[1] >> size_log2) + (ahead if inverse_direction[1] > 0 else behind) << size_log2
    z = (cell[2] >> size_log2) + (ahead if inverse_direction[2] > 0 else behind) << size_log2
    return min(
        (np.float32(x) - origin[0]) * inverse_direction[0],
        (np.float32(y) - origin[1]) * inverse_direction[1],
        (np.float32(z) - origin[2]) * inverse_direction[2],
    )


@kernel
def _extent(shape: tuple[int, ...]) -> tuple[Triple, Triple]:
    """Give the grid's box, made a little smaller so that no rounding leads outside."""
    low = np.float32(EPSILON)
    high = np.float32(BLOCK * shape[0]) - low, np.float32(BLOCK * shape[1]) - low, np.float32(BLOCK * shape[2]) - low
    return (low, low, low), high


@kernel
def _at(origin: Triple, direction: Triple, distance: Any, low: Triple, high: Triple) -> Triple:
    return (
        min(max(origin[0] + distance * direction[0], low[0]), high[0]),
        min(max(origin[1] + distance * direction[1], low[1]), high[1]),
        min(max(origin[2] + distance * direction[2], low[2]), high[2]),
    )


@kernel
def first_hits(indirection: Array, atlas: Array, eye: Array, directions: Array) -> Array:
    """Give the channels of the first voxel on each ray whose first channel is not 0, or zeros."""
    hits = np.zeros((len(directions), atlas.shape[4]), np.uint8)
    low, high = _extent(indirection.shape)
    for ray in range(len(directions)):
        direction = directions[ray, 0], directions[ray, 1], directions[ray, 2]
        inverse_direction = inverse(*direction)
        near, far = intersect_box((eye[0], eye[1], eye[2]), inverse_direction, low, high)
        # Distances count from the box, so that a distant eye costs no precision.
        origin = _at((eye[0], eye[1], eye[2]), direction, near, low, high)
        distance = np.float32(0)
        while distance < far - near:
            px, py, pz = _at(origin, direction, distance, low, high)
            x, y, z = int(px), int(py), int(pz)
            block = indirection[x >> BLOCK_LOG2, y >> BLOCK_LOG2, z >> BLOCK_LOG2]
            if block < 0:
                beyond = _exit_distance(origin, inverse_direction, (x, y, z), BLOCK_LOG2, -block - 1)
            elif atlas[block, x & BLOCK - 1, y & BLOCK - 1, z & BLOCK - 1, 0]:
                for channel in range(atlas.shape[4]):
                    hits[ray, channel] = atlas[block, x & BLOCK - 1, y & BLOCK - 1, z & BLOCK - 1, channel]
                break
            else:
                beyond = _exit_distance(origin, inverse_direction, (x, y, z), 0, 0)
            distance = max(distance, beyond) + np.float32(EPSILON)
    return hits


_Z, _Y, _X = (np.uint64(CHANNELS * (BLOCK + 1) ** power) for power in range(3))
_BLOCK_VALUES = CHANNELS * (BLOCK + 1) ** 3


@kernel
def _interpolated(values: Array, at: Any, fx: Any, fy: Any, fz: Any) -> Any:
    a, b, c, d = at, at + _Y, at + _X, at + _X + _Y
    gx, gy, gz = _ONE - fx, _ONE - fy, _ONE - fz
    return (
        gx * gy * (gz * np.float32(values[a]) + fz * np.float32(values[a + _Z]))
        + gx * fy * (gz * np.float32(values[b]) + fz * np.float32(values[b + _Z]))
        + fx * gy * (gz * np.float32(values[c]) + fz * np.float32(values[c + _Z]))
        + fx * fy * (gz * np.float32(values[d]) + fz * np.float32(values[d + _Z]))
    )


@kernel
def accumulate(indirection: Array, atlas: Array, origins: Array, directions: Array, sample_distances: Array) -> Array:
    """Give each ray's opacity and its weighted sums of the other channels, from 0 to 1.

    There is one origin for all rays, or one for each. `sample_distances` has a row for each ray and any number of
    columns, which receive the distances of its first samples.
    """
    sums = np.zeros((len(directions), CHANNELS), np.float32)
    values = atlas.reshape(-1)
    low, high = _extent(indirection.shape)
    step = np.float32(STEP)
    for ray in range(len(directions)):
        row = min(ray, len(origins) - 1)
        origin = origins[row, 0], origins[row, 1], origins[row, 2]
        direction = directions[ray, 0], directions[ray, 1], directions[ray, 2]
        inverse_direction = inverse(*direction)
        near, far = intersect_box(origin, inverse_direction, low, high)
        if not near < far:
            continue
        sample = int(near / step) + 1
        last = int(far / step)
        transmittance = _ONE
        recorded = 0
        while sample <= last and transmittance > MIN_TRANSMITTANCE:
            distance = np.float32(sample) * step
            px, py, pz = _at(origin, direction, distance, low, high)
            x, y, z = int(px), int(py), int(pz)
            block = indirection[np.uint32(x >> BLOCK_LOG2), np.uint32(y >> BLOCK_LOG2), np.uint32(z >> BLOCK_LOG2)]
            if block < 0:
                sample = (
                    max(
                        sample, int(_exit_distance(origin, inverse_direction, (x, y, z), BLOCK_LOG2, -block - 1) / step)
                    )
                    + 1
                )
                continue
            sample += 1
            position = ((x & BLOCK - 1) * (BLOCK + 1) + (y & BLOCK - 1)) * (BLOCK + 1) + (z & BLOCK - 1)
            at = np.uint64(block * _BLOCK_VALUES + position * CHANNELS)
            fx, fy, fz = px - np.float32(x), py - np.float32(y), pz - np.float32(z)
            code = _interpolated(values, at, fx, fy, fz)
            if code < MIN_DENSITY_CODE:
                continue
            step_transmittance = math.exp(-math.exp(np.float32(LOWEST_LOG_DEPTH) + code * np.float32(LOG_DEPTH_STEP)))
            weight = transmittance * (_ONE - step_transmittance) / np.float32(255)
            for channel in range(1, CHANNELS):
                sums[ray, channel] += weight * _interpolated(values, at + np.uint64(channel), fx, fy, fz)
            transmittance *= step_transmittance
            if recorded < sample_distances.shape[1]:
                sample_distances[ray, recorded] = distance
                recorded += 1
        sums[ray, 0] = _ONE - transmittance
    return sums
