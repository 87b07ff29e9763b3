"""Marching rays through a block-sparse grid, in its own coordinates. `march.glsl` does the same in a browser."""

import math
from typing import Any

import numpy as np

from tmnf.arrays import Array
from tmnf.compiled import kernel
from tmnf.render.blocks import BLOCK, BLOCK_LOG2

CHANNELS = 8
"""Of a baked voxel: density, three of diffuse colour and four features. Accumulated, opacity stands first."""
STEP = 0.75
"""Between a ray's samples, in voxels."""
LOWEST_LOG_DEPTH, LOG_DEPTH_STEP = -8.0, 0.05
"""A density code c gives one step the optical depth exp(LOWEST_LOG_DEPTH + c x LOG_DEPTH_STEP)."""
FAINT_CODE, OPAQUE = 50.0, 0.01
"""Samples below this code are passed over, and a ray ends when less than this share of its light is left."""
NUDGE = 0.004
"""Takes a ray over a voxel's face, whatever the rounding of float32."""

Triple = tuple[Any, Any, Any]
_ONE, _TINY = np.float32(1), np.float32(1e-12)


@kernel
def inverse(x: Any, y: Any, z: Any) -> Triple:
    return _ONE / (x if x else _TINY), _ONE / (y if y else _TINY), _ONE / (z if z else _TINY)


@kernel
def span(origin: Triple, per_unit: Triple, low: Triple, high: Triple) -> tuple[Any, Any]:
    """Where a ray enters a box, but not before its origin, and where it leaves. `per_unit` is 1 / its direction."""
    x0, x1 = (low[0] - origin[0]) * per_unit[0], (high[0] - origin[0]) * per_unit[0]
    y0, y1 = (low[1] - origin[1]) * per_unit[1], (high[1] - origin[1]) * per_unit[1]
    z0, z1 = (low[2] - origin[2]) * per_unit[2], (high[2] - origin[2]) * per_unit[2]
    return max(min(x0, x1), min(y0, y1), min(z0, z1), np.float32(0)), min(max(x0, x1), max(y0, y1), max(z0, z1))


@kernel
def _leave(origin: Triple, per_unit: Triple, cell: Triple, size_log2: int, reach: int) -> Any:
    """Where a ray leaves the cube of 2^size_log2 that holds a cell, and `reach` such cubes around it."""
    ahead, behind = reach + 1, -reach
    x = (cell[0] >> size_log2) + (ahead if per_unit[0] > 0 else behind) << size_log2
    y = (cell[1] >> size_log2) + (ahead if per_unit[1] > 0 else behind) << size_log2
    z = (cell[2] >> size_log2) + (ahead if per_unit[2] > 0 else behind) << size_log2
    return min(
        (np.float32(x) - origin[0]) * per_unit[0],
        (np.float32(y) - origin[1]) * per_unit[1],
        (np.float32(z) - origin[2]) * per_unit[2],
    )


@kernel
def _extent(shape: tuple[int, ...]) -> tuple[Triple, Triple]:
    """The grid's box, a little smaller so that no rounding leads outside."""
    low = np.float32(NUDGE)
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
    """The two channels of the first voxel on each ray whose first channel is not 0, or zeros."""
    hits = np.zeros((len(directions), 2), np.uint8)
    low, high = _extent(indirection.shape)
    for ray in range(len(directions)):
        direction = directions[ray, 0], directions[ray, 1], directions[ray, 2]
        per_unit = inverse(*direction)
        near, far = span((eye[0], eye[1], eye[2]), per_unit, low, high)
        # Distances count from the box, so that a distant eye costs no precision.
        origin, distance = _at((eye[0], eye[1], eye[2]), direction, near, low, high), np.float32(0)
        while distance < far - near:
            px, py, pz = _at(origin, direction, distance, low, high)
            x, y, z = int(px), int(py), int(pz)
            block = indirection[x >> BLOCK_LOG2, y >> BLOCK_LOG2, z >> BLOCK_LOG2]
            if block < 0:
                beyond = _leave(origin, per_unit, (x, y, z), BLOCK_LOG2, -block - 1)
            elif atlas[block, x & BLOCK - 1, y & BLOCK - 1, z & BLOCK - 1, 0]:
                for channel in range(2):
                    hits[ray, channel] = atlas[block, x & BLOCK - 1, y & BLOCK - 1, z & BLOCK - 1, channel]
                break
            else:
                beyond = _leave(origin, per_unit, (x, y, z), 0, 0)
            distance = max(distance, beyond) + np.float32(NUDGE)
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
def accumulate(indirection: Array, atlas: Array, eyes: Array, directions: Array, trace: Array) -> Array:
    """Each ray's opacity and its weighted sums of the other channels, from 0 to 1.

    There is one eye for all rays, or one for each. `trace` has a row for each ray and any number of columns, which
    receive the distances of its first samples.
    """
    sums, values = np.zeros((len(directions), CHANNELS), np.float32), atlas.reshape(-1)
    (low, high), step = _extent(indirection.shape), np.float32(STEP)
    for ray in range(len(directions)):
        eye = min(ray, len(eyes) - 1)
        origin = eyes[eye, 0], eyes[eye, 1], eyes[eye, 2]
        direction = directions[ray, 0], directions[ray, 1], directions[ray, 2]
        per_unit = inverse(*direction)
        near, far = span(origin, per_unit, low, high)
        if not near < far:
            continue
        sample, last, light, traced = int(near / step) + 1, int(far / step), _ONE, 0
        while sample <= last and light > OPAQUE:
            distance = np.float32(sample) * step
            px, py, pz = _at(origin, direction, distance, low, high)
            x, y, z = int(px), int(py), int(pz)
            block = indirection[np.uint32(x >> BLOCK_LOG2), np.uint32(y >> BLOCK_LOG2), np.uint32(z >> BLOCK_LOG2)]
            if block < 0:
                sample = max(sample, int(_leave(origin, per_unit, (x, y, z), BLOCK_LOG2, -block - 1) / step)) + 1
                continue
            sample += 1
            place = ((x & BLOCK - 1) * (BLOCK + 1) + (y & BLOCK - 1)) * (BLOCK + 1) + (z & BLOCK - 1)
            at = np.uint64(block * _BLOCK_VALUES + place * CHANNELS)
            fx, fy, fz = px - np.float32(x), py - np.float32(y), pz - np.float32(z)
            code = _interpolated(values, at, fx, fy, fz)
            if code < FAINT_CODE:
                continue
            passed = math.exp(-math.exp(np.float32(LOWEST_LOG_DEPTH) + code * np.float32(LOG_DEPTH_STEP)))
            weight = light * (_ONE - passed) / np.float32(255)
            for channel in range(1, CHANNELS):
                sums[ray, channel] += weight * _interpolated(values, at + np.uint64(channel), fx, fy, fz)
            light *= passed
            if traced < trace.shape[1]:
                trace[ray, traced] = distance
                traced += 1
        sums[ray, 0] = _ONE - light
    return sums
