"""These are cameras. As in OpenGL and Blender, a camera looks along its -z, with y up."""

import math
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from tmnf.arrays import Array, Bools, Floats, Ints

Vector = tuple[float, float, float]
UPRIGHTS: dict[str, tuple[Vector, Vector]] = {
    "x": ((1, 0, 0), (0, 0, 1)),
    "y": ((0, 1, 0), (0, 0, 1)),
    "z": ((0, 0, 1), (0, -1, 0)),
    "-x": ((-1, 0, 0), (0, 0, -1)),
    "-y": ((0, -1, 0), (0, 0, -1)),
    "-z": ((0, 0, -1), (0, 1, 0)),
}
"""Each upright axis has its direction, and the side from which a cloud is first seen."""
LENS_NODES = 129
"""A lens is tabulated at this many places across its picture and down it."""


def vector(values: Array) -> Vector:
    x, y, z = map(float, values)
    return x, y, z


def unit(vectors: Floats) -> Floats:
    result: Floats = vectors / np.sqrt(np.einsum("...i,...i->...", vectors, vectors))[..., None]
    return result


def pixel_matrix(rotation: Floats, focal: tuple[float, float], centre: tuple[float, float]) -> Floats:
    """Give the matrix that takes (column, row, 1) to a direction of depth 1. The top left corner is (0, 0)."""
    (fx, fy), (cx, cy) = focal, centre
    return np.asarray(rotation @ [[1 / fx, 0, -cx / fx], [0, -1 / fy, cy / fy], [0, 0, -1]])


def lens_directions(tables: Floats, indices: Ints | int, places: Floats) -> Floats:
    """Interpolate lens tables. A place is x and y from 0 to 1, and `indices` says which table each is in."""
    nodes = places * (LENS_NODES - 1)
    column, row = nodes.astype(np.intp).T
    right, down = (nodes % 1).T[..., None]
    upper, lower = (
        tables[indices, y, column] * (1 - right) + tables[indices, y, column + 1] * right for y in (row, row + 1)
    )
    return unit(upper * (1 - down) + lower * down)


class Camera(NamedTuple):
    """A camera has a position, and a ray through each of its width x height pixels."""

    position: Floats
    matrix: Floats
    """This is the camera's `pixel_matrix`."""
    width: int
    height: int
    lens: Floats | None = None
    """A lens that distorts has a table of rays from corner to corner, as right, up and back, with NaN for no ray.

    `matrix` is then the pinhole that matches it in the middle.
    """

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def has_rays(self) -> Bools:
        """This marks the pixels that have a ray."""
        if self.lens is None or not np.isnan(self.lens).any():
            return np.ones((self.height, self.width), bool)
        return np.isfinite(self._through_the_lens(slice(None))[:, 0]).reshape(self.height, self.width)

    @property
    def pixel_angle(self) -> float:
        return float(np.linalg.norm(self.matrix[:, 0]))

    @property
    def forward(self) -> Floats:
        return unit(np.cross(self.matrix[:, 0], self.matrix[:, 1]))

    @property
    def axes(self) -> Floats:
        """The columns are the camera's right, up and back directions."""
        right, down = unit(self.matrix[:, :2].T)
        return np.column_stack([right, -down, -self.forward])

    def directions(self, rows: slice = slice(None)) -> Floats:
        """Give a float32 unit vector through each pixel's middle, row by row. One without a ray looks backwards."""
        if self.lens is not None:
            rays = self._through_the_lens(rows)
            return (np.where(np.isnan(rays), (0, 0, 1), rays) @ self.axes.T).astype(np.float32)
        x, y = (np.arange(count, dtype=np.float32) + 0.5 for count in self.size)
        across, down, corner = self.matrix.T.astype(np.float32)[..., None, None]
        planes = (across * x + (down * y[rows, None] + corner)).reshape(3, -1)
        return np.ascontiguousarray((planes / np.sqrt((planes * planes).sum(axis=0))).T)

    def _through_the_lens(self, rows: slice) -> Floats:
        assert self.lens is not None
        x, y = ((np.arange(count) + 0.5) / count for count in self.size)
        return lens_directions(self.lens[None], 0, np.stack(np.meshgrid(x, y[rows]), axis=-1).reshape(-1, 2))

    def scaled(self, factor: float) -> Camera:
        """Give the same view with `factor` times as many pixels each way."""
        width, height = (max(round(size * factor), 1) for size in self.size)
        matrix = self.matrix * (self.width / width, self.height / height, 1)
        return self._replace(matrix=matrix, width=width, height=height)


class Orbit(msgspec.Struct, frozen=True):
    """An orbit places a camera on a sphere around its target. Angles are in degrees."""

    target: Vector
    distance: float
    up: Vector
    front: Vector
    """This points from the target to the camera at azimuth and elevation 0. It is at right angles to `up`."""
    azimuth: float = 0.0
    elevation: float = 0.0
    field_of_view: Annotated[float, msgspec.Meta(gt=0, lt=180)] = msgspec.field(default=30.0, name="field")
    """This is the angle across the picture's shorter side."""

    def camera(self, width: int, height: int) -> Camera:
        up, front = np.array(self.up), np.array(self.front)
        azimuth, elevation = math.radians(self.azimuth), math.radians(self.elevation)
        horizontal = math.cos(azimuth) * front + math.sin(azimuth) * np.cross(up, front)
        back = math.cos(elevation) * horizontal + math.sin(elevation) * up
        right = np.cross(up, horizontal)
        focal = min(width, height) / 2 / math.tan(math.radians(self.field_of_view) / 2)
        rotation = np.column_stack([right, np.cross(back, right), back])
        matrix = pixel_matrix(rotation, (focal, focal), (width / 2, height / 2))
        return Camera(self.target + self.distance * back, matrix, width, height)
