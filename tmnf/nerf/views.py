"""This module reads posed photographs in the `transforms_*.json` layout."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from PIL import Image, ImageMode

from tmnf.arrays import Array, Floats
from tmnf.errors import TmnfError
from tmnf.parallel import Workers
from tmnf.render.camera import Camera, Vector, pixel_matrix, vector
from tmnf.render.pictures import as_bytes

MAX_PIXELS = 10**9
"""The photographs of a split may have this many pixels in all, after downscaling."""
_SUFFIXES = ("", ".png", ".jpg", ".jpeg", ".PNG", ".JPG", ".JPEG")
_HOLD_OUT_EVERY = 8
_MAX_NAMED_FAULTS = 3
_Length = Annotated[float, msgspec.Meta(gt=0, lt=1e9)]
_Offset = Annotated[float, msgspec.Meta(gt=-1e9, lt=1e9)]


class _Frame(msgspec.Struct, frozen=True):
    """This is an entry of the file's `frames`. The file's top-level keys are its defaults."""

    file_path: str
    transform_matrix: Any = None
    camera_angle_x: Annotated[float, msgspec.Meta(gt=0, lt=math.pi)] | None = None
    fl_x: _Length | None = None
    fl_y: _Length | None = None
    cx: _Offset | None = None
    cy: _Offset | None = None
    w: _Length | None = None
    h: _Length | None = None
    k1: float = 0
    k2: float = 0
    p1: float = 0
    p2: float = 0


class Photo(NamedTuple):
    path: Path
    camera: Camera
    """The camera is that of the downscaled image."""


class Photos(NamedTuple):
    training: list[Photo]
    held_out: list[Photo]
    files: list[Path]
    """These are all the scene's files, which no output may replace."""


