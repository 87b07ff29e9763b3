"""This module finds where a scene lies. A field works in coordinates in which its cube runs from -1 to 1."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter

from tmnf.arrays import Bools, Floats, Ints
from tmnf.errors import TmnfError
from tmnf.render.camera import Camera

_MARGIN = 1.1
_MOST_OF_THE_DEPTH = 0.8


class Cube(NamedTuple):
    """The cube bounds the scene in world coordinates. Its radius is half its side."""

    centre: Floats
    radius: float

    def normalise(self, points: Floats) -> Floats:
        """Convert world positions to the field's coordinates."""
        return ((points - self.centre) / self.radius).astype(np.float32)


def find_cube(
    cameras: Sequence[Camera], centre: Sequence[float] | None, radius: float | None, has_surroundings: bool
) -> Cube:
    """Find the scene's cube. By default it is around the point that the cameras look at, and as wide as their view.

    Where the surroundings have a model of their own, the cube need not reach the far ends of a long picture, and stops
    short of the cameras.
    """
    positions = np.array([camera.position for camera in cameras])
    axes = np.array([c.forward for c in cameras])
    across = np.eye(3) - axes[:, :, None] * axes[:, None]
    middle = np.linalg.lstsq(across.sum(axis=0), np.einsum("nij,nj->i", across, positions))[0]
    middle = middle if centre is None else np.array(centre)
    depth = float(np.median(np.einsum("ni,ni->n", middle - positions, axes)))
    converge = np.linalg.eigvalsh(across.mean(axis=0))[0] > 1e-3
    if depth <= 1e-9 * np.abs(positions).max() or not (converge or centre):
        raise TmnfError(
            "the cameras do not look at a common point; each transform_matrix must take camera to world coordinates, "
            "with the camera looking along its -z (or set centre and radius)"
        )
    # Among several cameras, the first that has the median width of view stands for all.
    widths = [round(each.pixel_angle * max(each.size), 3) for each in cameras]
    camera = cameras[widths.index(statistics.median_low(widths))]
    side = math.sqrt(math.prod(camera.size)) if has_surroundings else max(camera.size)
    seen = _MARGIN * depth * camera.pixel_angle * side / 2
    return Cube(middle, radius or (min(seen, _MOST_OF_THE_DEPTH * depth) if has_surroundings else seen))


def pixel_size(cameras: Sequence[Camera], cube: Cube) -> float:
    """Give the median width of a pixel at the cube's centre, in the field's coordinates."""
    return float(np.median([np.linalg.norm(cube.normalise(c.position)) * c.pixel_angle for c in cameras]))


class Occupancy(NamedTuple):
    """The occupancy grid marks the cells of a box in which rays take samples."""

    box: Floats
    """The rows are the lowest and the highest corner."""
    cells: Bools

    @classmethod
    def whole(cls, box: Floats, resolution: int) -> Occupancy:
        return cls(box, np.ones(shape_of(box, resolution), bool))

    def cell_of(self, points: Floats) -> Ints:
        """Give each point's cell as a flat index."""
        indices = ((points - self.box[0]) / (self.box[1] - self.box[0]) * self.cells.shape).astype(np.intp)
        return np.asarray(np.ravel_multi_index(tuple(indices.T), self.cells.shape, mode="clip"))

    def pruned_to(self, visible: Bools) -> Occupancy:
        """Keep the visible cells, dilated so that a surface can still move. If none is visible, change nothing."""
        return self._replace(cells=maximum_filter(visible.reshape(self.cells.shape), 3)) if visible.any() else self

    def tightened(self, resolution: int) -> Occupancy:
        """Give the same region on a new grid over its own bounding box."""
        filled = np.argwhere(self.cells)
        size = (self.box[1] - self.box[0]) / self.cells.shape
        box = (self.box[0] + np.array([filled.min(axis=0), filled.max(axis=0) + 1]) * size).astype(np.float32)
        return self.over(box, resolution)

    def over(self, box: Floats, resolution: int) -> Occupancy:
        """Give the part of the region that lies in a box within the present one, on a new grid."""
        shape = shape_of(box, resolution)
        middles = box[0] + (np.indices(shape).reshape(3, -1).T + 0.5) / shape * (box[1] - box[0])
        return Occupancy(box, self.cells.take(self.cell_of(middles)).reshape(shape))


def shape_of(box: Floats, resolution: int) -> tuple[int, ...]:
    """Give the shape of a grid of nearly cubic cells, with `resolution` of them along the box's longest side."""
    sides = box[1] - box[0]
    return tuple(max(math.ceil(resolution * share), 2) for share in sides / sides.max())
