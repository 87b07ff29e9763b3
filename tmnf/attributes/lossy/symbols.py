"""The model of a block's symbols, each given the earlier ones (specification, clause A.7).

A symbol is a token, which gives the class of its magnitude, and plain bits for its sign and the rest. The network
chooses a token's table, and the tables count what they have coded, which makes up for content unlike the training set.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Bools, Floats, Ints
from tmnf.attributes.lossy.butterflies import RESIDUAL_BITS, SLOTS
from tmnf.bitstream.tables import TOTAL

POSITIONS = 3 * SLOTS
MEMORY = 24
"""The width of the state that sums up a block's earlier symbols."""
MAX_MEMORY = 1023

# The network's outputs after its corrections.
FLAG = 0
SCALES = slice(1, 1 + POSITIONS)
ECHOES = slice(SCALES.stop, SCALES.stop + SLOTS * (SLOTS - 1) // 2)
"""The share of each symbol that is added to each later slot of its channel."""
CROSSINGS = slice(ECHOES.stop, ECHOES.stop + 3)
"""The shares of a slot's residual that are added to later channels: Y to Cb, Y to Cr and Cb to Cr."""
STATE = slice(CROSSINGS.stop, CROSSINGS.stop + MEMORY)
MODEL_OUTPUTS = STATE.stop

EXTRA_BITS = np.array([0, 0, 0, 0, 1, 1, 2, 2, 3, 3, 5, 6, 7, 10, 14, 22])
TOKEN_STARTS = np.concatenate([[0], np.cumsum(1 << EXTRA_BITS)[:-1]])
TOKENS = len(EXTRA_BITS)
TOKEN_ACTIVITY = np.arange(TOKENS, dtype=np.int32) + (np.arange(TOKENS) > 0)
MAX_MAGNITUDE = 1 << 22

SCALE_COUNT = 96
"""Tables lie about a quarter of an octave apart."""
SCALE_BITS = 4
AFTER_NONZERO, AFTER_ZEROS, LAST_AFTER_ZEROS, FLAGS = KINDS = range(4)
TABLES = len(KINDS) * SCALE_COUNT
OBSERVATION = 1 << 10
"""What one coded token adds to its count."""
_MAX_RESIDUAL = 1 << 29


def tokens_of(magnitudes: Ints) -> Ints:
    tokens: Ints = np.searchsorted(TOKEN_STARTS, magnitudes, side="right") - 1
    return tokens


def activity_of(symbols: Ints) -> Ints:
    """How large each symbol counts in the context of later ones."""
    return TOKEN_ACTIVITY.take(tokens_of(np.abs(symbols)))


@dataclass(frozen=True, eq=False)
class SymbolModel:
    """The trained part of the model that lies outside the network."""

    memory_in: Ints
    memory_out: Ints
    counts: Ints


class Tables:
    """The frequencies of the tokens, which follow the counts from pass to pass."""

    def __init__(self, counts: Ints) -> None:
        self._counts = counts.astype(np.int64)
        self.update()

    def count(self, tables: Ints, tokens: Ints) -> None:
        np.add.at(self._counts.reshape(-1), tables * TOKENS + tokens, OBSERVATION)

    def update(self) -> None:
        self.tokens = _frequencies(self._counts[: FLAGS * SCALE_COUNT])
        self.flags = _frequencies(self._counts[FLAGS * SCALE_COUNT :, :2])


def _frequencies(counts: Ints) -> Floats:
    """Less one, which is the form in which the range coder takes them without rounding."""
    free = TOTAL - counts.shape[1]
    frequencies = counts * free // counts.sum(axis=1, keepdims=True)
    frequencies[:, 0] += free - frequencies.sum(axis=1)
    return np.asarray(frequencies, np.float64)


def flag_scales(outputs: Ints, contrast: Ints) -> Ints:
    """For each block, the table of the flag that says whether it has symbols."""
    scales: Ints = (outputs[:, FLAG] + 8 * contrast >> SCALE_BITS).clip(0, SCALE_COUNT - 1)
    return scales


@dataclass(frozen=True, eq=False)
class Turn:
    """One slot of one channel, in the blocks that have it."""

    channel: int
    slot: int
    blocks: Ints
    tables: Ints
    expected: Ints
    """The residual that a symbol of 0 gives."""


def walk_blocks(
    model: SymbolModel, outputs: Ints, contrast: Ints, slots: Bools, channels: int, choose: Callable[[Turn], Ints]
) -> tuple[Ints, Ints]:
    """The residuals and symbols of blocks that have symbols, which `choose` gives turn by turn."""
    count = len(outputs)
    residuals, chosen = np.zeros((2, 3, SLOTS, count), np.int64)
    state, columns = outputs[:, STATE].copy(), np.ascontiguousarray(outputs[:, : STATE.start].T)
    scales = columns[SCALES] + 8 * contrast << 8
    members = [np.flatnonzero(present) for present in slots]
    last_slots = SLOTS - 1 - slots[::-1].argmax(axis=0)
    kinds = np.full(count, AFTER_ZEROS)
    for channel in range(channels):
        if channel:
            shares = columns[CROSSINGS][channel - 1 : 2 * channel - 1, None]
            residuals[channel] = (shares * residuals[:channel]).sum(axis=0) + 128 >> 8
        echoes = columns[ECHOES]
        for slot, blocks in enumerate(members):
            later, echoes = echoes[: SLOTS - 1 - slot], echoes[SLOTS - 1 - slot :]
            if not len(blocks):
                continue
            if channel == channels - 1:
                kinds[(last_slots == slot) & (kinds == AFTER_ZEROS)] = LAST_AFTER_ZEROS
            position = SLOTS * channel + slot
            memory = state.take(blocks, axis=0).clip(np.int32(0), np.int32(MAX_MEMORY)) @ model.memory_out[position]
            scale = np.minimum(np.maximum(scales[position][blocks] + memory >> 8 + SCALE_BITS, 0), SCALE_COUNT - 1)
            row = residuals[channel, slot]
            symbols = choose(Turn(channel, slot, blocks, SCALE_COUNT * kinds[blocks] + scale, row[blocks]))
            nonzero = symbols.nonzero()[0]
            if len(nonzero):
                blocks, symbols = blocks[nonzero], symbols[nonzero]
                chosen[channel, slot, blocks] = symbols
                kinds[blocks] = AFTER_NONZERO
                state[blocks] += activity_of(symbols)[:, None] * model.memory_in[position]
                row[blocks] += symbols << RESIDUAL_BITS
                residuals[channel, slot + 1 :][:, blocks] += later.take(blocks, axis=1) * symbols + 2 >> 2
        residuals[channel].clip(-_MAX_RESIDUAL, _MAX_RESIDUAL, out=residuals[channel])
    return residuals, chosen
