"""Attributes (clause 13): byte planes, the mapping of a model's samples to values, and the attribute hash."""

import hashlib
import lzma
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from independent_decoder.conventions import Integers, RefusalError, distinct, require
from independent_decoder.exact.decoder import decode_exact
from independent_decoder.lossy.decoder import decode_lossy
from independent_decoder.lossy.prior import AttributePrior
from independent_decoder.syntax import BYTE_PLANES, EXACT_MODEL, Attribute, Frame

Values = NDArray[Any]

SAMPLE_TYPES = [np.dtype(f"<{code}") for code in "u1 i1 u2 i2 u4 i4 u8 i8 f2 f4 f8 b1".split()]


@dataclass(frozen=True)
class Column:
    """A column of an attribute, with a value for each point."""

    name: str
    sample_type: int
    values: Values


def frame_columns(frame: Frame, nodes: list[Integers], find_prior: Callable[[int], AttributePrior]) -> list[Column]:
    """The columns of a frame, with its attribute hash checked. `nodes` has the points' nodes of each slice."""
    has_attribute = any(slice_.attributes for slice_ in frame.slices)
    has_hash = frame.attribute_hash is not None
    require(has_hash == has_attribute, "13.4", "a frame shall have an attribute_hash if and only if it has attributes")
    if not has_attribute:
        return []

    slices = []
    for slice_, slice_nodes in zip(frame.slices, nodes, strict=True):
        require(len(slice_nodes) or not slice_.attributes, "13.1", "a slice without a point has an attribute")
        slices.append([column for unit in slice_.attributes for column in _columns(unit, slice_nodes, find_prior)])
    with_points = [columns for columns, slice_nodes in zip(slices, nodes, strict=True) if len(slice_nodes)]
    layouts = {tuple((column.name, column.sample_type) for column in columns) for columns in with_points}
    require(len(layouts) == 1, "13.1", "the slices of a frame differ in their columns")

    digest = hashlib.sha256(b"".join(_attribute_digest(columns) for columns in slices)).digest()
    require(int.from_bytes(digest[:4], "big") == frame.attribute_hash, "13.4", "attribute_hash does not match")
    return [
        Column(parts[0].name, parts[0].sample_type, np.concatenate([part.values for part in parts]))
        for parts in zip(*with_points, strict=True)
    ]


def _columns(attribute: Attribute, nodes: Integers, find_prior: Callable[[int], AttributePrior]) -> list[Column]:
    """The columns of one attribute unit."""
    count = len(attribute.names)
    if attribute.attribute_coding == BYTE_PLANES:
        values = _planes(attribute.attribute_bytes, count * len(nodes), attribute.delta_flag, attribute.sample_type)
    else:
        values = _mapped(attribute, _samples(attribute, nodes, find_prior).T)
    named = zip(attribute.names, values.reshape(count, len(nodes)), strict=True)
    return [Column(name, attribute.sample_type, column) for name, column in named]


def _planes(data: bytes, n: int, delta: int, sample_type: int) -> Values:
    """Planes(data, n, delta) of clause 13.2."""
    dtype = SAMPLE_TYPES[sample_type]
    s = dtype.itemsize
    stream = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA2, "dict_size": 2**22}])
    try:
        # The spare byte lets the end marker be read, and shows a stream that holds too much.
        held = stream.decompress(data, max_length=n * s + 1)
    except lzma.LZMAError:
        raise RefusalError("13.2", "the data of byte planes is no LZMA2 stream") from None
    require(len(held) == n * s, "13.2", f"the byte planes do not hold {n * s} bytes")
    require(stream.eof and not stream.unused_data, "13.2", "the data of byte planes does not end with its end marker")

    words = np.frombuffer(np.frombuffer(held, np.uint8).reshape(s, n).T.tobytes(), f"<u{s}")
    if delta:
        words = np.cumsum(words, dtype=words.dtype)
    require(dtype.kind != "b" or words.max() <= 1, "13.1", "a truth value is neither 0 nor 1")
    return words.view(dtype)


def _samples(attribute: Attribute, nodes: Integers, find_prior: Callable[[int], AttributePrior]) -> Integers:
    """Each point's samples, from one of the two models (clause 13.3)."""
    require(len(nodes) <= 2**24, "13.1", "a slice with a model has more than 2^24 points")
    channels = len(attribute.names)
    if attribute.attribute_coding == EXACT_MODEL:
        return decode_exact(attribute.attribute_bytes, nodes, channels, attribute.bit_depth)
    voxels, numbers = distinct(nodes)
    prior = find_prior(attribute.attribute_prior_id)
    return decode_lossy(attribute.attribute_bytes, prior, voxels, channels, attribute.bit_depth)[numbers]


def _mapped(attribute: Attribute, m: Integers) -> Values:
    """The value of each sample, by the table of clause 13.3."""
    if attribute.mapping_idc == 0:
        return _convert(m.astype(np.float64), attribute.sample_type)
    if attribute.mapping_idc == 1:
        return _convert(m * attribute.value_step + attribute.value_low, attribute.sample_type)
    require(m.max() < attribute.table_count, "13.3", "a sample has no entry in the table")
    return _planes(attribute.table_bytes, attribute.table_count, 1, attribute.sample_type)[m]


def _convert(v: NDArray[np.floating], sample_type: int) -> Values:
    """Convert(v) of clause 13.3."""
    dtype = SAMPLE_TYPES[sample_type]
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return v.astype(dtype)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    clipped: Values = np.clip(np.floor(v), max(low, -(2**53)), min(high, 2**53))
    return clipped.astype(dtype)


def _attribute_digest(columns: list[Column]) -> bytes:
    """A slice's attribute digest (clause 13.4)."""
    digest = hashlib.sha256()
    for column in columns:
        name = column.name.encode()
        digest.update(bytes([len(name), column.sample_type]) + name + column.values.tobytes())
    return digest.digest()
