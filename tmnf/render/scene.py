"""A baked scene is a radiance field stored in voxels, with a small network for view-dependent colour (SNeRG)."""

import functools
import math
from dataclasses import dataclass
from typing import Annotated

import msgspec
import numpy as np

from tmnf.arrays import Array, Bools, Floats, Ints
from tmnf.parallel import Workers
from tmnf.render.blocks import BlockGrid, index_grid
from tmnf.render.camera import Camera, Orbit, Vector
from tmnf.render.march import accumulate
from tmnf.render.pictures import as_bytes
from tmnf.render.shading import deferred_colour

_CHUNK_RAYS = 10_000
_OPAQUE = 0.98


class SceneParameters(msgspec.Struct, frozen=True, omit_defaults=True):
    """These parameters say where the voxels lie in the world, and how they are first seen."""

    origin: Vector
    voxel_size: Annotated[float, msgspec.Meta(gt=0)]
    background: Vector
    orbit: Orbit
    downscale: Annotated[int, msgspec.Meta(ge=1)]
    """The field was fitted to photographs that were downscaled by this factor."""
    is_cut_out: bool = False
    """The photographs also showed surroundings, which the scene leaves out."""


@dataclass(frozen=True, eq=False)
class BakedScene:
    """A baked scene has quantised values at its voxels, and the layers of its view-dependent network."""

    parameters: SceneParameters
    voxels: Ints
    """The voxels are in Morton order, and their coordinates are above 0."""
    codes: Array
    """Each voxel has `CHANNELS` bytes."""
    layers: list[Floats]

    @functools.cached_property
    def grid(self) -> BlockGrid:
        return index_grid(self.voxels, np.array(self.parameters.origin), self.parameters.voxel_size, True).filled(
            self.codes
        )

    def covers(self, camera: Camera) -> Bools:
        """Mark the pixels at which the scene is opaque."""
        grid = self.grid
        eye = grid.to_grid(camera.position[None])
        sums = accumulate(grid.indirection, grid.atlas, eye, camera.directions(), np.empty((0, 0), np.float32))
        return (sums[:, 0] > _OPAQUE).reshape(camera.height, camera.width)

    def render(self, camera: Camera, workers: Workers) -> Array:
        """Draw the scene as rows of red, green and blue bytes."""
        grid = self.grid
        background = np.array(self.parameters.background, np.float32)
        picture = np.tile(as_bytes(background), (camera.height, camera.width, 1))
        eye = grid.to_grid(camera.position[None])
        parts = math.ceil(camera.width * camera.height / _CHUNK_RAYS)
        stride = min(workers.threads * math.ceil(parts / workers.threads), camera.height)

        def draw(first: int) -> None:
            """Draw one part. Its rows come from all over the picture, so that all parts take equally long."""
            directions = camera.directions(slice(first, None, stride))
            sums = accumulate(grid.indirection, grid.atlas, eye, directions, np.empty((0, 0), np.float32))
            hit = np.flatnonzero(sums[:, 0])
            sums = sums.take(hit, axis=0)
            colours = deferred_colour(self.layers, sums, directions.take(hit, axis=0), np)
            picture[first::stride][*np.divmod(hit, camera.width)] = as_bytes(colours + (1 - sums[:, :1]) * background)

        workers.map(draw, range(stride))
        return picture
