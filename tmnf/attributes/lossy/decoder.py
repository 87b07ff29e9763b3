"""From a payload to the samples of the voxels (specification, clause A.1)."""

from collections import deque

import numpy as np

from tmnf.arrays import Ints, Keys
from tmnf.attributes.lossy import space, syntax, tree
from tmnf.attributes.lossy.coding import SymbolReader
from tmnf.attributes.lossy.prior import ColourPrior
from tmnf.attributes.lossy.reconstruction import (
    NO_FILTER,
    Coded,
    Forecast,
    filter_terms,
    filtered,
    reconstruct,
    root_values,
)
from tmnf.attributes.lossy.symbols import Tables, flag_scales, walk_blocks
from tmnf.bitstream.elements import Reader
from tmnf.errors import TmnfError, located
from tmnf.parallel import Workers

MAX_VOXELS = 1 << 26


def check_shape(voxels: Keys, channels: int, bit_depth: int) -> None:
    """Refuse what the format cannot hold."""
    if not 1 <= len(voxels) <= MAX_VOXELS:
        raise TmnfError(f"a lossy attribute needs 1 to {MAX_VOXELS:,} voxels, not {len(voxels):,}")
    if voxels[0] < 0 or (voxels[1:] <= voxels[:-1]).any():
        raise TmnfError("a lossy attribute needs distinct voxels in Morton order")
    if channels not in (1, 3):
        raise TmnfError(f"a lossy attribute has 1 or 3 channels, not {channels}")
    if not 1 <= bit_depth <= 16:
        raise TmnfError(f"a lossy attribute has 1 to 16 bits, not {bit_depth}")


def decode(voxels: Keys, payload: bytes, channels: int, bit_depth: int, prior: ColourPrior, workers: Workers) -> Ints:
    """A row of `channels` samples for each voxel: uint8 up to 8 bits, and uint16 above."""
    check_shape(voxels, channels, bit_depth)
    reader = Reader(payload)
    unit = reader.structure(syntax.LossyAttribute)
    symbols = SymbolReader(unit.block_data, Tables(prior.symbols.counts))

    def read(forecast: Forecast) -> Coded:
        blocks = np.flatnonzero(symbols.flags(flag_scales(forecast.outputs, forecast.contrast)))
        residuals, chosen = walk_blocks(
            prior.symbols,
            forecast.outputs[blocks],
            forecast.contrast[blocks],
            forecast.slots[:, blocks],
            channels,
            lambda turn: symbols.symbols(turn.tables),
        )
        symbols.tables.update()
        return Coded(blocks, residuals, chosen)

    step = syntax.step_of(unit.step_index)
    values = root_values(unit.root_mean, step, len(voxels), channels)
    if len(voxels) > 1:
        with located(reader.offsets):
            [canvas] = deque(reconstruct(tree.levels(voxels, step, workers), values, channels, prior, read, workers), 1)
        values, gains = canvas.children, (unit.filter_gain, unit.smoothing_gain)
        if gains != NO_FILTER:
            values = filtered(values, filter_terms(canvas, prior, workers), *gains)
    return space.to_samples(values, channels, bit_depth, unit.chroma_gain)
