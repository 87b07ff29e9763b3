"""This module turns a lens model into rays. COLMAP's own library inverts the distortion."""

import functools
import signal
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from tmnf.arrays import Floats
from tmnf.render.camera import LENS_NODES, Camera, pixel_matrix, unit

Size = tuple[int, int]
_ROUND_TRIP_PIXELS = 0.05


class Lens(NamedTuple):
    """A lens is a camera's intrinsics, in the pixels of an image of `size`, which need not be the file's."""

    size: tuple[float, float]
    focal: tuple[float, float]
    centre: tuple[float, float]
    model: str | None = None
    parameters: tuple[float, ...] = ()
    """Unless the lens is a pinhole, these are the name of a COLMAP camera model and all of its parameters."""

    def camera(self, pose: Floats, size: Size, downscale: int) -> Camera:
        """Give the camera of a file of this size after downscaling. `pose` takes camera to world coordinates."""
        rotation = pose[:3, :3] / np.cbrt(np.linalg.det(pose[:3, :3]))
        to_stated = downscale * self.size[0] / size[0], downscale * self.size[1] / size[1], 1
        width, height = size[0] // downscale, size[1] // downscale
        rays = _rays(self.model, self.parameters, width * to_stated[0], height * to_stated[1]) if self.model else None
        return Camera(pose[:3, 3], pixel_matrix(rotation, self.focal, self.centre) * to_stated, width, height, rays)


@functools.cache
def colmap_library() -> Any:
    """Import pycolmap, which scenes of pinhole cameras do without, and keep its logger out of the way."""
    import pycolmap

    pycolmap.logging.minloglevel = pycolmap.logging.FATAL.value  # It would print each error besides raising it.
    with suppress(ValueError):  # Only the main thread may set a handler.
        signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM))  # The logger has just replaced this one.
    return pycolmap


@functools.lru_cache(16)
def _rays(model: str, parameters: tuple[float, ...], width: float, height: float) -> Floats:
    """Give the table that `Camera.lens` describes, over this much of the image."""
    camera = colmap_library().Camera(model=model, params=parameters, width=round(width), height=round(height))
    pixels = np.indices((LENS_NODES, LENS_NODES))[::-1].reshape(2, -1).T / (LENS_NODES - 1) * (width, height)
    rays = np.column_stack([camera.cam_from_img(pixels), np.ones(len(pixels))])
    # The model has no ray for some pixels, such as those outside a fisheye's circle, and then returns a wrong one.
    comes_back = np.abs(camera.img_from_cam(rays) - pixels).max(axis=1) < _ROUND_TRIP_PIXELS
    outwards = np.einsum("ij,ij->i", rays[:, :2], pixels - (camera.principal_point_x, camera.principal_point_y))
    rays[~(comes_back & (outwards > -1e-9))] = np.nan
    return unit(rays * (1, -1, -1)).astype(np.float32).reshape(LENS_NODES, LENS_NODES, 3)
