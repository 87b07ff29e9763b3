"""The alphabets (clause 3.2) and the model's elements (clause 3.3)."""

from dataclasses import dataclass

import numpy as np

from independent_decoder.conventions import Integers, T, zeros
from independent_decoder.entropy import RangeDecoder
from independent_decoder.exact.conventions import shall


@dataclass(frozen=True)
class Alphabet:
    """An alphabet of either kind. A channel's value is entries[i][channel], for the index i in its source.

    A channel with one value has that value at every index, so any source will do for it.
    """

    coded_channels: int
    sources: list[int]
    entries: Integers

    @property
    def top(self) -> int:
        """Top, which is 0 if there is no coded channel."""
        return len(self.entries) - 1


@dataclass(frozen=True)
class ModelSize:
    """A row of the table of clause 3.3."""

    hidden1: int
    hidden2: int
    turns_log2: int
    max_turn: int
    learning_period: int


MODEL_SIZES = (ModelSize(32, 32, 8, 832, 4), ModelSize(96, 64, 10, 448, 1), ModelSize(192, 128, 12, 256, 1))


@dataclass(frozen=True)
class Model:
    """The elements of clause 3.3. A coded channel's width_code is None if its cell_flag is 0."""

    size: ModelSize
    copy_flag: int
    width_code: list[Integers | None]


def read_uniforms(decoder: RangeDecoder, count: int, n: int) -> Integers:
    """Uniform(n), `count` times."""
    return np.array([decoder.uniform(n) for _ in range(count)], np.int64)


def read_palette(decoder: RangeDecoder, channels: int, d: int) -> Alphabet:
    top = decoder.uniform(256)
    return Alphabet(1, [0] * channels, read_uniforms(decoder, (top + 1) * channels, 2**d).reshape(-1, channels))


def read_levels(decoder: RangeDecoder, channels: int, d: int) -> Alphabet:
    coded_channels = 0
    sources = [0] * channels
    constants = {}
    for channel in (1, 0, 2) if channels == 3 else (0,):
        s = decoder.uniform(coded_channels + 2)
        if s == 0:
            constants[channel] = decoder.uniform(2**d)
        else:
            sources[channel] = s - 1
            coded_channels = max(coded_channels, s)

    levels = _levels(decoder, d) if coded_channels else zeros(1)
    entries = np.repeat(levels[:, None], channels, axis=1)
    for channel, value in constants.items():
        entries[:, channel] = value
    return Alphabet(coded_channels, sources, entries)


def _levels(decoder: RangeDecoder, d: int) -> Integers:
    lowest = decoder.uniform(2**d)
    step = decoder.uniform(2**d) + 1
    count = decoder.uniform((2**d - 1 - lowest) // step + 1) + 1
    used = count - decoder.uniform(count)
    if used < count:
        level_flag = decoder.decode_bits(np.full(count, (used * (T - 2)) // count + 1))
    else:
        level_flag = np.ones(count, np.int64)
    shall(level_flag.sum() == used, "3.2", f"level_flag is not 1 for {used} levels")
    return lowest + step * np.flatnonzero(level_flag).astype(np.int64)


def read_model(decoder: RangeDecoder, alphabet: Alphabet) -> Model:
    model_size = decoder.uniform(3)
    copy_flag = decoder.uniform(2)
    width_code = []
    for _ in range(alphabet.coded_channels):
        cell_flag = decoder.uniform(2)
        width_code.append(read_uniforms(decoder, alphabet.top + 1, 32) if cell_flag else None)
    return Model(MODEL_SIZES[model_size], copy_flag, width_code)
