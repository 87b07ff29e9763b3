"""The demo scene has three glossy balls on a chequered disc, and is ray-traced from a spiral of cameras."""

import json
import math
from pathlib import Path

import numpy as np

from tmnf.arrays import Array, Floats
from tmnf.errors import TmnfError
from tmnf.files import atomic_write
from tmnf.render.camera import Camera, Orbit, unit
from tmnf.render.pictures import as_bytes, write_png

BALLS = (
    ((-0.35, -0.25, 0.1), 0.45, (0.85, 0.2, 0.15)),
    ((0.5, 0.1, -0.03), 0.32, (0.15, 0.35, 0.85)),
    ((-0.05, 0.55, -0.1), 0.25, (0.95, 0.75, 0.15)),
)
"""Each ball has a centre, a radius and a colour."""
FLOOR = -0.35
FLOOR_RADIUS = 1.05
_LIGHT = unit(np.array([0.4, -0.3, 0.85]))
_FIELD_OF_VIEW = 36.0
_SUPERSAMPLING = 3
_SPLITS = {"train": 40, "test": 6}


def write_demo(folder: Path, size: int) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise TmnfError(f"{folder}: this folder is not empty")
    for offset, (split, count) in enumerate(_SPLITS.items()):
        (folder / split).mkdir(parents=True)
        frames = []
        for index in range(count):
            elevation = math.degrees(math.asin(0.15 + 0.8 * (index + 0.5) / count))
            orbit = Orbit((0, 0, 0), 4, (0, 0, 1), (0, -1, 0), 137.5 * index + 50 * offset, elevation, _FIELD_OF_VIEW)
            camera = orbit.camera(size, size)
            write_png(folder / split / f"r_{index}.png", _photograph(camera))
            pose = [*np.column_stack([camera.axes, camera.position]).tolist(), [0, 0, 0, 1]]
            frames.append({"file_path": f"./{split}/r_{index}", "transform_matrix": pose})
        with atomic_write(folder / f"transforms_{split}.json") as file:
            file.write(
                json.dumps({"camera_angle_x": math.radians(_FIELD_OF_VIEW), "frames": frames}, indent=2).encode()
            )


def _photograph(camera: Camera) -> Array:
    eye = camera.position
    directions = camera.scaled(_SUPERSAMPLING).directions()
    nearest = (FLOOR - eye[2]) / np.minimum(directions[:, 2], -1e-9)
    points = eye + nearest[:, None] * directions
    nearest[np.hypot(points[:, 0], points[:, 1]) > FLOOR_RADIUS] = np.inf
    albedo = np.where((np.floor(3 * points[:, :2]).sum(axis=1) % 2)[:, None], (0.25, 0.5, 0.3), (0.7, 0.7, 0.6))
    normals = np.tile([0.0, 0, 1], (len(directions), 1))
    for centre, radius, colour in BALLS:
        middle = directions @ (centre - eye)
        squared = radius**2 - np.square(centre - eye).sum() + middle**2
        distance = middle - np.sqrt(np.abs(squared))
        hit = (squared > 0) & (distance < nearest)
        nearest[hit] = distance[hit]
        albedo[hit] = colour
        normals[hit] = (eye + distance[hit, None] * directions[hit] - centre) / radius
    specular = np.einsum("ij,ij->i", normals, unit(_LIGHT - directions)).clip(0) ** 20
    colours: Floats = albedo * (0.35 + 0.65 * (normals @ _LIGHT).clip(0))[:, None] + 0.25 * specular[:, None]
    covered = np.column_stack([colours.clip(0, 1), np.ones(len(colours))]) * np.isfinite(nearest)[:, None]
    pixels = covered.reshape(camera.height, _SUPERSAMPLING, camera.width, _SUPERSAMPLING, 4).mean(axis=(1, 3))
    pixels[..., :3] /= np.maximum(pixels[..., 3:], 1e-9)
    return as_bytes(pixels)
