"""Range coding with exact integer frequencies (specification, clause 5).

constriction adds 1 to each weight and scales the rest to the total. Given frequencies less one, which already
have the right sum, it therefore rounds nothing, and its intervals are exactly those of the specification.
"""

import math
import struct
from collections.abc import Iterator
from typing import Any

import constriction
import numpy as np

from tmnf.arrays import Array, Floats, Ints
from tmnf.bitstream.tables import MEAN_UNIT, SCALE_COUNT, SCALES_PER_OCTAVE, TOTAL, UNIT_SCALE, gaussian_table
from tmnf.errors import Violation

_PER_SYMBOL = constriction.stream.model.Categorical(perfect=False)
_UNIFORM = constriction.stream.model.Uniform()
_BATCH = 1 << 18
_LENGTHS = 65
_DIGIT_BITS = 16


def bit_models(frequencies_of_one: Ints) -> Floats:
    """Return a row for each binary decision, in the form that the coders take."""
    models = np.empty((len(frequencies_of_one), 2))
    models[:, 0], models[:, 1] = TOTAL - 1 - frequencies_of_one, frequencies_of_one - 1
    return models


def _symbol_models(cumulative: Ints) -> Floats:
    """Return a row for each column of masses. Symbol s + 1 starts at cumulative[s] + s + 1."""
    models = np.empty((cumulative.shape[1], len(cumulative) + 1))
    models[:, 0] = cumulative[0]
    models[:, 1:-1] = (cumulative[1:] - cumulative[:-1]).T
    models[:, -1] = TOTAL - 1 - len(cumulative) - cumulative[-1]
    return models


def ideal_bits(decisions: Array, frequencies_of_one: Ints) -> float:
    """Return what the range coder spends on these decisions, but for its last word."""
    return float(-np.log2(np.where(decisions, frequencies_of_one, TOTAL - frequencies_of_one) / TOTAL).sum())


def scale_offset(q: float) -> int:
    """Return about 8 log2(q): the exponent and the first three fraction bits of the binary32 number."""
    if q < 2**-16:
        raise Violation("q", "4.3", f"a deviation, or a factor on one, is {q}, which is below 2^-16")
    return (int.from_bytes(struct.pack(">f", q)) >> 20) - 127 * SCALES_PER_OCTAVE


def q_of(offset: int) -> float:
    """Return the smallest q with this `scale_offset`."""
    octave, eighths = divmod(offset, SCALES_PER_OCTAVE)
    return float(2.0**octave * (1 + eighths / SCALES_PER_OCTAVE))


def same_scales(shape: tuple[int, ...], deviation: float) -> Ints:
    """Return the scale indices of values that share one standard deviation."""
    return np.full(shape, UNIT_SCALE + scale_offset(deviation), np.int16)


def _by_scale(scales: Ints, limit: int, mean: float) -> Iterator[tuple[Ints, Any]]:
    """Yield the places of the values that share a table, with its model, in coding order."""
    indices = scales.clip(0, SCALE_COUNT - 1).astype(np.uint8).ravel()
    order = np.argsort(indices, kind="stable")
    ends = np.bincount(indices).cumsum()
    for index, places in enumerate(np.split(order, ends[:-1])):
        if len(places):
            table = gaussian_table(index, limit, math.floor(mean * MEAN_UNIT))
            yield places, constriction.stream.model.Categorical(table - 1.0, perfect=False)


