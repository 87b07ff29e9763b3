"""This module reads COLMAP's own sparse model, as text or binary, through its library."""

import struct
from pathlib import Path
from typing import Any

import numpy as np

from tmnf.errors import TmnfError
from tmnf.nerf.lenses import Lens, colmap_library
from tmnf.nerf.listing import Entry, Mask, refuse

_MODEL_FOLDERS = (".", "sparse/0", "sparse", "colmap/sparse/0", "colmap_sparse/0", "0")
_CAMERA_FILES = ("cameras.bin", "cameras.txt")


def find_model(scene: Path) -> Path | None:
    """Give the folder of the model in a project's folder, which may be the model's own."""
    folders = (scene / name for name in _MODEL_FOLDERS)
    return next((each for each in folders if any((each / name).is_file() for name in _CAMERA_FILES)), None)


def read_model(folder: Path) -> list[Entry]:
    """List the registered images by name. They are in the nearest folder `images` at or above the model."""
    refuse(folder, "files that are cut short or damaged", [name for name in _RECORD_ENDS if _is_cut(folder / name)])
    try:
        model = colmap_library().Reconstruction(folder)
        images = sorted((image for image in model.images.values() if image.has_pose), key=lambda image: image.name)
    except (ValueError, RuntimeError, IndexError, MemoryError) as error:
        reason = " ".join(str(error).split("] ")[-1].split())
        raise TmnfError(f"{folder}: not a whole COLMAP model of cameras, images and points3D: {reason}") from error
    if not images:
        raise TmnfError(f"{folder}: the COLMAP model has no registered images")
    cameras = [image.camera for image in images]
    refuse(folder, "unsupported camera models", sorted({c.model_name for c in cameras if not c.is_perspective()}))
    refuse(folder, "malformed cameras", [image.name for image in images if not _is_sound(image)])
    above = [folder, *(folder.joinpath(*[".."] * steps) for steps in (1, 2, 3))]
    project = next((each.resolve() for each in above if (each / "images").is_dir()), None)
    if not project:
        raise TmnfError(f"{folder}: expected the photographs in a folder named images, beside the model or above it")
    return [_entry(project, image) for image in images]


def _count(data: bytes, at: int) -> int:
    return int(struct.unpack_from("<Q", data, at)[0])


def _end_of_camera(data: bytes, at: int) -> int:
    (model,) = struct.unpack_from("<i", data, at + 4)
    library = colmap_library()
    return at + 24 + 8 * len(library.Camera.create_from_model_id(1, library.CameraModelId(model), 1, 1, 1).params)


def _end_of_image(data: bytes, at: int) -> int:
    after_name = data.index(0, at + 64) + 1
    return after_name + 8 + 24 * _count(data, after_name)


def _end_of_point(data: bytes, at: int) -> int:
    return at + 51 + 8 * _count(data, at + 43)


_RECORD_ENDS = {"cameras.bin": _end_of_camera, "images.bin": _end_of_image, "points3D.bin": _end_of_point}
"""A binary file has a count and then its records. Given where one starts, these tell where it ends."""


def _is_cut(path: Path) -> bool:
    """Tell whether a file's records run past its end. COLMAP would read on, and might never stop."""
    if not path.is_file():
        return False
    data = path.read_bytes()
    end = 8
    try:
        for _ in range(_count(data, 0)):
            end = _RECORD_ENDS[path.name](data, end)
    except struct.error, ValueError, OverflowError:
        return True
    return end > len(data)


def _is_sound(image: Any) -> bool:
    camera = image.camera
    numbers = np.append(camera.params, image.cam_from_world().matrix())
    lengths = camera.focal_length_x, camera.focal_length_y, camera.width, camera.height
    return bool((np.abs(numbers) < 1e15).all() and min(lengths) > 0)


def _entry(project: Path, image: Any) -> Entry:
    camera = image.camera
    lens = Lens(
        (camera.width, camera.height),
        (camera.focal_length_x, camera.focal_length_y),
        (camera.principal_point_x, camera.principal_point_y),
    )
    if not camera.model_name.endswith("PINHOLE"):
        lens = lens._replace(model=camera.model_name, parameters=tuple(camera.params.tolist()))
    # COLMAP's cameras look along z, with y down.
    pose = image.cam_from_world().inverse().matrix() * (1, -1, -1, 1)
    name = image.name.replace("\\", "/")
    mask = project / "masks" / f"{name}.png"
    return Entry(
        name, project / "images" / name, Mask(mask, True) if mask.is_file() else None, pose, lambda _: lens, True
    )
