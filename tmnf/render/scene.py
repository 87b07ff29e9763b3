"""A baked scene is a radiance field stored in voxels, with a small network for view-dependent colour (SNeRG)."""

import functools
import math
from dataclasses import dataclass
from typing import Annotated

import msgspec
import numpy as np

from tmnf.arrays import Array, Floats, Ints
from tmnf.parallel import Workers
from tmnf.render.blocks import BlockGrid, row_grid
from tmnf.render.camera import Camera, Orbit, Vector
from tmnf.render.march import accumulate
from tmnf.render.pictures import as_bytes
from tmnf.render.shading import deferred_colour

_CHUNK_RAYS = 10_000


class SceneParameters(msgspec.Struct, frozen=True):
    """How the voxels lie in the world, and how they are seen."""

    origin: Vector
    voxel_size: Annotated[float, msgspec.Meta(gt=0)]
    background: Vector
    orbit: Orbit
    downscale: Annotated[int, msgspec.Meta(ge=1)]
    """Of the photographs that the field was fitted to."""


@dataclass(frozen=True, eq=False)
class BakedScene:
    parameters: SceneParameters
    voxels: Ints
    """In Morton order, and above 0."""
    codes: Array
    """`CHANNELS` bytes for each voxel."""
    layers: list[Floats]

    @functools.cached_property
    def grid(self) -> BlockGrid:
        return row_grid(self.voxels, np.array(self.parameters.origin), self.parameters.voxel_size, True).filled(
            self.codes
        )

    def render(self, camera: Camera, workers: Workers) -> Array:
        """Rows of red, green and blue bytes."""
        grid, background = self.grid, np.array(self.parameters.background, np.float32)
        picture = np.tile(as_bytes(background), (camera.height, camera.width, 1))
        eye, parts = grid.to_grid(camera.position[None]), math.ceil(camera.width * camera.height / _CHUNK_RAYS)
        stride = min(workers.threads * math.ceil(parts / workers.threads), camera.height)

        def draw(first: int) -> None:
            """Every part has rows from all over the picture, so they take equally long."""
            directions = camera.directions(slice(first, None, stride))
            sums = accumulate(grid.indirection, grid.atlas, eye, directions, np.empty((0, 0), np.float32))
            hit = np.flatnonzero(sums[:, 0])
            sums = sums.take(hit, axis=0)
            colours = deferred_colour(self.layers, sums, directions.take(hit, axis=0), np)
            picture[first::stride][*np.divmod(hit, camera.width)] = as_bytes(colours + (1 - sums[:, :1]) * background)

        workers.map(draw, range(stride))
        return picture
