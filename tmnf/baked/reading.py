"""This module reads a baked scene from its file, and refuses a damaged one."""

import itertools
import lzma
import math
import zlib
from pathlib import Path

import msgspec
import numpy as np

from tmnf.arrays import Array, Floats, Ints
from tmnf.baked.layout import FORMAT_VERSION, HEADER, MAGIC, MAX_COORDINATE, Body
from tmnf.bitstream.parsing import parse_stream
from tmnf.decoder.stream import decode_frames
from tmnf.errors import TmnfError
from tmnf.geometry import morton
from tmnf.render.march import CHANNELS
from tmnf.render.scene import BakedScene, SceneParameters
from tmnf.render.shading import WIDTHS

_OCCUPANCY_LEVEL = 3
"""The voxels' stream must keep to this level, which bounds the time and memory of its decoding."""
_LAYER_SHAPES = [(inputs + 1, outputs) for inputs, outputs in itertools.pairwise(WIDTHS)]
_MAX_CAMERA_DISTANCE = 1e6
"""This is in voxels. Further away, float32 cannot tell one sample from the next."""


def is_baked(path: Path) -> bool:
    return _start(path).startswith(MAGIC)


def is_field(path: Path) -> bool:
    """Tell whether the file is a field that has yet to be baked. That is a MessagePack map with this first key."""
    return _start(path)[1:].startswith(msgspec.msgpack.encode("field_version"))


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)


def read_baked(path: Path, threads: int | None = None) -> BakedScene:
    try:
        return parse_baked(path.read_bytes(), threads)
    except TmnfError as error:
        raise TmnfError(f"{path}: {error}") from error


def parse_baked(data: bytes, threads: int | None = None) -> BakedScene:
    magic, version, checksum = HEADER.unpack(data[: HEADER.size].ljust(HEADER.size))
    if magic != MAGIC:
        raise TmnfError("not a baked scene")
    if version > FORMAT_VERSION and len(data) >= HEADER.size:
        raise TmnfError(f"the baked scene's format version {version} needs a later TMNF")
    try:
        if zlib.crc32(data[HEADER.size :]) != checksum:
            raise ValueError("its checksum does not match")
        body = msgspec.msgpack.decode(data[HEADER.size :], type=Body)
        _check_camera(body.parameters)
        voxels = _voxels(body.occupancy, threads)
        return BakedScene(body.parameters, voxels, _codes(body.values, len(voxels)), _layers(body.network))
    except (ValueError, lzma.LZMAError, TmnfError) as error:
        raise TmnfError(f"the baked scene is damaged: {error}") from error


def _check_camera(parameters: SceneParameters) -> None:
    camera = parameters.orbit.camera(1, 1)
    near = np.abs(camera.position - parameters.origin).max() < _MAX_CAMERA_DISTANCE * parameters.voxel_size
    if not (near and 1e-12 < abs(np.linalg.det(camera.matrix)) < 1e12):
        raise ValueError("its camera is not usable")


def _voxels(occupancy: bytes, threads: int | None) -> Ints:
    """Decode the voxels, and put them in Morton order."""
    frame, *others = decode_frames(parse_stream(occupancy, max_level=_OCCUPANCY_LEVEL), threads=threads)
    if others:
        raise ValueError("its voxels are not a single frame")
    points = frame.points
    if points.dtype.kind != "i" or not 0 < points.min() <= points.max() <= MAX_COORDINATE:
        raise ValueError("a voxel lies outside its grid")
    return morton.to_points(morton.nodes_of(points))


def _codes(values: bytes, voxel_count: int) -> Array:
    differences = lzma.LZMADecompressor(memlimit=1 << 28).decompress(values, CHANNELS * voxel_count + 1)
    return np.frombuffer(differences, np.uint8).reshape(CHANNELS, voxel_count).cumsum(axis=1, dtype=np.uint8).T


def _layers(network: bytes) -> list[Floats]:
    parts = np.split(np.frombuffer(network, "<f4"), np.cumsum([math.prod(shape) for shape in _LAYER_SHAPES[:-1]]))
    return [part.reshape(shape) for part, shape in zip(parts, _LAYER_SHAPES, strict=True)]
