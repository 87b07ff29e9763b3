"""The units that both profiles fill in the same way."""

from collections.abc import Sequence
from typing import Any

from tmnf.arrays import Keys
from tmnf.bitstream import syntax
from tmnf.decoder.stream import Frame
from tmnf.encoder.config import Config
from tmnf.model.transform import Transform


def header_of(
    frames: Sequence[Keys], transform: Transform, config: Config, stretch: int = 0, **of_the_profile: Any
) -> syntax.Header:
    numbers = config.frame_numbers
    return syntax.Header(
        depth=depth_of(frames, config.leaf_size_log2),
        leaf_size_log2=config.leaf_size_log2,
        offset_flag=transform.offset is not None,
        scale_flag=transform.voxel_size is not None,
        group_flag=numbers is not None,
        stretch_flag=stretch > 0,
        reserved_zero_bit=0,
        stretch=stretch or None,
        first_frame=numbers[0] if numbers else None,
        frame_count=len(numbers) if numbers else None,
        offset=transform.offset,
        origin=transform.origin,
        voxel_size=transform.voxel_size,
        **of_the_profile,
    )


def depth_of(frames: Sequence[Keys], leaf_size_log2: int) -> int:
    return max(-(-max(int(keys[-1]) for keys in frames).bit_length() // 3), leaf_size_log2, 1)


def hash_of(reconstruction: Keys, header: syntax.Header) -> syntax.ReconstructionHash:
    return syntax.ReconstructionHash(reconstruction_hash=Frame.of(reconstruction, header).reconstruction_hash)