class Views(NamedTuple):
    """Views are loaded photographs with their cameras."""

    cameras: list[Camera]
    images: Array
    """The axes are view, row, column and channel. The channels are red, green and blue bytes."""

    @property
    def edge_colour(self) -> Vector:
        """This is the median colour around the pictures' edges, from 0 to 1."""
        edges = self.images[:, [0, -1]].reshape(-1, 3), self.images[:, :, [0, -1]].reshape(-1, 3)
        return vector(np.median(np.concatenate(edges), axis=0) / 255)

    def rays(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
        """Give the origins, unit directions and colours of random pixels."""
        view, row, column = rng.integers(self.images.shape[:3], size=(count, 3)).T
        matrices = np.array([camera.matrix for camera in self.cameras]).take(view, axis=0)
        directions = np.einsum("nij,jn->ni", matrices, [column + 0.5, row + 0.5, np.ones(count)])
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        origins = np.array([camera.position for camera in self.cameras]).take(view, axis=0)
        return origins, directions.astype(np.float32), self.images[view, row, column] / np.float32(255)


def find_photos(scene: Path, downscale: int, held_out_views: int) -> Photos:
    """List a scene's photographs without loading them, and report every fault that the files' headers show."""
    folder = scene.parent if scene.is_file() else scene
    train, test, val, single = (folder / f"transforms{name}.json" for name in ("_train", "_test", "_val", ""))
    if not scene.is_file() or scene in (test, val):
        scene = train if train.exists() else single
    if not scene.exists():
        raise TmnfError(f"{folder}: expected a folder with {train.name} or {single.name}")
    training, sizes = _read_split(scene, downscale)
    if other := next((path for path in (test, val) if path.exists() and scene == train), None):
        held_out, _ = _read_split(other, downscale, sizes)
    else:
        held_out = training[::_HOLD_OUT_EVERY]
        training = [photo for index, photo in enumerate(training) if index % _HOLD_OUT_EVERY]
    if len(training) < 2:
        raise TmnfError(f"{scene}: a fit needs at least two photographs besides the held-out ones")
    files = [train, test, val, scene, *(photo.path for photo in (*training, *held_out))]
    return Photos(training, held_out[:: math.ceil(len(held_out) / held_out_views)], files)


def load_views(photos: Sequence[Photo], downscale: int, background: Sequence[float], workers: Workers) -> Views:
    """Put each photograph on the background, and then average squares of `downscale` pixels a side."""
    width, height = photos[0].camera[2:]
    if (pixels := len(photos) * width * height) > MAX_PIXELS:
        raise TmnfError(f"the photographs have {pixels:,} pixels and the limit is {MAX_PIXELS:,}; use --downscale")
    images = np.empty((len(photos), height, width, 3), np.uint8)
    colour = tuple(as_bytes(np.array(background)))

    def load(index: int) -> None:
        with _opened(photos[index].path) as image:
            flat = Image.alpha_composite(Image.new("RGBA", image.size, colour), image.convert("RGBA")).convert("RGB")
        images[index] = np.asarray(flat.reduce(downscale, (0, 0, width * downscale, height * downscale)))

    workers.map(load, range(len(photos)))
    return Views([photo.camera for photo in photos], images)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            if ImageMode.getmode(image.mode).typestr[-1] != "1":
                raise TmnfError(f"{path}: save it with 8 bits a channel")
            yield image
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise TmnfError(f"{path}: cannot be read as an image: {error}") from error


def _read_split(path: Path, downscale: int, size: tuple[int, int] | None = None) -> tuple[list[Photo], tuple[int, int]]:
    """Give a split's photographs, and the size that all of them have."""
    try:
        document = msgspec.convert(json.loads(path.read_bytes()), dict[str, Any])
        listed = msgspec.convert(document.get("frames", []), list[dict[str, Any]])
        frames = msgspec.convert([document | frame for frame in listed], list[_Frame], strict=False)
    except (ValueError, RecursionError) as error:
        raise TmnfError(f"{path}: {str(error).replace('`$[', '`frames[')}") from error
    if not frames:
        raise TmnfError(f"{path}: it lists no frames")

    def require(faults: list[str], what: str) -> None:
        if faults:
            more = f" and {len(faults) - _MAX_NAMED_FAULTS} more" * (len(faults) > _MAX_NAMED_FAULTS)
            raise TmnfError(f"{path}: {what}: {'; '.join(faults[:_MAX_NAMED_FAULTS])}{more}")

    names = [[path.parent / (frame.file_path.replace("\\", "/") + end) for end in _SUFFIXES] for frame in frames]
    files = [next(filter(Path.is_file, candidates), Path()) for candidates in names]
    require([frame.file_path for frame, file in zip(frames, files, strict=True) if not file.name], "missing images")
    require([f"{frame.file_path} {fault}" for frame in frames if (fault := _fault(frame))], "malformed cameras")
    sizes = list(map(_size_of, files))
    size = size or max(set(sizes), key=sizes.count)
    odd = [f"{frame.file_path} is {w} x {h}" for frame, (w, h) in zip(frames, sizes, strict=True) if (w, h) != size]
    require(odd, f"mixed sizes, where most images are {size[0]} x {size[1]}")
    if min(size) < downscale:
        raise TmnfError(f"downscale: {downscale} is more than the images' size of {size[0]} x {size[1]}")
    return [Photo(file, _camera(frame, size, downscale)) for frame, file in zip(frames, files, strict=True)], size


def _size_of(path: Path) -> tuple[int, int]:
    with _opened(path) as image:
        return image.size


def _fault(frame: _Frame) -> str | None:
    if not (frame.camera_angle_x or frame.fl_x):
        return "has neither camera_angle_x nor fl_x"
    if frame.k1 or frame.k2 or frame.p1 or frame.p2:
        return "has lens distortion (k1, k2, p1, p2), so undistort the images first"
    try:
        pose = np.array(frame.transform_matrix, float)
    except (ValueError, TypeError):
        pose = np.empty(0)
    if pose.shape not in ((3, 4), (4, 4)) or not (np.abs(pose) < 1e15).all():
        return "needs a transform_matrix of 4 x 4 finite numbers"
    if len(pose) == 4 and not np.allclose(pose[3], (0, 0, 0, 1), atol=1e-4):
        return "has a transform_matrix whose last row is not 0, 0, 0, 1 (is it transposed?)"
    scale = np.cbrt(np.linalg.det(pose[:3, :3]))  # a scaled camera object is harmless
    if scale <= 0 or not np.allclose(pose[:3, :3].T @ pose[:3, :3] / scale**2, np.eye(3), atol=0.02):
        return "has a transform_matrix that is not a rotation and a translation"
    return None


def _camera(frame: _Frame, size: tuple[int, int], downscale: int) -> Camera:
    """Build a frame's camera. Its lengths in pixels are for an image of `w` x `h`, which need not be the file's."""
    pose = np.array(frame.transform_matrix, float)
    width = frame.w or size[0]
    height = frame.h or size[1]
    focal = frame.fl_x or width / 2 / math.tan((frame.camera_angle_x or 0) / 2)
    centre = width / 2 if frame.cx is None else frame.cx, height / 2 if frame.cy is None else frame.cy
    rotation = pose[:3, :3] / np.cbrt(np.linalg.det(pose[:3, :3]))
    matrix = pixel_matrix(rotation, (focal, frame.fl_y or focal), centre)
    to_stated = downscale * width / size[0], downscale * height / size[1], 1
    return Camera(pose[:3, 3], matrix * to_stated, size[0] // downscale, size[1] // downscale)
