"""Integer points (clause 8.11), scaled points (clause 8.12) and digests (clause 8.13)."""

import hashlib
import struct

import numpy as np
from numpy.typing import NDArray

from independent_decoder.conventions import Integers, require
from independent_decoder.descriptors import signed
from independent_decoder.entropy import RangeDecoder
from independent_decoder.levels import check_limit
from independent_decoder.syntax import Scaling, Slice

Points = NDArray[np.float64]

# The bits of the fraction field, which lies below the exponent, for each w.
FRACTION_BITS = {32: 23, 64: 52}


def repeats(level: int, slice_: Slice, voxel_count: int) -> Integers:
    """How many times in a row each output voxel stands in the list of points (step 1 of clause 8.11)."""
    if slice_.duplicates is None:
        return np.ones(voxel_count, np.int64)
    e = RangeDecoder("duplicate_data", slice_.duplicates).decode_integers(voxel_count)
    check_limit(level, "points", voxel_count + sum(e))
    return 1 + np.array(e, np.int64)


def slice_points(slice_: Slice, repeated_voxels: Integers) -> Points:
    """A slice's points, from the list that step 1 of clause 8.11 gives, which may be empty."""
    if not len(repeated_voxels):
        return np.zeros((0, 3))
    # The integers are at most 2^53 in magnitude, so the conversion is exact.
    points = _integer_points(slice_, repeated_voxels).astype(np.float64)
    if slice_.scaling is None:
        return points

    points = _scaled(slice_.scaling, points)
    if slice_.remainders is not None:
        w = 32 if slice_.scaling.binary32_flag else 64
        decoder = RangeDecoder("remainder_data", slice_.remainders.remainder_data)
        for axis, mode in enumerate(slice_.remainders.remainder_mode):
            if mode == 1:
                # Adding +0 turns -0 into +0.
                entries, numbers = np.unique(points[:, axis] + 0.0, return_inverse=True)
                points[:, axis] = _with_remainders(decoder, entries, w)[numbers]
            if mode == 2:
                points[:, axis] = _with_remainders(decoder, points[:, axis], w)
    return points


def _integer_points(slice_: Slice, v: Integers) -> Integers:
    """Steps 2 to 4 of clause 8.11."""
    if slice_.low_bits is not None:
        low_bit_count = slice_.low_bits.low_bit_count
        decoder = RangeDecoder("low_bit_data", slice_.low_bits.low_bit_data)
        values = [decoder.decode_integers(len(v)) for _ in range(3)]
        require(max(map(max, values)) < 2**low_bit_count, "8.11", "a value of low_bit_data reaches 2^low_bit_count")
        v = (v << low_bit_count) + np.array(values, np.int64).T

    pitch = slice_.pitches
    offset = slice_.header.offset
    stagger = [*(slice_.stagger or [0, 0]), 0]
    for a in range(3):
        require(int(v[:, a].max()) * pitch[a] + offset[a] + stagger[a] <= 2**53, "8.11", "a coordinate can exceed 2^53")
    points: Integers = v * pitch + offset + (v[:, 2:] & 1) * stagger
    return points


def _scaled(scaling: Scaling, n: Points) -> Points:
    """The first paragraph of clause 8.12. Each of numpy's operations rounds once."""
    points: Points = (n * scaling.size) / [float(10**decimals) for decimals in scaling.decimals] + scaling.origin
    if scaling.binary32_flag:
        with np.errstate(over="ignore"):
            points = points.astype(np.float32).astype(np.float64)
        require(np.isfinite(points).all(), "8.12", "a coordinate is not finite in binary32")
    return points


def _with_remainders(decoder: RangeDecoder, entries: Points, w: int) -> Points:
    """Steps 2 and 3 of clause 8.12, for the list of one axis."""
    floats = np.dtype(f"f{w // 8}")
    words = np.dtype(f"u{w // 8}")
    sign = 2 ** (w - 1)
    bits = entries.astype(floats).view(words)
    exponents = (bits & (sign - 1)) >> FRACTION_BITS[w]
    for exponent in np.unique(exponents):
        places = np.flatnonzero(exponents == exponent)
        for place, m in zip(places, decoder.decode_integers(len(places)), strict=True):
            b = int(bits[place])
            own_ordinal = b + sign if b < sign else 2**w - 1 - b
            ordinal = (own_ordinal + signed(m)) % 2**w
            bits[place] = ordinal - sign if ordinal >= sign else 2**w - 1 - ordinal
    require(np.isfinite(bits.view(floats)).all(), "8.12", "a remainder gives a coordinate that is not finite")
    return bits.view(floats).astype(np.float64)


def slice_digest(slice_: Slice, output_voxels: Integers, points: Points) -> bytes:
    """A slice's digest (clause 8.13)."""
    scaling = slice_.scaling
    digest = hashlib.sha256(struct.pack("<3q", *slice_.header.offset))
    digest.update(struct.pack("<4d", *scaling.origin, scaling.size[0]) if scaling else struct.pack("<4d", 0, 0, 0, 1))
    digest.update(output_voxels.astype("<i4").tobytes())
    units = (slice_.duplicates, slice_.low_bits, slice_.pitch, slice_.stagger, slice_.remainders)
    flagged = scaling and (scaling.anisotropic_flag or scaling.decimal_flag or scaling.binary32_flag)
    if flagged or any(unit is not None for unit in units):
        digest.update(points.astype("<f8").tobytes())
    return digest.digest()


def frame_digest(slice_digests: list[bytes]) -> bytes:
    """A frame's digest (clause 8.13)."""
    return slice_digests[0] if len(slice_digests) == 1 else hashlib.sha256(b"".join(slice_digests)).digest()
