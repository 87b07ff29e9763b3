"""What the networks see of a block, and how their outputs become its children's values (specification, clause A.6).

Values enter as differences from the block's mean, divided by their total magnitude, so that one network serves every
step, level and bit depth. Arrays have a block in each column, which keeps numpy's inner loops long.
"""

import numpy as np

from tmnf.arrays import Array, Floats, Ints
from tmnf.attributes.lossy.butterflies import SLOTS
from tmnf.attributes.lossy.space import VALUE_LIMIT
from tmnf.attributes.lossy.tree import MAX_FILL, Batch, Level
from tmnf.attributes.lossy.windows import CELLS, CENTRE, NODES, OWN_CELLS, PLACES, SMOOTHING
from tmnf.networks.integer import Perceptron
from tmnf.networks.network import Layer

MAX_DIFFERENCE = 511
MAX_ACTIVITY = 63
MAX_SUMMARY = 127
DIFFERENCES = 3 * PLACES
DIFFERENCE_TOTAL = 1 << 12
"""What the magnitudes of a window's differences add up to, at most."""

# The networks' inputs after the differences.
FILLS = slice(DIFFERENCES, DIFFERENCES + CELLS)
STATES = slice(FILLS.stop, FILLS.stop + 4 * NODES)
SUMMARIES = slice(STATES.stop, STATES.stop + SLOTS + 14)
CHANNEL_CONTRASTS = slice(SUMMARIES.start + SLOTS, SUMMARIES.start + SLOTS + 3)
CONTRAST = CHANNEL_CONTRASTS.stop
INPUT_BOUNDS = np.repeat(
    [MAX_DIFFERENCE, MAX_FILL, MAX_ACTIVITY, MAX_SUMMARY],
    np.diff([0, DIFFERENCES, FILLS.stop, STATES.stop, SUMMARIES.stop]),
)

TARGETS = 9
"""The networks correct each of the eight children, and the block's mean."""
KERNELS = 8
"""Each target has this many fixed kernels on the window, which the network mixes alike for all channels."""
GATES = TARGETS * KERNELS
CORRECTION_OUTPUTS = GATES + 3 * TARGETS
GATE_SHIFT = 5
OFFSET_BITS = 16
"""Corrections are in units of 2^-16 of the window's magnitude."""

_SUM_OF_KERNELS = np.repeat(np.eye(TARGETS, dtype=np.float32), KERNELS, axis=1)
MAX_OUTPUT = 2047
MAX_RESPONSE = 1023
"""Eight products of a gate and a kernel's response stay below 2^24, so float32 adds them exactly."""


def eighth_octaves(values: Ints) -> Ints:
    """About 8 log2(value): the exponent and the first three fraction bits."""
    fractions, exponents = np.frexp(values.astype(np.float64))
    octaves: Ints = 8 * exponents + (16 * fractions).astype(np.int32) - 16
    return octaves


class Canvas:
    """What is known of one level so far: the values of its children and parents, and the activity of its blocks."""

    def __init__(self, level: Level, channels: int, means: Ints, inherited: Ints) -> None:
        self.level, self.channels = level, channels
        self.count = len(level.starts) - 1
        self.values = np.concatenate([np.repeat(means, level.child_counts, axis=1), means], axis=1)
        self.fill = np.pad(level.fill.astype(np.uint8), (0, means.shape[1]))
        # For each parent: whether it is decoded, then its own and its inherited activity in luma and in chroma.
        self.states = np.zeros((5, means.shape[1]), np.uint8)
        self.states[0], self.states[3:] = level.child_counts == 1, inherited

    @property
    def children(self) -> Ints:
        return self.values[:, : self.count]

    def paint(self, batch: Batch, children: Ints) -> None:
        """Set the values of the blocks' children."""
        places = np.flatnonzero(batch.weights)
        nodes = batch.children.take(places).astype(np.intp)
        for channel in range(self.channels):
            self.values[channel, nodes] = children[channel].take(places).clip(-VALUE_LIMIT, VALUE_LIMIT)

    def mark(self, batch: Batch, activity: Ints) -> None:
        """Note that the blocks are decoded, and how large their symbols were."""
        self.states[0, batch.parents] = 1
        self.states[1:3, batch.parents] = np.minimum(activity, MAX_ACTIVITY)

    def bequest(self) -> Ints:
        """The activity that each child inherits. It fades with each block, so it outlasts a sparse cloud's chains."""
        activity = np.minimum(self.states[1:3] + (self.states[3:] >> (self.level.child_counts > 1)), MAX_ACTIVITY)
        return np.repeat(activity, self.level.child_counts, axis=1)


