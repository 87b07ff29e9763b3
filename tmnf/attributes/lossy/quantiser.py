"""Choosing symbols by rate and distortion, and writing them."""

import numpy as np

from tmnf.arrays import Bools, Floats, Ints
from tmnf.attributes.lossy.butterflies import RESIDUAL_BITS
from tmnf.attributes.lossy.coding import SymbolWriter
from tmnf.attributes.lossy.reconstruction import Coded, Forecast
from tmnf.attributes.lossy.symbols import (
    EXTRA_BITS,
    MAX_MAGNITUDE,
    TOKENS,
    SymbolModel,
    Tables,
    Turn,
    flag_scales,
    tokens_of,
    walk_blocks,
)
from tmnf.attributes.lossy.tree import Level

PRICE = 0.11
"""What a bit is worth, in square steps."""
_SUFFIX_BITS = EXTRA_BITS + (np.arange(TOKENS) > 0)


def node_means(sums: Floats, level: Level) -> Floats:
    """The mean of each child of a level, from the running sums over the voxels."""
    means: Floats = np.diff(sums[:, level.starts], axis=1) / np.diff(level.starts)
    return means


def running_sums(values: Floats) -> Floats:
    return np.pad(values, ((0, 0), (1, 0))).cumsum(axis=1)


class Quantiser:
    """Codes the passes of one cloud, given the values of its voxels."""

    def __init__(self, values: Floats, model: SymbolModel, price: float = PRICE) -> None:
        self._sums, self._model, self._price = running_sums(values), model, price
        self.writer = SymbolWriter(Tables(model.counts))
        self._means: tuple[int, Floats] | None = None

    def means(self, level: Level) -> Floats:
        """What the children of a level should be."""
        if self._means is None or self._means[0] != level.height:
            self._means = level.height, node_means(self._sums, level).astype(np.float32)
        return self._means[1]

    def __call__(self, forecast: Forecast) -> Coded:
        children = np.hstack([batch.children for batch in forecast.batches])
        wanted = self.means(forecast.canvas.level).take(children, axis=1, mode="clip")
        errors = forecast.butterflies.analyse(wanted - forecast.children)
        blocks = np.flatnonzero(np.abs(errors).max(axis=(0, 1)) > 0.5)
        trial = _Trial(errors.take(blocks, axis=2), self.writer.tables, self._price)
        residuals, symbols = walk_blocks(
            self._model,
            forecast.outputs[blocks],
            forecast.contrast[blocks],
            forecast.slots[:, blocks],
            forecast.canvas.channels,
            trial.choose,
        )
        scales = flag_scales(forecast.outputs, forecast.contrast)
        without, with_symbols = np.log2(self.writer.tables.flags[scales[blocks]].T + 1)
        kept = (trial.savings > self._price * (without - with_symbols)) & symbols.any(axis=(0, 1))
        flags = np.zeros(len(scales), np.int32)
        flags[blocks[kept]] = 1
        self.writer.flags(flags, scales)
        trial.write(self.writer, kept)
        self.writer.tables.update()
        return Coded(blocks[kept], residuals[:, :, kept], symbols[:, :, kept])


class _Trial:
    """The symbols that blocks would have, and what they would save over having none."""

    def __init__(self, errors: Floats, tables: Tables, price: float) -> None:
        self._errors = errors
        self._costs = (price * (24 - np.log2(tables.tokens + 1) + _SUFFIX_BITS)).ravel()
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
            lower, upper = (size[large] - candidates) ** 2 + self._costs[rows[large] + tokens_of(candidates)]
            cost[large] = np.minimum(lower, upper)
            symbols[large] = (candidates[0] + (upper < lower)) * np.sign(rest[large])
        self.savings[turn.blocks] += error**2 - cost
        self._turns.append((turn, symbols))
        return symbols

    def write(self, writer: SymbolWriter, kept: Bools) -> None:
        for turn, symbols in self._turns:
            if (chosen := kept[turn.blocks]).any():
                writer.symbols(symbols[chosen], turn.tables[chosen])
