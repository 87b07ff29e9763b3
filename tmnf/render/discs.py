"""This module draws points as discs that face the camera. `view/points.vert` does the same in a browser."""

import numpy as np

from tmnf.arrays import Array, Floats, Ints
from tmnf.compiled import kernel
from tmnf.render.camera import Camera

RADII = (1.0, 40.0)
"""A disc's radius stays between these, in pixels, so that a far point shows and a near one hides little."""


def nearest_discs(points: Floats, radius: float, size: float, camera: Camera) -> Ints:
    """Give the row of the nearest point whose disc covers each pixel, or len(points). `size` scales all discs."""
    x, y, depths = np.linalg.inv(camera.matrix) @ (points - camera.position).T
    depths[depths <= 0] = np.nan
    radii = size * np.clip(radius / camera.pixel_angle / depths, *RADII)
    return _splat(x / depths, y / depths, depths, radii, camera.width, camera.height).ravel()


@kernel
def _splat(xs: Array, ys: Array, depths: Array, radii: Array, width: int, height: int) -> Array:
    rows = np.full((height, width), len(xs), np.int32)
    nearest = np.full((height, width), np.inf)
    for point in range(len(xs)):
        x, y, radius = xs[point], ys[point], radii[point]
        if not (0 <= x <= width and 0 <= y <= height):
            continue
        for row in range(max(int(y - radius), 0), min(int(y + radius) + 1, height)):
            for column in range(max(int(x - radius), 0), min(int(x + radius) + 1, width)):
                is_inside = (column + 0.5 - x) ** 2 + (row + 0.5 - y) ** 2 <= radius**2
                if is_inside and depths[point] < nearest[row, column]:
                    nearest[row, column] = depths[point]
                    rows[row, column] = point
    return rows
