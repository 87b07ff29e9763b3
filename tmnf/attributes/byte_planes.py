"""General-purpose coding of any values: their bytes plane by plane, through LZMA2 (specification, clause 13.2)."""

import lzma
import zlib

import numpy as np

from tmnf.arrays import Array
from tmnf.errors import Violation

_DICTIONARY_SIZE = 1 << 22
_TRIAL_ROWS = 1 << 14
_PRESETS = {"fast": 0, "medium": 3, "slow": 6}


def planes_of(values: Array, delta: bool) -> bytes:
    bits = np.ascontiguousarray(values.T, values.dtype.newbyteorder("<")).view(f"<u{values.itemsize}").ravel()
    if delta:
        bits = np.diff(bits, prepend=bits.dtype.type(0))
    return bits.view(np.uint8).reshape(-1, values.itemsize).T.tobytes()


def differences_pay(values: Array) -> bool:
    """Tell whether differences from row to row compress better than the values, judging by some rows."""
    trial = values[len(values) // 2 :][:_TRIAL_ROWS]
    return len(zlib.compress(planes_of(trial, True), 1)) < len(zlib.compress(planes_of(trial, False), 1))


def compress(values: Array, delta: bool, effort: str) -> bytes:
    options = {"id": lzma.FILTER_LZMA2, "preset": _PRESETS[effort], "dict_size": _DICTIONARY_SIZE, "pb": 0}
    return lzma.compress(planes_of(values, delta), lzma.FORMAT_RAW, filters=[options])


def decompress(data: bytes, shape: tuple[int, int], kind: np.dtype[np.generic], delta: bool, element: str) -> Array:
    """Return values of this shape and type. `element` is the one that holds the data."""
    size = shape[0] * shape[1] * kind.itemsize
    decoder = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA2, "dict_size": _DICTIONARY_SIZE}])
    try:
        planes = decoder.decompress(data, size + 1)
    except lzma.LZMAError as error:
        raise Violation(element, "13.2", "the compressed data are invalid") from error
    if len(planes) != size or not decoder.eof or decoder.unused_data:
        raise Violation(element, "13.2", f"it does not hold exactly {size:,} bytes")
    bits = np.frombuffer(planes, np.uint8).reshape(kind.itemsize, -1).T.copy().view(f"<u{kind.itemsize}").ravel()
    words = bits.cumsum(dtype=bits.dtype) if delta else bits
    if kind.kind == "b" and words.max() > 1:
        raise Violation("sample_type", "13.1", "a truth value is neither 0 nor 1")
    values: Array = words.view(kind.newbyteorder("<"))
    return values.reshape(shape[::-1]).T
