"""Syntax elements and their descriptors (specification, clause 3).

A syntax structure is a dataclass whose fields are made with `element`, and whose `clause` defines it. That one
description drives writing, parsing, tracing and the tables of the specification.
"""

import dataclasses
import math
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from tmnf.errors import Violation

Trace = Callable[[int, str, Any], None]
"""A trace is called with each element's bit offset, name and value."""

_FLOAT_FORMATS = {"f(32)": ">f", "f(64)": ">d"}
_ARRAY_TYPES = {"a(u8)": ">u1", "a(s16)": ">i2", "a(s32)": ">i4"}
_READ_WHOLE = (*_ARRAY_TYPES, "b(n)")
_MAX_GROUPS = 8


@dataclass(frozen=True)
class Element:
    descriptor: str | type
    """The descriptor is spelt as in the specification, such as "u(8)", or is another syntax structure."""
    low: float | None = None
    high: float | None = None
    when: str | None = None
    """The element is present if this condition `holds`."""
    count: tuple[str | int, ...] = ()
    """The number of values is the product of these numbers and earlier elements. Without any, there is one."""

    def repeats(self, earlier: dict[str, Any]) -> int:
        return math.prod(earlier[factor] if isinstance(factor, str) else factor for factor in self.count)

    def allows(self, value: Any) -> bool:
        """Tell whether the value is in the range, which NaN never is."""
        if self.low is None:
            return True
        inside = (self.low <= value) & (value <= self.high)
        return bool(inside.all() if isinstance(inside, np.ndarray) else inside)


def holds(condition: str | None, values: Mapping[str, Any]) -> bool:
    """Conditions read as in the specification: `name` (is not 0) or `name == number`."""
    name, _, number = (condition or "").partition(" == ")
    return not name or bool(values[name] == int(number) if number else values[name])


def element(
    descriptor: str | type,
    low: float | None = None,
    high: float | None = None,
    *,
    when: str | None = None,
    count: tuple[str | int, ...] = (),
) -> Any:
    """Declare a field of a syntax structure. An absent element is None, and reserved bits default to 0."""
    default = None if when else 0 if low == high == 0 else dataclasses.MISSING
    return dataclasses.field(default=default, metadata={"syntax": Element(descriptor, low, high, when, count)})


def elements_of(structure: type) -> dict[str, Element]:
    return {field.name: field.metadata["syntax"] for field in dataclasses.fields(structure)}


