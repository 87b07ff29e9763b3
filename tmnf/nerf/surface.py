"""This module extracts a field's surface as coloured voxels, from the depth maps of the training views."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Array, Floats, Ints
from tmnf.errors import TmnfError
from tmnf.geometry import morton
from tmnf.geometry.neighbours import Grid, Window, adjacent_keys
from tmnf.nerf.field import Field, Traced
from tmnf.nerf.quadrature import to_numpy
from tmnf.nerf.space import pixel_size
from tmnf.parallel import Workers
from tmnf.progress import Progress
from tmnf.render.camera import Camera
from tmnf.render.pictures import as_bytes

MAX_BIT_DEPTH = 10
_MAX_VIEWS = 200
_MAX_SUBDIVISIONS = 2
_PIXEL_IN_VOXELS = 1.5
_BOUNDS_STRIDE = 3
_OUTLIER_FRACTION = 1e-4
_NO_SURFACE = "the field has no surface; fit it for longer"
_TRUNCATION = 2.5
"""The signed distance is truncated at this many voxels. A view is ignored further behind its surface than that."""


class Surface(NamedTuple):
    """A surface is a cloud of coloured voxels, with its place in the world."""

    voxels: Ints
    colours: Array
    origin: Floats
    voxel_size: float
    """A voxel is at origin + voxel x voxel_size, in the cameras' world."""
    bit_depth: int


def find_surface(field: Field, bit_depth: int | None, workers: Workers, progress: Progress) -> Surface:
    """Fuse the depth maps into a truncated signed distance (Curless and Levoy, 1996), and find its zero crossing.

    The maps disagree a little, so their points together would be a thick shell.
    """
    pixel = pixel_size(field.cameras, field.cube)
    rough_size = float(np.ptp(field.occupancy.box, axis=0).max()) / 2 ** (bit_depth or MAX_BIT_DEPTH)
    views = []
    cameras = field.cameras[:: math.ceil(len(field.cameras) / _MAX_VIEWS)]
    for index, camera in enumerate(cameras):
        progress("rendering depths", index / len(cameras))
        camera = camera.scaled(min(_PIXEL_IN_VOXELS * pixel / rough_size, 1))
        pixels = np.concatenate(field.trace_view(camera, _depths_and_colours, workers))
        views.append((camera._replace(position=field.cube.normalise(camera.position)), pixels))
    low, longest = _bounds(np.concatenate([_points_of(*view)[::_BOUNDS_STRIDE] for view in views]), pixel)
    bits = bit_depth or min(max(math.ceil(math.log2(longest / pixel)), 4), MAX_BIT_DEPTH)
    size = longest / (2**bits - 1)

    # Where voxels are finer than pixels, the candidates are the children of coarser cells, so as to leave no gaps.
    subdivisions = max(math.ceil(math.log2(pixel / size / _PIXEL_IN_VOXELS)), 0)
    cells = np.empty(0, np.int64)
    if subdivisions > _MAX_SUBDIVISIONS:
        raise TmnfError(
            f"the photographs are too small for {bits} bits; give at most {bits - subdivisions + _MAX_SUBDIVISIONS}"
        )
    for view in views:
        voxels = np.rint((_points_of(*view) - low) / size).astype(np.int32).clip(0, 2**bits - 1)
        cells = morton.distinct(np.append(cells, morton.to_keys(voxels >> subdivisions)))
    cells = morton.distinct(adjacent_keys(cells))
    cells = cells[cells < 8 ** (bits - subdivisions)]
    cells = morton.descendants(cells, np.full((len(cells), 8**subdivisions), True))

    progress("fusing them")
    truncation = _TRUNCATION * max(size, pixel / _PIXEL_IN_VOXELS)
    pieces = np.array_split(cells, len(cells) // 30_000 + 1)
    fused = np.concatenate(
        workers.map(lambda keys: _fuse(low + morton.to_points(keys) * size, views, truncation), pieces)
    )
    inside = np.flatnonzero(fused[:, 0] <= 0)
    if len(inside):
        inside = inside[np.append(fused[:, 0] > 0, False).take(Grid(cells).neighbours(inside, Window(1))).any(axis=1)]
    if not len(inside):
        raise TmnfError(_NO_SURFACE)
    centre, radius = field.cube
    return Surface(
        morton.to_points(cells[inside]), as_bytes(fused[inside, 1:]), centre + radius * low, radius * size, bits
    )


def _points_of(camera: Camera, pixels: Floats) -> Floats:
    hit = np.isfinite(pixels[:, 0])
    return np.asarray(camera.position + pixels[hit, :1] * camera.directions()[hit])


def _bounds(points: Floats, pixel: float) -> tuple[Floats, float]:
    """Give the lowest corner and the longest side of a box around all the points but a few outliers."""
    if not len(points):
        raise TmnfError(_NO_SURFACE)
    low, high = np.quantile(points, [_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION], axis=0)
    margin = 0.03 * float((high - low).max()) + 2 * pixel
    return low - margin, float((high - low).max()) + 2 * margin


def _depths_and_colours(origins: Floats, _: Floats, traced: Traced) -> Floats:
    """Give each ray's median depth (infinity if its opacity stays below a half), and its colour."""
    samples, _log_densities, weights, _opacities, colours = traced.passes[-1]
    found = np.full((len(origins), 4), np.inf, np.float32)
    totals = np.cumsum(np.append(0.0, weights))
    halfway = np.searchsorted(totals, totals[np.append(0, samples.ends)[:-1]] + 0.5) - 1
    opaque = halfway < samples.ends
    found[:, 1:] = 0
    found[traced.rays, 1:] = to_numpy(colours)
    found[traced.rays[opaque], 0] = samples.distances[halfway[opaque]]
    return found


def _fuse(points: Floats, views: Sequence[tuple[Camera, Floats]], truncation: float) -> Floats:
    """Give each point's mean signed distance and its colour, or NaN if no view observes it.

    The distance is in units of the truncation, and is above 0 outside.
    """
    sums = np.zeros((len(points), 4), np.float32)
    weights = np.zeros((2, len(points)), np.float32)
    for camera, pixels in views:
        offsets = (points - camera.position).astype(np.float32).T
        x, y, depth = np.linalg.inv(camera.matrix).astype(np.float32) @ offsets
        shown = (x >= 0) & (x < camera.width * depth) & (y >= 0) & (y < camera.height * depth)
        depth[~shown] = np.inf
        seen = pixels.take(
            (y / depth).astype(np.intp) * camera.width + (x / depth).astype(np.intp), axis=0, mode="clip"
        )
        signed = np.minimum((seen[:, 0] - np.linalg.norm(offsets, axis=0)) / truncation, 1)
        counts = shown & (signed > -1)
        near = counts * (1 - np.abs(signed))
        sums[:, 0] += counts * signed
        sums[:, 1:] += near[:, None] * seen[:, 1:]
        weights += counts, near
    with np.errstate(invalid="ignore"):
        fused: Floats = sums / weights[[0, 1, 1, 1]].T
    return fused
