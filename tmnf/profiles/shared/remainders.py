"""Remainders: how many floats lie between a grid's node and the exact coordinate (specification, clause 8.12)."""

from collections.abc import Iterator

import numpy as np

from tmnf.arrays import Floats, Ints
from tmnf.bitstream.entropy import RangeDecoder, RangeEncoder
from tmnf.bitstream.syntax import NO_REMAINDERS, REMAINDERS_BY_POINT, REMAINDERS_BY_VALUE, Remainders
from tmnf.errors import Violation


def _ordinals(values: Floats) -> Ints:
    """Number the floats of a type in increasing order, as unsigned integers of the same width."""
    bits = values.view(f"u{values.itemsize}")
    sign = bits.dtype.type(1 << 8 * values.itemsize - 1)
    return np.where(bits & sign, ~bits, bits | sign)


def _floats(ordinals: Ints) -> Floats:
    sign = ordinals.dtype.type(1 << 8 * ordinals.itemsize - 1)
    return np.where(ordinals & sign, ordinals ^ sign, ~ordinals).view(f"f{ordinals.itemsize}")


def _by_exponent(nodes: Floats) -> Iterator[Ints]:
    """Yield the rows of each exponent in turn. A cell holds twice as many floats with each halving of the exponent."""
    exponents = (np.abs(nodes).view(f"u{nodes.itemsize}") >> np.finfo(nodes.dtype).nmant).astype(np.int16)
    order = np.argsort(exponents, kind="stable")
    yield from np.split(order, np.flatnonzero(np.diff(exponents[order])) + 1)


def _float_type(binary32: bool) -> type[np.float32] | type[np.float64]:
    return np.float32 if binary32 else np.float64


def apply_remainders(unit: Remainders, nodes: Floats, binary32: bool) -> Floats:
    """Return the exact points, given the nodes that the scaling gave."""
    coder = RangeDecoder(unit.remainder_data, "remainder_data")
    points = nodes.copy()
    for axis, mode in enumerate(unit.remainder_mode):
        if mode == NO_REMAINDERS:
            continue
        values: Floats = nodes[:, axis].astype(_float_type(binary32))
        rows: Ints | slice = slice(None)
        if mode == REMAINDERS_BY_VALUE:
            values, rows = np.unique(values + 0, return_inverse=True)
        ordinals = _ordinals(values)
        for same in _by_exponent(values):
            folded = coder.integers(len(same))
            ordinals[same] += ((folded >> 1) ^ -(folded & 1)).astype(ordinals.dtype)
        if not np.isfinite(exact := _floats(ordinals)).all():
            raise Violation("remainder_data", "8.12", "a coordinate is not finite")
        points[:, axis] = exact[rows]
    return points


def remainders_unit(nodes: Floats, points: Floats, binary32: bool) -> Remainders | None:
    """Return the unit that turns the nodes into the points, or None if they are equal."""
    coder = RangeEncoder()
    modes = []
    for values, exact in zip(
        nodes.T.astype(_float_type(binary32)), points.T.astype(_float_type(binary32)), strict=True
    ):
        if np.array_equal(values, exact):
            modes.append(NO_REMAINDERS)
            continue
        distinct, first, rows = np.unique(values + 0, return_index=True, return_inverse=True)
        modes.append(REMAINDERS_BY_VALUE if np.array_equal(exact[first][rows], exact) else REMAINDERS_BY_POINT)
        if modes[-1] == REMAINDERS_BY_VALUE:
            values, exact = distinct, exact[first]
        values = np.ascontiguousarray(values)
        signed = (_ordinals(exact + 0) - _ordinals(values)).view(f"i{values.itemsize}").astype(np.int64)
        folded = ((signed << 1) ^ (signed >> 63)).view(np.uint64)
        for same in _by_exponent(values):
            coder.integers(folded[same])
    return Remainders(remainder_mode=tuple(modes), remainder_data=coder.finish()) if any(modes) else None
