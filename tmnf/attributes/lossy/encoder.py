"""From the samples of the voxels to a payload."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Floats, Ints, Keys
from tmnf.attributes.lossy import space, syntax, tree
from tmnf.attributes.lossy.decoder import check_shape
from tmnf.attributes.lossy.lookahead import Lookahead
from tmnf.attributes.lossy.prediction import Canvas
from tmnf.attributes.lossy.prior import ColourPrior
from tmnf.attributes.lossy.quantiser import PRICE, Advice, Quantiser
from tmnf.attributes.lossy.reconstruction import (
    GAIN_BITS,
    NO_FILTER,
    NO_SMOOTHING,
    filter_terms,
    filtered,
    reconstruct,
    root_step,
    root_values,
)
from tmnf.bitstream.elements import write
from tmnf.errors import TmnfError
from tmnf.parallel import Workers

MIN_QP, MAX_QP = -44, 63
"""The finest step is one 16-bit sample."""
CHROMA_GAIN = 13
"""In 16ths. Chroma has a coarser step than luma, which is best for YUV-PSNR with the weights 6, 1 and 1."""
ADVICE_SHARES = {"fast": (), "medium": (0.3,), "slow": (0.3, 0.25, 0.2, 0.2, 0.15, 0.15)}
"""For each effort, the encodings before the last one: how much the advice of each counts."""
_WORTH_FILTERING = 0.001
"""The share of the squared error that the post-filter must remove, for the decoder to spend time on it."""

Gains = tuple[tuple[int, ...], tuple[int, ...]]


def step_index_of(qp: float) -> int:
    """The step doubles with every 6 of qp, and is about one 8-bit sample at 4."""
    octave, fraction = divmod((qp - 4) / 6 + space.VALUE_BITS - 8 - math.log2(syntax.step_of(0)), 1)
    return round(64 * (octave + 2**fraction - 1))


def root_mean_of(values: Floats, step: int) -> tuple[int, ...]:
    return tuple(round(mean / root_step(step, values.shape[1])) for mean in values.mean(axis=1))


def encode(
    voxels: Keys, values: Ints, bit_depth: int, qp: float, prior: ColourPrior, effort: str, workers: Workers
) -> tuple[bytes, Ints]:
    """The payload, and what it decodes to. `values` has a row of red, green and blue, or one sample, for each voxel."""
    _check(voxels, values, bit_depth, qp, effort)
    channels, step_index = values.shape[1], step_index_of(qp)
    source, step = space.to_values(values, bit_depth, CHROMA_GAIN), syntax.step_of(step_index)
    root_mean = root_mean_of(source, step)
    root = root_values(root_mean, step, len(voxels), channels)
    if len(voxels) == 1:
        best = _Attempt(b"", NO_FILTER, root, 0)
    else:
        attempts = _attempts(tree.levels(voxels, step, workers), source, root, step, channels, prior, effort, workers)
        best = min(attempts, key=lambda attempt: attempt.cost)
    unit = syntax.LossyAttribute(step_index, CHROMA_GAIN, *best.gains, root_mean, best.block_data)
    return write(unit), space.to_samples(best.values, channels, bit_depth, CHROMA_GAIN)


def _check(voxels: Keys, values: Ints, bit_depth: int, qp: float, effort: str) -> None:
    if values.ndim != 2 or len(values) != len(voxels) or values.dtype.kind not in "iu":
        raise TmnfError(f"a lossy attribute needs a row of integers for each voxel, not {values.dtype} {values.shape}")
    check_shape(voxels, values.shape[1], bit_depth)
    if values.min() < 0 or int(values.max()) >> bit_depth:
        raise TmnfError(f"values from {values.min()} to {values.max()} do not fit in {bit_depth} unsigned bits")
    if not MIN_QP <= qp <= MAX_QP:
        raise TmnfError(f"the attribute's qp is {qp}, which is outside the range {MIN_QP} to {MAX_QP}")
    if effort not in ADVICE_SHARES:
        raise TmnfError(f"the effort is {effort!r}, and not one of {', '.join(ADVICE_SHARES)}")


@dataclass(frozen=True, eq=False)
class _Attempt:
    block_data: bytes
    gains: Gains
    values: Ints
    cost: float
    """Squared error plus priced bits, in square steps."""


def _attempts(
    levels: Iterable[tree.Level],
    source: Floats,
    root: Ints,
    step: int,
    channels: int,
    prior: ColourPrior,
    effort: str,
    workers: Workers,
) -> Iterator[_Attempt]:
    """Encodings of one cloud, each with the advice of those before it."""

    def finished(quantiser: Quantiser, canvas: Canvas) -> _Attempt:
        terms = filter_terms(canvas, prior, workers)
        gains = _filter_gains(source - canvas.children, terms)
        values, data = filtered(canvas.children, terms, *gains), quantiser.writer.finish()
        return _Attempt(data, gains, values, np.square(source - values).sum() / step**2 + PRICE * 8 * len(data))

    advice: dict[int, Advice] = {}
    if ADVICE_SHARES[effort]:
        levels = list(levels)
    for share in ADVICE_SHARES[effort]:
        lookahead = Lookahead(source, prior.symbols, advice)
        canvases = list(reconstruct(levels, root, channels, prior, lookahead, workers))
        yield (attempt := finished(lookahead, canvases[-1]))
        advice = lookahead.advise(canvases, source - attempt.values, share, step, prior, workers)
    quantiser = Quantiser(source, prior.symbols, advice)
    [canvas] = deque(reconstruct(levels, root, channels, prior, quantiser, workers), 1)
    yield finished(quantiser, canvas)


def _filter_gains(errors: Floats, terms: Ints) -> Gains:
    """For each channel, the pair of gains that leaves the least squared error."""
    pairs = np.indices((16, 16)).reshape(2, -1).T
    factors = (pairs - (0, NO_SMOOTHING)) * (2, 1) / (1 << GAIN_BITS)
    best, removed = [], 0.0
    for channel, error in enumerate(errors):
        basis = terms[:, channel].astype(np.float64)
        losses = ((factors @ (basis @ basis.T) - 2 * (basis @ error)) * factors).sum(axis=1)
        best.append(pairs[losses.argmin()].tolist())
        removed -= losses.min()
    if removed <= _WORTH_FILTERING * np.square(errors).sum():
        return NO_FILTER
    filter_gain, smoothing_gain = zip(*best, strict=True)
    return filter_gain, smoothing_gain