class Reader:
    """A reader takes `data` from a byte offset to its end, most significant bit first."""

    def __init__(self, data: bytes | memoryview, start: int = 0, trace: Trace | None = None) -> None:
        self.data = memoryview(data)
        self.position = 8 * start
        self._trace = trace
        self._element = ("", "", 0)
        self.offsets: dict[str, int] = {}
        """This has the bit offset at which each element was first read."""

    def structure[T](self, kind: type[T]) -> T:
        values: dict[str, Any] = {}
        clause: str = vars(kind)["clause"]
        for name, syntax in elements_of(kind).items():
            if not holds(syntax.when, values):
                continue
            count = syntax.repeats(values)
            if syntax.count and syntax.descriptor not in _READ_WHOLE:
                values[name] = tuple(self._one(f"{name}[{index}]", clause, syntax, 1) for index in range(count))
            else:
                values[name] = self._one(name, clause, syntax, count)
        return kind(**values)

    def fail(self, cause: str, clause: str | None = None) -> NoReturn:
        """Refuse the element that was read last, under its own clause unless another is given."""
        name, own_clause, offset = self._element
        raise Violation(name, clause or own_clause, cause, offset)

    def _one(self, name: str, clause: str, syntax: Element, count: int) -> Any:
        if not isinstance(syntax.descriptor, str):
            return self.structure(syntax.descriptor)
        self._element = name, clause, self.position
        self.offsets.setdefault(name.partition("[")[0], self.position)
        value = self._value(syntax.descriptor, count)
        if self._trace:
            self._trace(self._element[2], name, value)
        if not syntax.allows(value):
            shown = "a value" if isinstance(value, np.ndarray) else value
            self.fail(f"{shown} is outside the range {syntax.low} to {syntax.high}")
        return value

    def _value(self, descriptor: str, count: int) -> Any:
        if descriptor in _FLOAT_FORMATS:
            return struct.unpack(_FLOAT_FORMATS[descriptor], self._bytes(int(descriptor[2:-1]) // 8))[0]
        if descriptor in _ARRAY_TYPES:
            kind = np.dtype(_ARRAY_TYPES[descriptor])
            return np.frombuffer(self._bytes(count * kind.itemsize), kind).astype(kind.newbyteorder("="))
        if descriptor == "b(n)":
            return bytes(self._bytes(count))
        if descriptor == "b(v)":
            return bytes(self._bytes(len(self.data) - self.position // 8))
        if descriptor == "u(v)":
            return self._variable()
        if descriptor == "s(v)":
            folded = self._variable()
            return folded >> 1 ^ -(folded & 1)
        return self._bits(int(descriptor[2:-1]))

    def _variable(self) -> int:
        value = 0
        for group in range(_MAX_GROUPS):
            byte = self._bits(8)
            value |= (byte & 127) << 7 * group
            if byte < 128:
                break
        else:
            self.fail(f"it is longer than {_MAX_GROUPS} bytes", "3")
        return value

    def _bits(self, count: int) -> int:
        spanned = self._advance(count)
        return int.from_bytes(spanned) >> -self.position % 8 & (1 << count) - 1

    def _bytes(self, count: int) -> memoryview:
        assert self.position % 8 == 0, "the syntax puts whole bytes on byte boundaries"
        return self._advance(8 * count)

    def _advance(self, bits: int) -> memoryview:
        first, self.position = self.position // 8, self.position + bits
        if self.position > 8 * len(self.data):
            self.fail("the data end inside it", "3")
        return self.data[first : (self.position + 7) // 8]


class _Writer:
    def __init__(self) -> None:
        self.data = bytearray()
        self._pending = 0
        self._pending_bits = 0

    def require_alignment(self, what: str) -> None:
        """Refuse a syntax that leaves a partial byte, whose bits would otherwise be lost or misplaced."""
        if self._pending_bits:
            raise ValueError(f"{what} {self._pending_bits} bits into a byte; add reserved bits to fill it")

    def structure(self, structure: Any) -> None:
        values = vars(structure)
        for name, syntax in elements_of(type(structure)).items():
            if not holds(syntax.when, values):
                continue
            value = values[name]
            if syntax.count and len(value) != syntax.repeats(values):
                raise ValueError(f"{name} has {len(value)} values, not {syntax.repeats(values)}")
            for item in value if syntax.count and syntax.descriptor not in _READ_WHOLE else [value]:
                if not syntax.allows(item):
                    raise ValueError(f"{name} is outside the range {syntax.low} to {syntax.high}")
                self._value(syntax.descriptor, item)

    def _value(self, descriptor: str | type, value: Any) -> None:
        if not isinstance(descriptor, str):
            self.structure(value)
            return
        if not descriptor.startswith(("u(", "s(")):
            self.require_alignment(f"an element with the descriptor {descriptor} starts")
        if descriptor in _FLOAT_FORMATS:
            self.data += struct.pack(_FLOAT_FORMATS[descriptor], value)
        elif descriptor in _ARRAY_TYPES:
            self.data += value.astype(_ARRAY_TYPES[descriptor], casting="equiv").tobytes()
        elif descriptor in ("b(n)", "b(v)"):
            self.data += value
        elif descriptor in ("u(v)", "s(v)"):
            rest = value if descriptor == "u(v)" else 2 * abs(value) - (value < 0)
            if rest >> 7 * _MAX_GROUPS:
                raise ValueError(f"{value} does not fit in {_MAX_GROUPS} bytes")
            while rest > 127:
                self._bits(rest & 127 | 128, 8)
                rest >>= 7
            self._bits(rest, 8)
        else:
            self._bits(int(value), int(descriptor[2:-1]))

    def _bits(self, value: int, count: int) -> None:
        if value >> count:
            raise ValueError(f"{value} does not fit in {count} bits")
        pending = self._pending << count | value
        whole_bytes, self._pending_bits = divmod(self._pending_bits + count, 8)
        self.data += (pending >> self._pending_bits).to_bytes(whole_bytes)
        self._pending = pending & (1 << self._pending_bits) - 1


def write(structure: Any) -> bytes:
    """Return the bytes of a syntax structure."""
    writer = _Writer()
    writer.structure(structure)
    writer.require_alignment(type(structure).__name__ + " ends")
    return bytes(writer.data)
