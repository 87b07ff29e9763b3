"""A radiance field has a coarse network that finds where the surfaces are, and a fine one that draws them."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import torch

from tmnf.arrays import Array, Floats, Ints
from tmnf.errors import TmnfError
from tmnf.fitting.checkpoints import load_checkpoint
from tmnf.nerf.config import NerfConfig
from tmnf.nerf.features import FeatureGrid
from tmnf.nerf.network import Network, Pass
from tmnf.nerf.quadrature import to_numpy
from tmnf.nerf.sampling import resampled, stratified
from tmnf.nerf.space import Cube, Occupancy
from tmnf.parallel import Workers
from tmnf.render.camera import Camera
from tmnf.render.pictures import as_bytes

FORMAT_VERSION = 2
"""Version 1 had no surroundings."""
_CHUNK_RAYS = 2048


class Traced(NamedTuple):
    """This is the result of tracing a batch of rays."""

    rays: Ints
    """These rays meet an occupied cell. The passes cover them alone, and the others show the background."""
    passes: list[Pass]


class Field(torch.nn.Module):
    def __init__(
        self,
        config: NerfConfig,
        scene: Path,
        cameras: list[Camera],
        occupancy: Occupancy,
        shapes: list[tuple[int, ...]],
    ) -> None:
        """`config` has its centre and radius set, and `cameras` are the training views', which it keeps as pinholes.

        `shapes` are those of the coarse and the fine feature grid.
        """
        super().__init__()
        self.config = config
        self.scene = scene
        self.cameras = [camera._replace(lens=None) for camera in cameras]
        self.cube = Cube(np.array(config.centre), config.radius or 1)
        self.occupancy = occupancy
        self.shapes = shapes
        ranks = config.coarse_rank, config.rank
        grids = [FeatureGrid(occupancy.box, *each) if each[1] else None for each in zip(shapes, ranks, strict=True)]
        self.coarse = Network(config, config.coarse_layers, config.coarse_width, grids[0])
        self.fine = Network(config, config.layers, config.width, grids[1])

    def scene_folder(self) -> Path:
        if not self.scene.exists():
            raise TmnfError(f"{self.scene}: the field's photographs are no longer here; name their folder with --scene")
        return self.scene

    def resample(self, occupancy: Occupancy, shapes: list[tuple[int, ...]]) -> None:
        self.occupancy = occupancy
        self.shapes = shapes
        for network, shape in zip((self.coarse, self.fine), shapes, strict=True):
            if network.grid:
                network.grid.resample(occupancy.box, shape)

    def cube_alone(self) -> Field:
        """Give the field without any surroundings, which are then white."""
        if not self.config.surroundings:
            return self
        box = self.occupancy.box.clip(-1, 1)
        if not np.ptp(box, axis=0).all():
            raise TmnfError("the field has nothing in its cube; fit it for longer, or set centre and radius")
        field = copy.deepcopy(self)
        field.config = msgspec.structs.replace(self.config, surroundings=False, background=None)
        field.coarse.config = field.fine.config = field.config
        field.occupancy = self.occupancy.over(box, max(self.occupancy.cells.shape))
        return field

    def trace(
        self, origins: Floats, directions: Floats, rng: np.random.Generator | None = None, fine: bool = True
    ) -> Traced:
        """Run the coarse network along the rays, and then the fine one if it is wanted."""
        config = self.config
        count = max(self.occupancy.cells.shape)
        samples, starts = stratified(origins, directions, self.occupancy, count, rng, bool(config.surroundings))
        has_samples = np.diff(samples.ends, prepend=0) > 0
        rays = np.flatnonzero(has_samples)
        samples = samples._replace(ends=samples.ends[rays], rays=(np.cumsum(has_samples) - 1).take(samples.rays))
        origins = origins[rays]
        directions = directions[rays]
        passes = [self.coarse(samples, origins, directions)]
        if fine:
            samples = resampled(samples, starts, passes[0].weights, config.fine_sample_count, config.skip_empty, rng)
            passes.append(self.fine(samples, origins, directions))
        return Traced(rays, passes)

    def trace_view[T](self, camera: Camera, read: Callable[[Floats, Floats, Traced], T], workers: Workers) -> list[T]:
        """Trace a camera's rays in chunks, and call `read` with each chunk's origins, directions and result."""
        rows = max(_CHUNK_RAYS // camera.width, 1)

        def trace_chunk(first: int) -> T:
            directions = camera.directions(slice(first, first + rows))
            origins = np.tile(self.cube.normalise(camera.position), (len(directions), 1))
            with torch.no_grad():
                return read(origins, directions, self.trace(origins, directions))

        return workers.map(trace_chunk, range(0, camera.height, rows))

    def render(self, camera: Camera, workers: Workers) -> Array:
        """Draw the field as rows of red, green and blue bytes."""

        def colours(origins: Floats, _: Floats, traced: Traced) -> Array:
            pixels = np.full_like(origins, self.config.background_colour)
            pixels[traced.rays] = to_numpy(traced.passes[-1].colours)
            return as_bytes(pixels)

        return np.concatenate(self.trace_view(camera, colours, workers)).reshape(camera.height, camera.width, 3)

    def state(self) -> dict[str, Any]:
        """Give all that the field's file holds, in the form that `save_checkpoint` takes."""
        return {
            "field_version": FORMAT_VERSION,
            "config": self.config,
            "scene": str(self.scene),
            "cameras": [(camera.position.tolist(), camera.matrix.tolist(), *camera.size) for camera in self.cameras],
            "occupancy": [torch.from_numpy(array) for array in self.occupancy],
            "shapes": self.shapes,
            "weights": dict(self.state_dict()),
        }

    @classmethod
    def of_state(cls, state: dict[str, Any], device: torch.device) -> Field:
        cameras = [Camera(np.array(position), np.array(matrix), *size) for position, matrix, *size in state["cameras"]]
        box, cells = (tensor.cpu().numpy() for tensor in state["occupancy"])
        config = msgspec.convert(state["config"], NerfConfig)
        shapes = list(map(tuple, state["shapes"]))
        field = cls(config, Path(state["scene"]), cameras, Occupancy(box, cells), shapes)
        field.load_state_dict(state["weights"])
        return field.to(device)


def load_field(path: Path, device: torch.device) -> Field:
    try:
        state = load_checkpoint(path, device)
        if (version := state["field_version"]) <= FORMAT_VERSION:
            return Field.of_state(state, device)
    except (TmnfError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise TmnfError(f"{path}: not a field from tmnf-nerf fit, or a damaged one") from error
    raise TmnfError(f"{path}: format version {version} needs a later TMNF")
