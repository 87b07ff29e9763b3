"""This module squeezes all space outside a scene's cube into a shell around it (after Barron et al., 2022).

Inside the cube nothing moves, so that the cube alone is an ordinary field. Rays are parametrised by a distance that is
squeezed in the same way, so equal steps along them are about equal in the contracted space.
"""

import math
from typing import Any

import numpy as np

from tmnf.arrays import Array
from tmnf.compiled import kernel
from tmnf.render.march import Triple

SHELL = 0.5
"""The shell is this thick, where the cube runs from -1 to 1."""
_STRAIGHT = 1.3
"""A ray's distance is true for this far to either side of its nearest approach to the centre."""
_NEAR = 0.25
"""Rays start at this share of their camera's distance from the centre. Few views see what is nearer to one of them."""
_FAR = 100.0
LONGEST_SPAN = 2 * _STRAIGHT * (1 + SHELL)


@kernel
def _squeezed(value: Any) -> Any:
    return value if abs(value) <= 1 else math.copysign(1 + SHELL - SHELL / abs(value), value)


@kernel
def _approach(origin: Triple, direction: Triple) -> tuple[Any, Any]:
    """Give the distance at which a ray is nearest to the centre, and the length of its unit of distance there."""
    nearest = -(origin[0] * direction[0] + origin[1] * direction[1] + origin[2] * direction[2])
    return nearest, math.sqrt(max(origin[0] ** 2 + origin[1] ** 2 + origin[2] ** 2 - nearest**2, _STRAIGHT**2))


@kernel
def span(origin: Triple, direction: Triple) -> tuple[Any, Any]:
    """Give the squeezed distances at which a ray starts and ends."""
    nearest, scale = _approach(origin, direction)
    near = _NEAR * math.sqrt(origin[0] ** 2 + origin[1] ** 2 + origin[2] ** 2)
    return _STRAIGHT * _squeezed((near - nearest) / scale), _STRAIGHT * _squeezed(_FAR)


@kernel
def point_at(origin: Triple, direction: Triple, squeezed: Any) -> Triple:
    """Give the contracted position at a squeezed distance along a ray."""
    nearest, scale = _approach(origin, direction)
    along = squeezed / _STRAIGHT
    if abs(along) > 1:
        along = math.copysign(SHELL / max(1 + SHELL - abs(along), SHELL / _FAR), along)
    distance = nearest + scale * along
    x, y, z = (
        origin[0] + distance * direction[0],
        origin[1] + distance * direction[1],
        origin[2] + distance * direction[2],
    )
    norm = max(abs(x), abs(y), abs(z), 1.0)
    factor = _squeezed(norm) / norm
    return factor * x, factor * y, factor * z


@kernel
def points_at(origins: Array, directions: Array, rays: Array, distances: Array) -> Array:
    points = np.empty((len(rays), 3), np.float32)
    for index, ray in enumerate(rays):
        origin = origins[ray, 0], origins[ray, 1], origins[ray, 2]
        direction = directions[ray, 0], directions[ray, 1], directions[ray, 2]
        points[index, 0], points[index, 1], points[index, 2] = point_at(origin, direction, distances[index])
    return points
