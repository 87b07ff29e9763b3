"""From the samples of the voxels to a payload."""

import math
from collections import deque

import numpy as np

from tmnf.arrays import Floats, Ints, Keys
from tmnf.attributes.lossy import space, syntax, tree
from tmnf.attributes.lossy.decoder import check_shape
from tmnf.attributes.lossy.prior import ColourPrior
from tmnf.attributes.lossy.quantiser import Quantiser
from tmnf.attributes.lossy.reconstruction import (
    GAIN_BITS,
    NO_SMOOTHING,
    filter_terms,
    filtered,
    reconstruct,
    root_step,
    root_values,
)
from tmnf.bitstream.elements import write
from tmnf.parallel import Workers

CHROMA_GAIN = 16


def step_index_of(qp: float) -> int:
    """The step doubles with every 6 of qp, and is about one 8-bit sample at 4."""
    octave, fraction = divmod((qp - 4) / 6 + space.VALUE_BITS - 8 - math.log2(syntax.step_of(0)), 1)
    return min(max(round(128 * (octave + 2**fraction - 1)), 0), syntax.MAX_STEP_INDEX)


def root_mean_of(values: Floats, step: int) -> tuple[int, ...]:
    return tuple(round(mean / root_step(step, values.shape[1])) for mean in values.mean(axis=1))


def encode(
    voxels: Keys, values: Ints, bit_depth: int, qp: float, prior: ColourPrior, effort: str, workers: Workers
) -> tuple[bytes, Ints]:
    channels = values.shape[1]
    check_shape(voxels, channels, bit_depth)
    source, step_index = space.to_values(values, bit_depth, CHROMA_GAIN), step_index_of(qp)
    step = syntax.step_of(step_index)
    root_mean = root_mean_of(source, step)
    root = root_values(root_mean, step, len(voxels), channels)
    quantiser = Quantiser(source, prior.symbols)
    [canvas] = deque(reconstruct(tree.levels(voxels, step, workers), root, channels, prior, quantiser, workers), 1)
    terms = filter_terms(canvas, prior, workers)
    filter_gain, smoothing_gain = _filter_gains(source - canvas.children, terms)
    unit = syntax.LossyAttribute(
        step_index, CHROMA_GAIN, filter_gain, smoothing_gain, root_mean, quantiser.writer.finish()
    )
    decoded = filtered(canvas.children, terms, filter_gain, smoothing_gain)
    return write(unit), space.to_samples(decoded, channels, bit_depth, CHROMA_GAIN)


def _filter_gains(errors: Floats, terms: Ints) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """For each channel, the pair of gains that leaves the least squared error."""
    pairs = np.indices((16, 16)).reshape(2, -1).T
    factors = (pairs - (0, NO_SMOOTHING)) * (2, 1) / (1 << GAIN_BITS)
    best = []
    for channel, error in enumerate(errors):
        basis = terms[:, channel].astype(np.float64)
        losses = ((factors @ (basis @ basis.T) - 2 * (basis @ error)) * factors).sum(axis=1)
        best.append(pairs[losses.argmin()].tolist())
    filter_gain, smoothing_gain = zip(*best, strict=True)
    return filter_gain, smoothing_gain
