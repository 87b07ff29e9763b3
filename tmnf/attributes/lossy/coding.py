"""Flags and symbols through the range coder (specification, clause A.7)."""

import constriction
import numpy as np

from tmnf.arrays import Ints
from tmnf.attributes.lossy.symbols import EXTRA_BITS, FLAGS, SCALE_COUNT, TOKEN_STARTS, Tables, tokens_of
from tmnf.bitstream.entropy import RangeDecoder, RangeEncoder

_CATEGORICAL = constriction.stream.model.Categorical(perfect=False)
_UNIFORM = constriction.stream.model.Uniform()
_SUFFIX_SIZES = (2 << EXTRA_BITS).astype(np.int32)


class SymbolWriter(RangeEncoder):
    def __init__(self, tables: Tables) -> None:
        super().__init__()
        self.tables = tables

    def flags(self, flags: Ints, scales: Ints) -> None:
        self._coder.encode(flags.astype(np.int32), _CATEGORICAL, self.tables.flags.take(scales, axis=0))
        self.tables.count(FLAGS * SCALE_COUNT + scales, flags)

    def symbols(self, symbols: Ints, tables: Ints) -> None:
        tokens = tokens_of(np.abs(symbols))
        self._coder.encode(tokens.astype(np.int32), _CATEGORICAL, self.tables.tokens.take(tables, axis=0))
        self.tables.count(tables, tokens)
        symbols, tokens = symbols[tokens > 0], tokens[tokens > 0]
        suffixes = 2 * (np.abs(symbols) - TOKEN_STARTS[tokens]) + (symbols < 0)
        self._coder.encode(suffixes.astype(np.int32), _UNIFORM, _SUFFIX_SIZES[tokens])


class SymbolReader(RangeDecoder):
    def __init__(self, data: bytes, tables: Tables) -> None:
        super().__init__(data, "block_data")
        self.tables = tables

    def flags(self, scales: Ints) -> Ints:
        flags = self._decode(_CATEGORICAL, self.tables.flags.take(scales, axis=0))
        self.tables.count(FLAGS * SCALE_COUNT + scales, flags)
        return flags

    def symbols(self, tables: Ints) -> Ints:
        tokens = self._decode(_CATEGORICAL, self.tables.tokens.take(tables, axis=0))
        self.tables.count(tables, tokens)
        symbols, nonzero = np.zeros(len(tokens), np.int64), tokens.nonzero()[0]
        if len(nonzero):
            tokens = tokens[nonzero]
            suffixes = self._decode(_UNIFORM, _SUFFIX_SIZES[tokens])
            symbols[nonzero] = (TOKEN_STARTS[tokens] + (suffixes >> 1)) * (1 - 2 * (suffixes & 1))
        return symbols
