"""This module codes a baked scene as the bytes of its file."""

import lzma
import zlib

import msgspec
import numpy as np

import tmnf
from tmnf.baked.layout import FORMAT_VERSION, HEADER, MAGIC, MAX_COORDINATE, Body
from tmnf.render.scene import BakedScene


def baked_bytes(scene: BakedScene, threads: int | None = None) -> bytes:
    differences = np.diff(scene.codes.T, prepend=np.uint8(0))
    body = Body(
        scene.parameters,
        b"".join(layer.astype("<f4").tobytes() for layer in scene.layers),
        tmnf.encode(
            scene.voxels, "lossless", geometry_only=True, bit_depth=MAX_COORDINATE.bit_length(), threads=threads
        ),
        lzma.compress(differences.tobytes(), filters=[{"id": lzma.FILTER_LZMA2, "preset": 6, "lc": 4, "pb": 0}]),
    )
    packed = msgspec.msgpack.encode(body)
    return HEADER.pack(MAGIC, FORMAT_VERSION, zlib.crc32(packed)) + packed
