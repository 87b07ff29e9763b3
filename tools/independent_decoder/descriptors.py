"""Descriptors (clause 3), and the signature that streams and priors share (clause 4.1)."""

import struct

import numpy as np

from independent_decoder.conventions import Integers, require

Range = tuple[float, float]


def signed(m: int) -> int:
    """The signed integer that m stands for, in an s(v) and in a remainder (clause 8.12)."""
    return m // 2 if m % 2 == 0 else -(m + 1) // 2


class Reader:
    """Reads syntax elements. A broken range is charged to `clause`, and a lack of bytes to `end_clause`."""

    def __init__(self, data: bytes, container: str, clause: str, end_clause: str) -> None:
        self.data = data
        self.container = container
        self.clause = clause
        self.end_clause = end_clause
        self.bit = 0

    def bytes_left(self) -> int:
        """The number of whole bytes that are still unread."""
        return (8 * len(self.data) - self.bit) // 8

    def next_byte(self) -> int | None:
        """next_byte( ) of clause 12, or None at the end."""
        return self.data[self.bit // 8] if self.bytes_left() else None

    def _take(self, name: str, bits: int) -> bytes:
        start, self.bit = self.bit, self.bit + bits
        require(self.bit <= 8 * len(self.data), self.end_clause, f"{self.container} is too short for {name}")
        return self.data[start // 8 : (self.bit + 7) // 8]

    def _check(self, name: str, value: float, limits: Range | None) -> None:
        if limits is not None:
            low, high = limits
            require(low <= value <= high, self.clause, f"{name} is {value}, outside {low} to {high}")

    def u(self, name: str, n: int, limits: Range | None = None) -> int:
        """u(n)."""
        covering = int.from_bytes(self._take(name, n), "big")
        value = (covering >> (-self.bit % 8)) & ((1 << n) - 1)
        self._check(name, value, limits)
        return value

    def uv(self, name: str, limits: Range | None = None) -> int:
        """u(v)."""
        value = 0
        byte = 0
        for i in range(8):
            byte = self.u(name, 8)
            value |= (byte & 127) << (7 * i)
            if byte < 128:
                break
        require(byte < 128, "3", f"{name} has more than 8 bytes")
        self._check(name, value, limits)
        return value

    def sv(self, name: str, limits: Range) -> int:
        """s(v)."""
        value = signed(self.uv(name))
        self._check(name, value, limits)
        return value

    def f(self, name: str, n: int, limits: Range) -> float:
        """f(32) or f(64)."""
        value: float = struct.unpack(">f" if n == 32 else ">d", self._take(name, n))[0]
        self._check(name, value, limits)
        return value

    def a(self, name: str, kind: str, count: int, limits: Range | None = None) -> Integers:
        """`count` entries of a(u8), a(s16) or a(s32)."""
        dtype = np.dtype({"u8": "u1", "s16": ">i2", "s32": ">i4"}[kind])
        values = np.frombuffer(self._take(name, 8 * dtype.itemsize * count), dtype).astype(np.int64)
        self._check(name, int(values.min()), limits)
        self._check(name, int(values.max()), limits)
        return values

    def b(self, name: str, size: int | None = None) -> bytes:
        """b(v), or the given number of bytes."""
        return self._take(name, 8 * (self.bytes_left() if size is None else size))


def read_signature(reader: Reader, magic: bytes, versions: tuple[int, ...]) -> int:
    """Read signature( ) of clause 4.1, and give format_version, which shall be one of `versions`."""
    require(reader.b("magic", 4) == magic, "4.1", f"the magic of {reader.container} is not {magic.decode()}")
    version = reader.u("format_version", 8)
    require(version <= max(versions), "4.1", f"{reader.container} has a newer format: format_version is {version}")
    require(version in versions, "4.1", f"the format_version of {reader.container} is {version}")
    return version
