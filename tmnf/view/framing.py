"""This module chooses cameras: the first one of a cloud, and one from which a given point of it can be seen."""

import math
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Floats
from tmnf.geometry.nearest import squared_lengths
from tmnf.render.camera import UPRIGHTS, Orbit, Vector, unit, vector
from tmnf.view.shading import normals

_FIELD_OF_VIEW = 30.0
_FROM_ABOVE = 40.0
_SAMPLES = 50_000
_FLAT_RATIO = 0.2
_LAYERS = 48
_FLOOR_SHARES = np.array([0.3, 0.12, 0.08])
"""Across x, y and z, two layers are a floor if they stand out by this share of the points. Most scanners have z up."""
_TALL_RATIO = 1.5
_SURVEY_SIZES = 100
"""A cloud whose x or y is this many times its size and its z has a map's coordinates."""
_CLOSE_UP_RADII = 240
"""A close-up is taken from this many times a point's radius, and so is about 100 points wide."""
_CLOSE_UP_ERRORS = 8
_PREFERENCE_FOR_ABOVE = 0.6


def first_orbit(points: Floats, sensor: Floats, up: str | None) -> Orbit:
    """Frame the bulk of a cloud. `sensor` is the origin of the file's coordinates, in voxels."""
    sample = points[:: len(points) // _SAMPLES + 1]
    middle = np.median(sample, axis=0)
    core, most, nearly_all = np.quantile(np.sqrt(squared_lengths(sample - middle)), [0.9, 0.95, 0.99])
    # An object is framed whole. A scan that thins out with distance would then be small, so it loses its fringe.
    reach = most if nearly_all > 1.6 * core else 1.5 * nearly_all
    bulk = points[squared_lengths(points - middle) <= reach**2 + 1]
    target = (bulk.min(axis=0) + bulk.max(axis=0)) / 2
    radius = math.sqrt(squared_lengths(bulk - target).max()) + 1
    guess, is_ground = _guess_upright(bulk[:: len(bulk) // _SAMPLES + 1] - sensor)
    distance = radius / math.sin(math.radians(_FIELD_OF_VIEW / 2))
    elevation = _FROM_ABOVE if is_ground and guess == (up or guess) else 0.0
    return Orbit(vector(target), distance, *UPRIGHTS[up or guess], 0.0, elevation, _FIELD_OF_VIEW)


def _guess_upright(points: Floats) -> tuple[str, bool]:
    """Give the likeliest upright axis, and whether the cloud lies on a ground and so is best seen from above."""
    low, high = points.min(axis=0), points.max(axis=0)
    extents = high - low
    thinnest, second, longest = np.sort(extents)
    if thinnest < _FLAT_RATIO * second:
        return "xyz"[extents.argmin()], True
    if np.abs(low[:2]).max() > _SURVEY_SIZES * max(longest, abs(low[2])):
        return "z", True
    # A depth camera looks along z from the origin, with y down, and sees nothing outside its pyramid.
    if (low[:2] < 0).all() and (high[:2] > 0).all() and (np.abs(points[:, :2]) < points[:, 2:]).all():
        return "-y", False
    floors = np.array([_floor_share(values) for values in points.T]) / _FLOOR_SHARES
    # A figure that is much taller than wide may well have a flat back.
    is_tall = longest > _TALL_RATIO * second
    if floors.max() > (2 if is_tall and floors.argmax() != 2 else 1):
        return "xyz"[floors.argmax()], not (is_tall and floors.argmax() == extents.argmax())
    return "z" if is_tall and extents[2] == longest else "y", False


def _floor_share(values: Floats) -> float:
    """Give the largest share of the values by which two adjacent low layers exceed the next two but one."""
    low, high = np.quantile(values, [0.005, 0.995])
    counts = np.histogram(values.clip(low, high), _LAYERS, (low, max(high, low + _LAYERS)))[0]
    pairs = counts[1:] + counts[:-1]
    return float((pairs[:-3] - pairs[3:])[: _LAYERS // 3].max() / len(values))


def is_in_sight(points: Floats, orbit: Orbit) -> bool:
    radius = orbit.distance * math.sin(math.radians(orbit.field_of_view / 2))
    return bool(squared_lengths(points - orbit.target).min() < radius**2)


class Spot(NamedTuple):
    """A spot is a point with its error, and where a camera should stand to see it."""

    error: float
    place: Vector
    eye: Vector


def spot_of(points: Floats, row: int, error: float, radius: float, span: float, up: Vector) -> Spot:
    """Look at one of the points from the side on which the others leave it most clear.

    Points are drawn with this radius, and the view should be well wider than `span`.
    """
    distance = max(_CLOSE_UP_RADII * radius, _CLOSE_UP_ERRORS * span)
    offsets = points - points[row]
    squared = squared_lengths(offsets)
    sides = np.vstack([normals(), -normals()])
    crowding = -_PREFERENCE_FOR_ABOVE * (sides @ up)
    is_apart = squared > (4 * radius) ** 2
    # All points count too, so that the outside of a closed surface wins over its inside.
    for others in (offsets[is_apart & (squared < distance**2)], offsets[is_apart]):
        if len(others):
            crowding += (unit(others[:: len(others) // 2000 + 1]) @ sides.T).max(axis=0)
    return Spot(error, vector(points[row]), vector(points[row] + distance * sides[crowding.argmin()]))