class View:
    """The windows of a batch, as they are on the canvas now."""

    def __init__(self, canvas: Canvas, batch: Batch) -> None:
        self._canvas, self.batch = canvas, batch
        self._window = batch.window.astype(np.intp)
        values = canvas.values.take(self._window, axis=1, mode="wrap")  # nothing wraps; this mode is the fastest
        self.mean = values[:, CENTRE, None].copy()
        self.own = values[:, OWN_CELLS]
        values -= self.mean
        self.magnitudes = np.abs(values).sum(axis=1, dtype=np.int32)
        self.magnitude = self.magnitudes.sum(axis=0) + 8 * batch.step
        values *= ((1 << 30) // self.magnitude).astype(np.int32)
        values >>= 18
        self._inputs = np.empty((len(INPUT_BOUNDS), len(batch.parents)), np.float32)
        self.differences = self._inputs[:DIFFERENCES].reshape(values.shape)
        self.differences[:] = values.clip(np.int32(-MAX_DIFFERENCE), np.int32(MAX_DIFFERENCE), out=values)
        self.fill = self._inputs[FILLS]
        self.fill[:] = canvas.fill.take(self._window[:CELLS], mode="wrap")

    @property
    def contrast(self) -> Ints:
        """The window's magnitude over the block's step, in eighths of an octave."""
        return eighth_octaves(self.magnitude) - eighth_octaves(self.batch.step)

    @property
    def error_magnitude(self) -> Ints:
        """The scale of corrections to what is already decoded, whose errors the step bounds."""
        magnitude: Ints = np.minimum(self.magnitude, 32 * self.batch.step)
        return magnitude

    def inputs(self) -> Floats:
        canvas, batch = self._canvas, self.batch
        states = canvas.states[:4].take(self._window[CELLS:] - canvas.count, axis=1, mode="wrap")
        self._inputs[STATES] = states.reshape(4 * NODES, -1)
        summaries = self._inputs[SUMMARIES]
        summaries[:SLOTS] = 16 * batch.butterflies.steps // batch.step
        self._inputs[CHANNEL_CONTRASTS] = eighth_octaves(self.magnitudes + batch.step) - eighth_octaves(batch.step)
        self._inputs[CONTRAST] = self.contrast - 48
        summaries[11:14] = self.mean[:, 0] >> np.array([[13], [11], [11]])
        summaries[14] = canvas.states[4, batch.parents]
        summaries[15] = eighth_octaves(batch.weights.sum(axis=0))
        summaries[16:20] = np.equal(range(4), canvas.level.height)[:, None]
        summaries[20] = canvas.channels == 1
        summaries.clip(-MAX_SUMMARY, MAX_SUMMARY, out=summaries)
        return self._inputs

    def smoothed(self) -> Ints:
        """The weighted average of the cells around each child, as an offset from the block's mean."""
        sums = (SMOOTHING @ (self.differences[:, :CELLS] * self.fill)).astype(np.float64)
        offsets: Ints = np.floor(16 * sums / np.maximum(SMOOTHING @ self.fill, 1)).astype(np.int64)
        return offsets

    def balanced(self, offsets: Ints) -> Ints:
        """Children with these offsets, moved together so that they keep the block's mean."""
        values, total = scaled(offsets, self.magnitude), self.batch.weights.sum(axis=0)
        drift = ((values * self.batch.weights).sum(axis=1, keepdims=True) + (total >> 1)) // total
        children: Ints = values + (self.mean - drift)
        return children


def scaled(offsets: Ints, magnitude: Ints) -> Ints:
    """Offsets in the units of values."""
    values: Ints = offsets * magnitude + (1 << OFFSET_BITS - 1) >> OFFSET_BITS
    return values


class Corrector:
    """A network, and the kernels that its first outputs mix."""

    def __init__(self, layers: tuple[Layer, ...], kernels: Layer) -> None:
        self.layers, self.kernels = layers, kernels
        self._network = Perceptron(layers, INPUT_BOUNDS)
        self._kernels = Perceptron((kernels,), INPUT_BOUNDS[:PLACES])

    def __call__(self, view: View, inputs: Floats) -> tuple[Ints, Array]:
        """The offsets for each channel and target, and a row of the remaining outputs for each block."""
        outputs = self._network(inputs.T)
        gates = outputs[:, :GATES]
        mixed = np.stack([_SUM_OF_KERNELS @ (self._kernels(d.T) * gates).T for d in view.differences])
        direct = outputs[:, GATES:CORRECTION_OUTPUTS].T.astype(np.int64, order="C").reshape(mixed.shape)
        return direct + (mixed.astype(np.int64) >> GATE_SHIFT), outputs[:, CORRECTION_OUTPUTS:].astype(np.int32)


def predict(view: View, predictor: Corrector) -> tuple[Ints, Ints]:
    """The children's values, and a row of outputs for the model of each block's symbols.

    The correction of the block's mean is a loop filter: the parent's value was fixed before its neighbours were known.
    """
    offsets, outputs = predictor(view, view.inputs())
    return view.balanced(view.smoothed() + offsets[:, :8]) + scaled(offsets[:, 8:], view.error_magnitude), outputs
