"""This module reads the `transforms*.json` files of NeRF, instant-ngp and nerfstudio."""

import json
import math
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from tmnf.errors import TmnfError
from tmnf.nerf.lenses import Lens, Size
from tmnf.nerf.listing import Entry, Mask, refuse

_SUFFIXES = ("", ".png", ".jpg", ".jpeg", ".PNG", ".JPG", ".JPEG")
_PERSPECTIVE = ("OPENCV", "FULL_OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "RADIAL", "SIMPLE_RADIAL", "PERSPECTIVE")
_FISHEYE = ("OPENCV_FISHEYE", "RADIAL_FISHEYE", "SIMPLE_RADIAL_FISHEYE", "FISHEYE", "SIMPLE_FISHEYE")
_OTHER_MODELS = ("latlong", "equirectangular", "orthographic", "ftheta_p0", "transform_matrix_start")
"""With any of these keys, instant-ngp takes another model of the camera."""
_COLMAP_KEYS = ("sharpness", "colmap_im_id")
"""The converters of instant-ngp and of nerfstudio write these."""
_Angle = Annotated[float, msgspec.Meta(gt=0, lt=math.pi)]
_Length = Annotated[float, msgspec.Meta(gt=0, lt=1e9)]
_Number = Annotated[float, msgspec.Meta(gt=-1e9, lt=1e9)]


class _Frame(msgspec.Struct, frozen=True):
    """This is an entry of the file's `frames`. The file's top-level keys are its defaults."""

    file_path: str = "(a frame without file_path)"
    mask_path: str | None = None
    transform_matrix: Any = None
    camera_model: str = "OPENCV"
    is_fisheye: bool = False
    camera_angle_x: _Angle | None = None
    camera_angle_y: _Angle | None = None
    fl_x: _Length | None = None
    fl_y: _Length | None = None
    cx: _Number | None = None
    cy: _Number | None = None
    w: _Length | None = None
    h: _Length | None = None
    k1: _Number = 0
    k2: _Number = 0
    k3: _Number = 0
    k4: _Number = 0
    k5: _Number = 0
    k6: _Number = 0
    p1: _Number = 0
    p2: _Number = 0
    distortion_params: list[_Number] | None = None

    @property
    def has_a_fisheye(self) -> bool:
        return self.is_fisheye or self.camera_model.upper() in _FISHEYE

    @property
    def distortion(self) -> list[float]:
        """These are k1 to k4, p1 and p2, in nerfstudio's order."""
        return self.distortion_params or [self.k1, self.k2, self.k3, self.k4, self.p1, self.p2]

    def lens(self, size: Size) -> Lens:
        width = self.w or (self.h * size[0] / size[1] if self.h else size[0])
        height = self.h or width * size[1] / size[0]
        fx = self.fl_x or (self.camera_angle_x and width / 2 / math.tan(self.camera_angle_x / 2))
        fy = self.fl_y or (self.camera_angle_y and height / 2 / math.tan(self.camera_angle_y / 2))
        focal = fx or fy or 0, fy or fx or 0
        centre = width / 2 if self.cx is None else self.cx, height / 2 if self.cy is None else self.cy
        k1, k2, k3, k4, p1, p2 = self.distortion
        if self.has_a_fisheye:
            return Lens((width, height), focal, centre, "OPENCV_FISHEYE", (*focal, *centre, k1, k2, k3, k4))
        if any(terms := (k1, k2, p1, p2, k3, k4, self.k5, self.k6)):
            return Lens((width, height), focal, centre, "FULL_OPENCV", (*focal, *centre, *terms))
        return Lens((width, height), focal, centre)


def read_transforms(path: Path) -> list[Entry]:
    try:
        document = msgspec.convert(json.loads(path.read_bytes()), dict[str, Any])
        listed = [document | frame for frame in msgspec.convert(document.get("frames", []), list[dict[str, Any]])]
        frames = msgspec.convert(listed, list[_Frame], strict=False)
    except (ValueError, RecursionError) as error:
        raise TmnfError(f"{path}: {str(error).replace('`$[', '`frames[')}") from error
    if not frames:
        raise TmnfError(f"{path}: it lists no frames")
    pairs = list(zip(frames, listed, strict=True))
    if model := next(filter(None, (_other_model(*pair) for pair in pairs)), None):
        raise TmnfError(f"{path}: {model} is not supported; the lens must be a pinhole, OPENCV or OPENCV_FISHEYE")
    refuse(path, "malformed cameras", [f"{frame.file_path} {fault}" for frame in frames if (fault := _fault(frame))])
    return [_entry(path.parent, frame, any(key in keys for key in _COLMAP_KEYS)) for frame, keys in pairs]


def _entry(folder: Path, frame: _Frame, is_from_colmap: bool) -> Entry:
    file = _file(folder, frame.file_path)
    dynamic = file.parent / f"dynamic_mask_{file.stem}.png"
    mask = Mask(_file(folder, frame.mask_path), True) if frame.mask_path else None
    mask = mask or (Mask(dynamic, False) if dynamic.is_file() else None)
    return Entry(frame.file_path, file, mask, np.array(frame.transform_matrix, float), frame.lens, is_from_colmap)


def _file(folder: Path, name: str) -> Path:
    candidates = [folder / (name.replace("\\", "/") + suffix) for suffix in _SUFFIXES]
    return next(filter(Path.is_file, candidates), candidates[0])


def _other_model(frame: _Frame, keys: dict[str, Any]) -> str | None:
    """Name what makes a frame's camera one that cannot be honoured."""
    model = frame.camera_model.upper()
    if model not in (*_PERSPECTIVE, *_FISHEYE):
        return f"the camera_model {frame.camera_model}"
    if other := next((key for key in _OTHER_MODELS if keys.get(key, False) is not False), None):
        return f"a camera with {other}"
    if len(frame.distortion) != 6:
        return f"a lens with {len(frame.distortion)} distortion_params"
    *_, k4, p1, p2 = frame.distortion
    if frame.has_a_fisheye:
        return "a fisheye with p1, p2, k5 or k6" if p1 or p2 or frame.k5 or frame.k6 else None
    # To OpenCV, k4 divides. To nerfstudio it is the next power, which no COLMAP model has.
    return "k4 without is_fisheye or FULL_OPENCV" if k4 and model != "FULL_OPENCV" else None


def _fault(frame: _Frame) -> str | None:
    if not (frame.camera_angle_x or frame.fl_x or frame.camera_angle_y or frame.fl_y):
        return "has neither camera_angle_x nor fl_x"
    try:
        pose = np.array(frame.transform_matrix, float)
    except ValueError, TypeError:
        pose = np.empty(0)
    if pose.shape not in ((3, 4), (4, 4)) or not (np.abs(pose) < 1e15).all():
        return "needs a transform_matrix of 4 x 4 finite numbers"
    if len(pose) == 4 and not np.allclose(pose[3], (0, 0, 0, 1), atol=1e-4):
        return "has a transform_matrix whose last row is not 0, 0, 0, 1 (is it transposed?)"
    scale = np.cbrt(np.linalg.det(pose[:3, :3]))  # a scaled camera object is harmless
    if scale <= 0 or not np.allclose(pose[:3, :3].T @ pose[:3, :3] / scale**2, np.eye(3), atol=0.02):
        return "has a transform_matrix that is not a rotation and a translation"
    return None
