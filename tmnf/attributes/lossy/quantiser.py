"""Choosing symbols by rate and distortion, and writing them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Bools, Floats, Ints
from tmnf.attributes.lossy.butterflies import RESIDUAL_BITS
from tmnf.attributes.lossy.coding import SymbolWriter
from tmnf.attributes.lossy.reconstruction import Coded, Forecast
from tmnf.attributes.lossy.symbols import (
    EXTRA_BITS,
    MAX_MAGNITUDE,
    TOKEN_ACTIVITY,
    TOKENS,
    SymbolModel,
    Tables,
    Turn,
    flag_scales,
    tokens_of,
    walk_blocks,
)
from tmnf.attributes.lossy.tree import Level
from tmnf.bitstream.tables import TOTAL

PRICE = 0.11
"""What a bit is worth, in square steps."""
_SUFFIX_BITS = EXTRA_BITS + (np.arange(TOKENS) > 0)


@dataclass(frozen=True, eq=False)
class Advice:
    """How the choices on one level bear on the blocks that are coded later."""

    offsets: Floats
    """For each channel and child: how far from the source's mean it would best lie."""
    tolls: Floats
    """For luma and chroma, and each parent: what a unit of activity costs later blocks, in square steps."""


@dataclass(frozen=True, eq=False)
class Choice:
    """What was written for one pass."""

    coded: Coded
    flag_scales: Ints
    turns: list[tuple[Turn, Ints]]
    """Each turn with its symbols. Its blocks are numbered within the pass."""


def bits_of(frequencies: Floats) -> Floats:
    """The cost of each entry of `Tables`."""
    bits: Floats = np.log2(TOTAL / (frequencies + 1))
    return bits


class Quantiser:
    """Codes the passes of one cloud, given the values of its voxels and any advice by height."""

    def __init__(self, values: Floats, model: SymbolModel, advice: Mapping[int, Advice]) -> None:
        self._sums = np.pad(values, ((0, 0), (1, 0))).cumsum(axis=1)
        self._model, self._advice = model, advice
        self.writer = SymbolWriter(Tables(model.counts))
        self._targets: tuple[Level, Floats] | None = None

    def means(self, level: Level) -> Floats:
        """The source's mean in each child of a level."""
        means: Floats = np.diff(self._sums.take(level.starts, axis=1), axis=1) / np.diff(level.starts)
        return means

    def targets(self, level: Level) -> Floats:
        """What the children of a level should be."""
        if self._targets is None or self._targets[0] is not level:
            means = self.means(level)
            if advice := self._advice.get(level.height):
                means += advice.offsets
            self._targets = level, means.astype(np.float32)
        return self._targets[1]

    def __call__(self, forecast: Forecast) -> Coded:
        choice, writer = self.choose(forecast), self.writer
        flags = np.zeros(len(choice.flag_scales), np.int32)
        flags[choice.coded.blocks] = 1
        writer.flags(flags, choice.flag_scales)
        for turn, symbols in choice.turns:
            writer.symbols(symbols, turn.tables)
        writer.tables.update()
        return choice.coded

    def choose(self, forecast: Forecast) -> Choice:
        level, tables = forecast.canvas.level, self.writer.tables
        targets = self.targets(level)
        errors = np.dstack(
            [
                batch.butterflies.analyse(targets.take(batch.children, axis=1, mode="clip") - children)
                for batch, children in zip(forecast.batches, forecast.children, strict=True)
            ]
        )
        blocks = np.flatnonzero(np.abs(errors).max(axis=(0, 1)) > 0.5)
        tolls: Floats = np.zeros((2, len(blocks)))
        if advice := self._advice.get(level.height):
            tolls = advice.tolls[:, np.hstack([batch.parents for batch in forecast.batches])[blocks]]
        trial = _Trial(errors.take(blocks, axis=2), tolls, tables)
        residuals, symbols = walk_blocks(
            self._model,
            forecast.outputs[blocks],
            forecast.contrast[blocks],
            forecast.slots[:, blocks],
            forecast.canvas.channels,
            trial.choose,
        )
        scales = flag_scales(forecast.outputs, forecast.contrast)
        without, with_symbols = bits_of(tables.flags)[scales[blocks]].T
        kept = (trial.savings > PRICE * (with_symbols - without)) & symbols.any(axis=(0, 1))
        coded = Coded(blocks[kept], residuals.compress(kept, axis=2), symbols.compress(kept, axis=2))
        return Choice(coded, scales, trial.turns_of(kept, blocks))


class _Trial:
    """The symbols that blocks would have, and what they would save over having none."""

    def __init__(self, errors: Floats, tolls: Floats, tables: Tables) -> None:
        self._errors, self._tolls = errors, tolls
        self._costs = (PRICE * (bits_of(tables.tokens) + _SUFFIX_BITS)).ravel()
        self._turns: list[tuple[Turn, Ints]] = []
        self.savings = np.zeros(errors.shape[2])

    def choose(self, turn: Turn) -> Ints:
        """The cheaper of the two symbols around each error."""
        error = self._errors[turn.channel, turn.slot][turn.blocks]
        rest = error - turn.expected / (1 << RESIDUAL_BITS)
        size, rows = np.abs(rest), TOKENS * turn.tables
        cost, symbols = size**2 + self._costs[rows], np.zeros(len(size), np.int64)
        large = (size > 0.5).nonzero()[0]
        if len(large):
            candidates = np.minimum(size[large], MAX_MAGNITUDE).astype(np.int64) + np.array([[0], [1]])
            tokens = tokens_of(candidates)
            toll = self._tolls[min(turn.channel, 1), turn.blocks[large]] * TOKEN_ACTIVITY[tokens]
            lower, upper = (size[large] - candidates) ** 2 + self._costs[rows[large] + tokens] + toll
            cost[large] = np.minimum(lower, upper)
            symbols[large] = (candidates[0] + (upper < lower)) * np.sign(rest[large])
        self.savings[turn.blocks] += error**2 - cost
        self._turns.append((turn, symbols))
        return symbols

    def turns_of(self, kept: Bools, numbers: Ints) -> list[tuple[Turn, Ints]]:
        """The turns of the blocks that keep their symbols, under their numbers in the pass."""
        turns = []
        for turn, symbols in self._turns:
            if len(places := kept[turn.blocks].nonzero()[0]):
                blocks = numbers[turn.blocks[places]]
                part = Turn(turn.channel, turn.slot, blocks, turn.tables[places], turn.expected[places])
                turns.append((part, symbols[places]))
        return turns
