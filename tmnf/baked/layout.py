"""This module defines the layout of a baked scene's file, which docs/nerf.md describes."""

import struct

import msgspec

from tmnf.render.scene import SceneParameters

MAGIC = b"TMNS"
FORMAT_VERSION = 1
HEADER = struct.Struct("<4sHI")
"""The header holds the magic number, the format version and the CRC-32 of the body."""
MAX_RESOLUTION = 512
"""A scene has at most this many voxels along its longest side."""
MAX_COORDINATE = MAX_RESOLUTION + 2
"""The grid adds a border of one voxel on each side."""


class Body(msgspec.Struct, frozen=True):
    """The body is the MessagePack map that follows the header."""

    parameters: SceneParameters = msgspec.field(name="setting")
    network: bytes
    occupancy: bytes
    values: bytes
