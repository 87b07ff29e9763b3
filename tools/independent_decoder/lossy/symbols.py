"""Flags and symbols (clause A.7)."""

import numpy as np

from independent_decoder.conventions import Integers, T, clip, zeros
from independent_decoder.entropy import RangeDecoder
from independent_decoder.lossy.conventions import round_shift
from independent_decoder.lossy.prior import AttributePrior

START = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256, 1280, 17664)
EXTRA = (0, 0, 0, 0, 1, 1, 2, 2, 3, 3, 5, 6, 7, 10, 14, 22)
FIRST_FLAG_TABLE = 288


class SymbolDecoder:
    """The range decoder of block_data, with the tables' counts."""

    def __init__(self, block_data: bytes, prior: AttributePrior, channels: int) -> None:
        self._decoder = RangeDecoder("block_data", block_data)
        self._prior = prior
        self._channels = channels
        self._count = prior.initial_count.copy()
        self._tables: list[list[int]] = []

    def decode_pass(self, out: Integers, contrast: Integers, present: Integers) -> tuple[Integers, Integers]:
        """R[c][s] of each block of a pass, and the sum of Size over its symbols of each channel (clause A.7.2)."""
        self._tables = _tables(self._count[:FIRST_FLAG_TABLE]) + _tables(self._count[FIRST_FLAG_TABLE:, :2])
        flag = self._decode(FIRST_FLAG_TABLE + clip(0, 95, (out[:, 99] + 8 * contrast) >> 4))
        r = zeros(len(out), 3, 7)
        sizes = zeros(len(out), 3)
        state = out[:, 145:169].copy()
        for c in range(self._channels):
            if c == 1:
                r[:, 1] = round_shift(out[:, 142, None] * r[:, 0], 8)
            if c == 2:
                r[:, 2] = round_shift(out[:, 143, None] * r[:, 0] + out[:, 144, None] * r[:, 1], 8)
            for s in range(7):
                k = 7 * c + s
                blocks = np.flatnonzero(flag * present[:, s])
                is_last = (c == self._channels - 1) & ~present[blocks, s + 1 :].any(axis=1)
                kind = np.where(sizes[blocks].any(axis=1), 0, np.where(is_last, 2, 1))
                memory = clip(0, 1023, state[blocks]) @ self._prior.memory_out[k]
                scale = clip(0, 95, (256 * (out[blocks, 100 + k] + 8 * contrast[blocks]) + memory) >> 12)
                token = self._decode(96 * kind + scale)
                symbol = np.array([self._symbol(entry) for entry in token.tolist()], np.int64)

                size = np.where(token == 0, 0, token + 1)
                e = 121 + s * (13 - s) // 2
                sizes[blocks, c] += size
                state[blocks] += size[:, None] * self._prior.memory_in[k]
                r[blocks, c, s] += 64 * symbol
                r[blocks, c, s + 1 :] += round_shift(out[blocks, e : e + 6 - s] * symbol[:, None], 2)
            r[:, c] = clip(-(2**29), 2**29, r[:, c])
        return r, sizes

    def _decode(self, tables: Integers) -> Integers:
        """Decode one entry with each of the numbered tables in turn, and count it."""
        entries = np.array([self._decoder.decode_symbol(self._tables[t]) for t in tables.tolist()], np.int64)
        np.add.at(self._count, (tables, entries), 1024)
        return entries

    def _symbol(self, token: int) -> int:
        """Decode a token's suffix, and give its symbol."""
        if token == 0:
            return 0
        u = self._decoder.uniform(2 ** (EXTRA[token] + 1))
        magnitude = START[token] + (u >> 1)
        return -magnitude if u & 1 else magnitude


def _tables(count: Integers) -> list[list[int]]:
    """The sums of the frequencies before each entry, for tables that have these counts (clause A.7.1)."""
    f = 1 + count * (T - count.shape[1]) // count.sum(axis=1, keepdims=True)
    f[:, 0] = T - f[:, 1:].sum(axis=1)
    c: list[list[int]] = (np.cumsum(f, axis=1) - f).tolist()
    return c
