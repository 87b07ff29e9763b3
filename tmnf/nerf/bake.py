"""This module bakes a deferred field into the voxels that training views see (Hedman et al., 2021)."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from tmnf.arrays import Floats, Ints, chunks
from tmnf.baked.layout import MAX_RESOLUTION
from tmnf.errors import TmnfError
from tmnf.geometry import morton
from tmnf.nerf.field import Field, Traced
from tmnf.nerf.orbits import orbit_of
from tmnf.nerf.quadrature import to_numpy
from tmnf.nerf.space import pixel_size
from tmnf.nerf.tuning import tune
from tmnf.nerf.views import Views, blank_views
from tmnf.parallel import Workers
from tmnf.progress import Progress
from tmnf.render.blocks import CORNERS
from tmnf.render.camera import Camera, vector
from tmnf.render.march import LOG_DEPTH_STEP, LOWEST_LOG_DEPTH, STEP
from tmnf.render.scene import BakedScene, SceneParameters

_VOXEL_IN_PIXELS = 0.7
_MAX_DEFAULT_RESOLUTION = 400
_VISIBLE_WEIGHT = 0.04
"""A cell is kept if it gave this share of a pixel in some view."""


def bake(
    field: Field, views: Views, resolution: int | None, steps: int, workers: Workers, progress: Progress
) -> BakedScene:
    """Sample the field at `resolution` voxels along its box's longest side, and fine-tune them for `steps`."""
    is_cut_out = bool(field.config.surroundings)
    field = field.cube_alone()
    box = field.occupancy.box
    pixel = pixel_size(views.cameras, field.cube)
    longest = float(np.ptp(box, axis=0).max())
    size = longest / (resolution or min(longest / pixel / _VOXEL_IN_PIXELS, _MAX_DEFAULT_RESOLUTION))
    cameras = [camera.scaled(min(pixel * _VOXEL_IN_PIXELS / size, 1)) for camera in views.cameras]
    low = box[0] - np.float32(size)
    voxels = _visible_voxels(field, cameras, low, size, workers, progress)

    def values_of(rows: Ints) -> Floats:
        with torch.no_grad():
            log_densities, rest = map(to_numpy, field.fine.at(low + np.float32(size) * voxels[rows].astype("f4")))
        return np.column_stack(
            [(log_densities + math.log(STEP * size) - LOWEST_LOG_DEPTH) / LOG_DEPTH_STEP / 255, rest]
        )

    values = np.concatenate(workers.map(values_of, chunks(len(voxels), 1 << 15)))
    centre, radius = field.cube
    orbit = orbit_of(views.cameras, centre)
    parameters = SceneParameters(
        vector(centre + radius * low),
        radius * size,
        field.config.background_colour,
        orbit,
        field.config.downscale,
        is_cut_out,
    )
    layers = [to_numpy(layer) for layer in field.fine.per_pixel]
    if is_cut_out and steps:
        views = _as_drawn(field, cameras, workers, progress)
    return tune(parameters, voxels, values.clip(0, 1), layers, views, steps, workers, progress)


def _as_drawn(field: Field, cameras: list[Camera], workers: Workers, progress: Progress) -> Views:
    """Give the field's own pictures to tune on. Photographs would paint the surroundings into the cube."""
    images, usable = blank_views(cameras)
    for index, camera in enumerate(cameras):
        progress("drawing the cube alone", index / len(cameras))
        images[index, : camera.height, : camera.width] = field.render(camera, workers)
        usable[index, : camera.height, : camera.width] = camera.has_rays
    return Views(cameras, images, usable)


def _visible_voxels(
    field: Field, cameras: Sequence[Camera], low: Floats, size: float, workers: Workers, progress: Progress
) -> Ints:
    """Give the corners of the cells that are occupied and visible, in Morton order."""

    def visible_cells(origins: Floats, directions: Floats, traced: Traced) -> Ints:
        samples = traced.passes[-1].samples
        weights = traced.passes[-1].weights
        points = samples.points(origins[traced.rays], directions[traced.rays])
        keys = morton.to_keys(((points - low) / size).astype(np.int32).clip(1, MAX_RESOLUTION))
        # A ray's samples in one cell are consecutive, and share the cell's weight between them.
        runs = np.flatnonzero(morton.run_starts(keys) | morton.run_starts(samples.rays))
        return keys[runs][np.add.reduceat(weights, runs) > _VISIBLE_WEIGHT] if len(runs) else keys

    cells = np.empty(0, np.int64)
    for index, camera in enumerate(cameras):
        progress("finding what the views see", index / len(cameras))
        cells = morton.distinct(np.concatenate([cells, *field.trace_view(camera, visible_cells, workers)]))
    if not len(cells):
        raise TmnfError("the field is empty; fit it for longer")
    return morton.to_points(morton.nodes_of((morton.to_points(cells)[:, None] + CORNERS).reshape(-1, 3)))
