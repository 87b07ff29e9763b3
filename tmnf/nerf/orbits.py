"""This module finds from where a viewer should first see a scene, which is from where it was photographed."""

import math
from collections.abc import Sequence

import numpy as np

from tmnf.arrays import Floats
from tmnf.render.camera import UPRIGHTS, Camera, Orbit, unit, vector


def orbit_of(cameras: Sequence[Camera], target: Floats) -> Orbit:
    """Choose an orbit about the photographs' vertical axis, starting where a typical one was taken."""
    rights, ups, _ = np.array([camera.axes for camera in cameras]).transpose(2, 0, 1)
    up = np.linalg.eigh(rights.T @ rights).eigenvectors[:, 0]
    up *= -1 if up @ ups.sum(axis=0) < 0 else 1
    backs = np.array([camera.position for camera in cameras]) - target
    elevations = np.degrees(np.arcsin((unit(backs) @ up).clip(-1, 1)))
    typical = int(np.argsort(elevations)[len(cameras) // 2])
    camera = cameras[typical]
    front = unit(np.cross(rights[typical], up))
    field_of_view = 2 * math.degrees(math.atan(camera.pixel_angle * math.sqrt(math.prod(camera.size)) / 2))
    distance = float(np.linalg.norm(backs[typical]))
    return Orbit(
        vector(target),
        distance,
        vector(up),
        vector(front),
        0.0,
        float(elevations[typical].clip(-60, 60)),
        field_of_view,
    )


def view_options(cameras: Sequence[Camera], target: Floats) -> str:
    """Give the options of tmnf-view that come nearest to that orbit, since a cloud's file cannot hold one."""
    orbit = orbit_of(cameras, target)
    name = max(UPRIGHTS, key=lambda each: np.dot(UPRIGHTS[each][0], orbit.up))
    up, front = UPRIGHTS[name]
    azimuth = math.degrees(math.atan2(np.cross(up, front) @ orbit.front, np.dot(front, orbit.front)))
    return f"--up={name} --azimuth={round(azimuth)} --elevation={round(orbit.elevation)}"