def _length_batches(lengths: Ints) -> Iterator[tuple[slice, Any]]:
    """Yield each batch of an integer list with the model of its bit lengths, which counts the earlier batches'."""
    weights = np.ones(_LENGTHS, np.int64)
    first = 0
    while first < len(lengths):
        batch = slice(first, min(first + first // 2 + 1, len(lengths)))
        frequencies = weights * (TOTAL - _LENGTHS) // weights.sum() + 1
        frequencies[0] += TOTAL - frequencies.sum()
        yield batch, constriction.stream.model.Categorical(frequencies - 1.0, perfect=False)
        weights += 64 * np.bincount(lengths[batch], minlength=_LENGTHS)
        first = batch.stop


def _digits(lengths: Ints) -> Iterator[tuple[Ints, np.uint64, Ints]]:
    """Yield, for each digit below the leading bit, the values that have it, its position and its alphabet sizes."""
    for position in range(0, int(lengths.max(initial=0)) - 1, _DIGIT_BITS):
        rows = np.flatnonzero(lengths > position + 1)
        yield rows, np.uint64(position), 1 << np.minimum(lengths[rows] - 1 - position, _DIGIT_BITS).astype(np.int32)


class RangeEncoder:
    def __init__(self) -> None:
        self._coder = constriction.stream.queue.RangeEncoder()

    def bits(self, decisions: Array, frequencies_of_one: Ints) -> None:
        for first in range(0, len(decisions), _BATCH):
            part = slice(first, first + _BATCH)
            self._coder.encode(decisions[part].astype(np.int32), _PER_SYMBOL, bit_models(frequencies_of_one[part]))

    def symbols(self, symbols: Ints, cumulative: Ints) -> None:
        """Code one symbol for each column, which has the mass below each symbol but the first."""
        self._coder.encode(symbols.astype(np.int32), _PER_SYMBOL, _symbol_models(cumulative))

    def uniform(self, values: Ints, sizes: Ints) -> None:
        self._coder.encode(values.astype(np.int32), _UNIFORM, sizes.astype(np.int32))

    def gaussians(self, values: Ints, scales: Ints, limit: int, mean: float = 0) -> None:
        for places, model in _by_scale(scales, limit, mean):
            self._coder.encode(values.take(places).astype(np.int32) + limit, model)

    def integers(self, values: Ints) -> None:
        """Code a list of integers from 0 to 2^64 - 1, whose distribution is learned on the way."""
        values = values.astype(np.uint64)
        lengths = np.searchsorted(np.uint64(1) << np.arange(64, dtype=np.uint64), values, "right").astype(np.int32)
        for batch, model in _length_batches(lengths):
            self._coder.encode(lengths[batch], model)
        for rows, position, sizes in _digits(lengths):
            self._coder.encode((values[rows] >> position).astype(np.int32) & sizes - 1, _UNIFORM, sizes)

    def finish(self) -> bytes:
        """Return the coded bytes. Zeros at the end are left out, since a decoder reads zeros there."""
        data: bytes = self._coder.get_compressed().astype(">u4").tobytes()
        return data.rstrip(b"\0")


class RangeDecoder:
    """A range decoder reads one syntax element, which errors name."""

    def __init__(self, data: bytes, name: str) -> None:
        words = np.frombuffer(data + bytes(-len(data) % 4), ">u4").astype(np.uint32)
        self._coder = constriction.stream.queue.RangeDecoder(words)
        self._name = name

    def bits(self, models: Floats) -> Ints:
        """Return one decision for each row of `bit_models`."""
        return self._decode(_PER_SYMBOL, models)

    def symbols(self, cumulative: Ints) -> Ints:
        return self._decode(_PER_SYMBOL, _symbol_models(cumulative))

    def uniform(self, sizes: Ints) -> Ints:
        return self._decode(_UNIFORM, sizes.astype(np.int32))

    def gaussians(self, scales: Ints, limit: int, mean: float = 0) -> Ints:
        values = np.empty(scales.size, np.int16)
        for places, model in _by_scale(scales, limit, mean):
            values[places] = self._decode(model, len(places)) - limit
        return values.reshape(scales.shape)

    def integers(self, count: int) -> Ints:
        """Return `count` integers, as uint64."""
        lengths = np.empty(count, np.int32)
        for batch, model in _length_batches(lengths):
            lengths[batch] = self._decode(model, batch.stop - batch.start)
        values: Ints = (lengths > 0).astype(np.uint64) << np.maximum(lengths - 1, 0).astype(np.uint64)
        for rows, position, sizes in _digits(lengths):
            values[rows] |= self._decode(_UNIFORM, sizes).astype(np.uint64) << position
        return values

    def _decode(self, *arguments: Any) -> Ints:
        try:
            symbols: Ints = self._coder.decode(*arguments)
        except AssertionError as error:
            raise Violation(self._name, "5.1", "the range-coded data are invalid") from error
        return symbols
