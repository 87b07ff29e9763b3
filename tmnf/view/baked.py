"""A baked scene: its voxels, its file (docs/nerf.md has the layout), and its picture on the CPU."""

import functools
import itertools
import lzma
import math
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

import tmnf
from tmnf.arrays import Array, Floats, Ints
from tmnf.errors import TmnfError
from tmnf.geometry import morton
from tmnf.parallel import Workers
from tmnf.view.blocks import BlockGrid, row_grid
from tmnf.view.camera import Camera, Orbit, Vector
from tmnf.view.march import CHANNELS, accumulate
from tmnf.view.shading import WIDTHS, as_bytes, deferred_colour

MAGIC, FORMAT_VERSION = b"TMNS", 1
MAX_RESOLUTION = 512
"""Voxels along the longest side, before a border of one on each side."""
_FRAMING, _OCCUPANCY_LEVEL = struct.Struct("<4sHI"), 3
_LAYER_SHAPES = [(inputs + 1, outputs) for inputs, outputs in itertools.pairwise(WIDTHS)]
_CHUNK_RAYS = 10_000
_FURTHEST_EYE = 1e6
"""In voxels. Further away, float32 cannot tell one sample from the next."""


class Setting(msgspec.Struct, frozen=True):
    """How the voxels lie in the world, and how they are seen."""

    origin: Vector
    voxel_size: Annotated[float, msgspec.Meta(gt=0)]
    background: Vector
    orbit: Orbit
    downscale: Annotated[int, msgspec.Meta(ge=1)]
    """Of the photographs that the field was fitted to."""


class _Body(msgspec.Struct, frozen=True):
    setting: Setting
    network: bytes
    occupancy: bytes
    values: bytes


@dataclass(frozen=True, eq=False)
class BakedScene:
    setting: Setting
    voxels: Ints
    """In Morton order, and above 0."""
    codes: Array
    """`CHANNELS` bytes for each voxel."""
    layers: list[Floats]

    @functools.cached_property
    def grid(self) -> BlockGrid:
        return row_grid(self.voxels, np.array(self.setting.origin), self.setting.voxel_size, True).filled(self.codes)

    def render(self, camera: Camera, workers: Workers) -> Array:
        """Rows of red, green and blue bytes."""
        grid, background = self.grid, np.array(self.setting.background, np.float32)
        picture = np.tile(as_bytes(background), (camera.height, camera.width, 1))
        eye, parts = grid.to_grid(camera.position[None]), math.ceil(camera.width * camera.height / _CHUNK_RAYS)
        stride = min(workers.threads * math.ceil(parts / workers.threads), camera.height)

        def draw(first: int) -> None:
            """Every part has rows from all over the picture, so they take equally long."""
            directions = camera.directions(slice(first, None, stride))
            sums = accumulate(grid.indirection, grid.atlas, eye, directions, np.empty((0, 0), np.float32))
            hit = np.flatnonzero(sums[:, 0])
            sums = sums.take(hit, axis=0)
            colours = deferred_colour(self.layers, sums, directions.take(hit, axis=0), np)
            picture[first::stride][*np.divmod(hit, camera.width)] = as_bytes(colours + (1 - sums[:, :1]) * background)

        workers.map(draw, range(stride))
        return picture

    def to_bytes(self, threads: int | None = None) -> bytes:
        differences = np.diff(self.codes.T, prepend=np.uint8(0))
        body = _Body(
            self.setting,
            b"".join(layer.astype("<f4").tobytes() for layer in self.layers),
            tmnf.encode(self.voxels, "lossless", bit_depth=(MAX_RESOLUTION + 2).bit_length(), threads=threads),
            lzma.compress(differences.tobytes(), filters=[{"id": lzma.FILTER_LZMA2, "preset": 6, "lc": 4, "pb": 0}]),
        )
        packed = msgspec.msgpack.encode(body)
        return _FRAMING.pack(MAGIC, FORMAT_VERSION, zlib.crc32(packed)) + packed


def is_baked(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def read_baked(path: Path, threads: int | None = None) -> BakedScene:
    try:
        return parse_baked(path.read_bytes(), threads)
    except TmnfError as error:
        raise TmnfError(f"{path}: {error}") from error


def parse_baked(data: bytes, threads: int | None = None) -> BakedScene:
    magic, version, checksum = _FRAMING.unpack(data[: _FRAMING.size].ljust(_FRAMING.size))
    if magic != MAGIC:
        raise TmnfError("not a baked scene")
    if version > FORMAT_VERSION and len(data) >= _FRAMING.size:
        raise TmnfError(f"the baked scene's format version {version} needs a later TMNF")
    try:
        if zlib.crc32(data[_FRAMING.size :]) != checksum:
            raise ValueError("its checksum does not match")
        body = msgspec.msgpack.decode(data[_FRAMING.size :], type=_Body)
        camera, setting = body.setting.orbit.camera(1, 1), body.setting
        near = np.abs(camera.position - setting.origin).max() < _FURTHEST_EYE * setting.voxel_size
        if not (near and 1e-12 < abs(np.linalg.det(camera.matrix)) < 1e12):
            raise ValueError("its camera is not usable")
        voxels = tmnf.decode(body.occupancy, threads=threads, max_level=_OCCUPANCY_LEVEL)
        if voxels.dtype.kind != "i" or not 0 < voxels.min() <= voxels.max() <= MAX_RESOLUTION + 2:
            raise ValueError("a voxel lies outside its grid")
        values = lzma.LZMADecompressor(memlimit=1 << 28).decompress(body.values, CHANNELS * len(voxels) + 1)
        codes = np.frombuffer(values, np.uint8).reshape(CHANNELS, len(voxels)).cumsum(axis=1, dtype=np.uint8).T
        parts = np.split(np.frombuffer(body.network, "<f4"), np.cumsum([math.prod(s) for s in _LAYER_SHAPES[:-1]]))
        layers = [part.reshape(shape) for part, shape in zip(parts, _LAYER_SHAPES, strict=True)]
    except (ValueError, lzma.LZMAError, TmnfError) as error:
        raise TmnfError(f"the baked scene is damaged: {error}") from error
    return BakedScene(body.setting, morton.to_points(morton.nodes_of(voxels)), codes, layers)
