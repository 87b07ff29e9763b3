"""From a slice's attribute units to its columns and their digest (specification, clause 13)."""

import hashlib
import itertools
from collections.abc import Iterable, Mapping

import numpy as np

from tmnf.arrays import Array, Ints, Keys
from tmnf.attributes.byte_planes import decompress
from tmnf.bitstream import attribute_syntax as syntax
from tmnf.bitstream.stream import CodedSlice
from tmnf.cloud.cloud import COLOURS
from tmnf.errors import Violation, located
from tmnf.geometry import morton
from tmnf.parallel import Workers

Columns = dict[str, Array]


def column_names(unit: syntax.Attribute) -> tuple[str, ...]:
    if unit.attribute_name is None:
        return COLOURS
    try:
        name = unit.attribute_name.decode()
    except UnicodeDecodeError as error:
        raise Violation("attribute_name", "13.1", "it is not UTF-8") from error
    if not syntax.is_a_name(name):
        raise Violation("attribute_name", "13.1", "it has a character that is not printed, or is a coordinate's")
    return (name,)


def decode_attributes(coded: CodedSlice, nodes: Keys, workers: Workers) -> Columns:
    """Return the slice's columns. `nodes` has the coded voxel of each of its points."""
    columns: Columns = {}
    for unit, offsets in itertools.zip_longest(coded.attributes, coded.attribute_offsets):
        with located(offsets or {}):
            if not len(nodes):
                raise Violation("attribute_coding", "13.1", "a slice without a point has no attribute")
            names = column_names(unit)
            if repeated := columns.keys() & set(names):
                element = "colour_flag" if unit.colour_flag else "attribute_name"
                raise Violation(element, "13.1", f"the slice has {min(repeated)} twice")
            columns.update(zip(names, _values(unit, nodes, len(names), workers).T, strict=True))
    return columns


def attribute_digest(columns: Mapping[str, Array]) -> bytes:
    digest = hashlib.sha256()
    for name, values in columns.items():
        digest.update(bytes([len(name.encode()), syntax.sample_type_of(values.dtype)]) + name.encode())
        digest.update(np.ascontiguousarray(values, values.dtype.newbyteorder("<")).view(np.uint8).data)
    return digest.digest()


def attribute_hash(digests: Iterable[bytes]) -> int:
    """Return a frame's attribute_hash, given the digests of its slices."""
    return int.from_bytes(hashlib.sha256(b"".join(digests)).digest()[:4])


def values_of(unit: syntax.Attribute, samples: Ints) -> Array:
    """Return the values that a model's samples stand for."""
    kind = np.dtype(syntax.SAMPLE_TYPES[unit.sample_type])
    if unit.table_bytes is not None and unit.table_count:
        if int(samples.max()) >= unit.table_count:
            raise Violation("table_count", "13.3", "a sample lies beyond the table")
        return decompress(unit.table_bytes, (unit.table_count, 1), kind, True, "table_bytes")[:, 0][samples]
    exact: Array = samples
    if unit.value_step is not None and unit.value_low is not None:
        exact = samples * unit.value_step + unit.value_low
    if kind.kind != "f":
        low, high = (0, 1) if kind.kind == "b" else (np.iinfo(kind).min, np.iinfo(kind).max)
        exact = np.floor(exact.astype(np.float64)).clip(max(low, -(2**53)), min(high, 2**53))
    with np.errstate(over="ignore"):
        return exact.astype(kind)


def _values(unit: syntax.Attribute, nodes: Keys, channels: int, workers: Workers) -> Array:
    if unit.attribute_coding == syntax.BYTE_PLANES:
        if unit.mapping_idc:
            raise Violation("mapping_idc", "13.1", "it is not 0, and the attribute is coded as bytes")
        kind = np.dtype(syntax.SAMPLE_TYPES[unit.sample_type])
        return decompress(unit.attribute_bytes, (len(nodes), channels), kind, bool(unit.delta_flag), "attribute_bytes")
    if len(nodes) > syntax.MAX_MODELLED_POINTS:
        raise Violation("attribute_coding", "13.1", f"a model takes at most {syntax.MAX_MODELLED_POINTS:,} points")
    try:
        samples = _samples(unit, nodes, channels, workers)
    except Violation as violation:
        if violation.element == "attribute_prior_id":
            raise
        # The payloads have specifications of their own, and count their bits from their own start.
        raise Violation("attribute_bytes", "13.3", f"{violation.element}: {violation.cause}") from violation
    return values_of(unit, samples)


def _samples(unit: syntax.Attribute, nodes: Keys, channels: int, workers: Workers) -> Ints:
    bit_depth = unit.bit_depth_minus1 + 1
    if unit.attribute_prior_id is None:
        from tmnf.attributes import exact

        return exact.decode(nodes, unit.attribute_bytes, channels, bit_depth, workers)
    from tmnf.attributes.lossy import decoder, prior

    found = prior.load_prior()
    if found.prior_id != unit.attribute_prior_id:
        cause = f"the stream needs the attribute prior {unit.attribute_prior_id:08x}, which this TMNF does not ship"
        raise Violation("attribute_prior_id", "13.1", cause)
    starts = morton.run_starts(nodes)
    samples = decoder.decode(nodes[starts], unit.attribute_bytes, channels, bit_depth, found, workers)
    return samples if starts.all() else samples[np.cumsum(starts) - 1]
