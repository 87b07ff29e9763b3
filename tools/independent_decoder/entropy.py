"""Range decoding (clause 5) and its tables (clause 6)."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cache
from itertools import accumulate

import numpy as np

from independent_decoder.conventions import Integers, T, clip, require, zeros

H = (92682, 84990, 77936, 71468, 65536, 60097, 55109, 50535)


class RangeDecoder:
    """The decoder of clause 5.1, on the bytes of the named element."""

    def __init__(self, name: str, data: bytes) -> None:
        self._bad_target = f"Target is not below T in {name}"
        self._data = data
        self._position = 0
        self._range = 2**64 - 1
        self._offset = (self._word() << 32) + self._word()

    def _word(self) -> int:
        word = self._data[self._position : self._position + 4]
        self._position += 4
        return int.from_bytes(word.ljust(4, b"\0"), "big")

    def decode_symbol(self, c: Sequence[int]) -> int:
        """Steps 1 to 4 of clause 5.1. c has each symbol's c[s], and so leaves the last symbol the rest of T."""
        step = self._range >> 24
        target = self._offset // step
        require(target < T, "5.1", self._bad_target)
        s = bisect_right(c, target) - 1
        f = (c[s + 1] if s + 1 < len(c) else T) - c[s]
        self._offset -= step * c[s]
        self._range = step * f
        if self._range < 2**32:
            self._range <<= 32
            self._offset = (self._offset << 32) + self._word()
        return s

    def uniform(self, n: int) -> int:
        """Uniform(n) of the exact model. For a power of two, it decodes a symbol with n equal frequencies."""
        return self.decode_symbol(range(0, n * (T // n), T // n)) if n > 1 else 0

    def decode_bits(self, ones: Integers) -> Integers:
        """DecodeBit(ones) of clause 5.2, for each entry in turn."""
        return np.array([self.decode_symbol((0, T - entry)) for entry in ones.tolist()], np.int64)

    def decode_gaussians(self, s: Integers, limit: int, mean: int) -> Integers:
        """DecodeGaussians(S, limit, mean) of clause 5.3."""
        indices = clip(0, 95, s)
        values = zeros(len(indices))
        for index in np.unique(indices).tolist():
            c = [0, *accumulate(gaussian(index, limit, mean)[:-1])]
            entries = np.flatnonzero(indices == index)
            values[entries] = [self.decode_symbol(c) - limit for _ in range(len(entries))]
        return values

    def decode_integers(self, n: int) -> list[int]:
        """DecodeIntegers(n) of clause 5.4. They are Python's integers, since they can exceed 63 bits."""
        weight = [1] * 65
        lengths: list[int] = []
        while (m := len(lengths)) < n:
            w = sum(weight)
            f = [(weight[s] * (T - 65)) // w + 1 for s in range(1, 65)]
            c = [0, *accumulate([T - sum(f), *f[:-1]])]
            batch = [self.decode_symbol(c) for _ in range(min(m // 2 + 1, n - m))]
            for length in batch:
                weight[length] += 64
            lengths += batch

        integers = [2 ** (length - 1) if length else 0 for length in lengths]
        for p in (0, 16, 32, 48):
            for i, length in enumerate(lengths):
                if length - 1 > p:
                    b = min(16, length - 1 - p)
                    integers[i] += self.uniform(2**b) << p
        return integers


@cache
def _sigmoid_table() -> Integers:
    e = [2**32]
    for i in range(384):
        e.append((e[i] * 4162825044) >> 32)
    u = [(T * entry) // (entry + 2**32) for entry in e]
    return np.array([u[-v] if v < 0 else T - u[v] for v in range(-384, 385)], np.int64)


def sigmoid(v: Integers) -> Integers:
    """Sigmoid(v) of clause 6.1."""
    return _sigmoid_table()[clip(-384, 384, v) + 384]


@cache
def _areas() -> Integers:
    h, r, a = 2**32, 4294934528, [0]
    for _ in range(1536):
        next_h = (h * r) >> 32
        a.append(a[-1] + ((h + next_h) >> 8))
        h, r = next_h, (r * 4294901760) >> 32
    return np.array(a, np.int64)


def gaussian(index: int, limit: int, mean: int) -> list[int]:
    """Gaussian(index, limit, mean) of clause 6.2."""
    a = _areas()
    whole = int(a[1536])
    edge = 256 * np.arange(-limit, limit, dtype=np.int64) + 128 - mean
    i = clip(0, 1536, (np.abs(edge) * H[index & 7]) >> ((index >> 3) + 13))
    b: list[int] = [-whole, *np.where(edge >= 0, a[i], -a[i]).tolist(), whole]
    f = [((b[k + 1] - b[k]) * (T - 2 * limit - 1)) // (2 * whole) + 1 for k in range(2 * limit + 1)]
    f[limit] = T - sum(f[:limit]) - sum(f[limit + 1 :])
    return f


def hashes(n: Integers) -> Integers:
    """Hash(n) of clause 6.3."""
    h = (n + 1).astype(np.uint64)
    for _ in range(3):
        h = (h * np.uint64(0x9E3779B1)) & np.uint64(2**32 - 1)
        h = h ^ (h >> np.uint64(15))
    return h.astype(np.int64)
