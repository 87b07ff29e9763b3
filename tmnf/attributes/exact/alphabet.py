"""The mapping between values and the indices that the model codes (docs/attributes-exact.md, clause 3.2).

Real files often use few of the values that their type allows: 8 bits scaled to 16, grey held as RGB, a handful of
colours. Indices leave out the values that do not occur, and the channels that say nothing new.
"""

import math
from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Array, Bools, Ints, Keys
from tmnf.attributes.exact.symbols import Reader, Writer, violation
from tmnf.geometry import morton

_MAX_PALETTE = 256
_CODING_ORDER = {1: (0,), 3: (1, 0, 2)}
"""Green goes first, because it says most about the other two."""


@dataclass(frozen=True, eq=False)
class Alphabet:
    """Channel c of a point has the value tables[c][i], where i is its index in the coded channel sources[c]."""

    sources: tuple[int, ...]
    tables: Ints

    @property
    def coded_channels(self) -> int:
        return max(self.sources) + 1

    @property
    def top(self) -> int:
        return int(self.tables.shape[1]) - 1

    def values(self, indices: Ints) -> Ints:
        return np.stack([table[indices[source]] for source, table in zip(self.sources, self.tables, strict=True)], 1)


def palette_may_pay(values: Array) -> bool:
    """Return whether the values are a few colours, other than greys, which `write_levels` reduces to one channel."""
    if values.shape[1] == 1 or (values[:, 1:] == values[:, :1]).all():
        return False
    return len(morton.distinct(_colour_keys(values))) <= _MAX_PALETTE


def _colour_keys(values: Array) -> Keys:
    """Return a number for each colour that sorts by brightness."""
    red, green, blue = values.T.astype(np.int64)
    keys: Keys = red + 2 * green + blue << 32 | red << 16 | blue
    return keys


def write_palette(writer: Writer, values: Array, bit_depth: int) -> Ints:
    """Write a list of the colours, and return the one channel of indices into it."""
    _, firsts, indices = np.unique(_colour_keys(values), return_index=True, return_inverse=True)
    writer.uniform(len(firsts) - 1, _MAX_PALETTE)
    writer.uniform(values[firsts], 1 << bit_depth)
    return indices[None]


def read_palette(reader: Reader, channels: int, bit_depth: int) -> Alphabet:
    """Read what `write_palette` wrote."""
    entries = reader.uniform(1 << bit_depth, (reader.number(_MAX_PALETTE) + 1) * channels)
    return Alphabet((0,) * channels, entries.reshape(-1, channels).T)


def _gaps_pay(counts: Ints) -> bool:
    """Return whether listing the levels that occur saves more bits than it costs."""
    used = np.flatnonzero(counts)
    unused = len(counts) - len(used)
    if not unused:
        return False
    # A smooth distribution wastes about as much on each side of a level as the nearer gap is wide.
    gaps = np.diff(used)
    saved = counts[used] @ np.log2(np.minimum(np.append(gaps[0], gaps), np.append(gaps, gaps[-1])))
    cost = sum(count * math.log2(len(counts) / count) for count in (len(used), unused))
    return bool(saved > cost)


def write_levels(writer: Writer, values: Array, bit_depth: int) -> Ints:
    """Write which channels are coded and the levels that they share, and return their indices."""
    coded: list[Ints] = []
    for channel in _CODING_ORDER[values.shape[1]]:
        column = values[:, channel].astype(np.int32)
        source = next((number for number, other in enumerate(coded) if np.array_equal(column, other)), len(coded))
        constant = column.min() == column.max()
        writer.uniform(0 if constant else source + 1, len(coded) + 2)
        if constant:
            writer.uniform(column[0], 1 << bit_depth)
        elif source == len(coded):
            coded.append(column)
    if not coded:
        return np.zeros((1, len(values)), np.int32)
    counts = np.bincount(np.concatenate(coded))
    occurring = np.flatnonzero(counts)
    lowest = int(occurring[0])
    step = int(np.gcd.reduce(occurring - lowest))
    counts = counts[lowest::step]
    writer.uniform(lowest, 1 << bit_depth)
    writer.uniform(step - 1, 1 << bit_depth)
    writer.uniform(len(counts) - 1, _most_levels(lowest, step, bit_depth))
    listed: Bools = counts > 0 if _gaps_pay(counts) else np.ones(len(counts), bool)
    writer.uniform(len(counts) - listed.sum(), len(counts))
    if not listed.all():
        writer.flags(listed, int(listed.sum()))
    indices: Ints = (listed.cumsum(dtype=np.int32) - 1).take((np.stack(coded) - lowest) // step)
    return indices


def _most_levels(lowest: int, step: int, bit_depth: int) -> int:
    return ((1 << bit_depth) - 1 - lowest) // step + 1


def _read_level_list(reader: Reader, bit_depth: int) -> Ints:
    lowest = reader.number(1 << bit_depth)
    step = reader.number(1 << bit_depth) + 1
    count = reader.number(_most_levels(lowest, step, bit_depth)) + 1
    used = count - reader.number(count)
    listed = np.flatnonzero(reader.flags(count, used)) if used < count else np.arange(count)
    if len(listed) != used:
        raise violation("level_flag", "3.2", f"{len(listed)} levels are listed, but {used} were announced")
    return lowest + step * listed


def read_levels(reader: Reader, channels: int, bit_depth: int) -> Alphabet:
    """Read what `write_levels` wrote."""
    sources = [0] * channels
    constants = {}
    coded = 0
    for channel in _CODING_ORDER[channels]:
        if source := reader.number(coded + 2):
            sources[channel] = source - 1
            coded = max(coded, source)
        else:
            constants[channel] = reader.number(1 << bit_depth)
    tables = np.tile(_read_level_list(reader, bit_depth) if coded else 0, (channels, 1))
    for channel, value in constants.items():
        tables[channel] = value
    return Alphabet(tuple(sources), tables)
