"""The context model of a sparse LoD: a perceptron that starts trained and learns as it goes (specification, 8.4).

Where nodes are few and far apart, the dense mode's windows are empty and its planes are too small to batch well.
This mode cuts the LoD into lanes, which are runs of parents in Morton order, and a batch takes one parent from each
lane. Batches are therefore large, and yet a parent sees the children of the parents just before it.
"""

import copy
from collections.abc import Iterator

import numpy as np

from tmnf.adaptive.perceptron import MAX_BATCH, Perceptron
from tmnf.adaptive.starts import Shape, Start
from tmnf.arrays import Bools, Floats, Ints, Keys
from tmnf.bitstream.syntax import STREAM_VERSION
from tmnf.bitstream.tables import MAX_LOGIT, TOTAL, sigmoid_table
from tmnf.networks import mixing
from tmnf.parallel import Workers
from tmnf.profiles.main import sparse_version1
from tmnf.profiles.main.sparse_children import CHILD_FLAGS, OUTPUTS, TERMS, Decide
from tmnf.profiles.main.sparse_inputs import INPUTS, Neighbourhood

Mixer = Perceptron | mixing.Mixer
"""A mixer is the state that carries over from one sparse LoD to the next."""

START = Start("sparse", (Shape(INPUTS, (80, 48), OUTPUTS[-1].stop),), 2500)
_BLOCK_PARENTS = 1 << 19
"""A larger LoD is coded in blocks that do not see each other, which bounds the memory."""
_LANE_PARENTS = 16
_LEAST_LEARNING_PARENTS = 1024
_ERROR_UNIT = 96
ALL_TERMS = np.vstack([TERMS[: 3 + child, np.arange(256) % (1 << child)] for child in range(8)]).astype(np.float32)
OWNERS = np.repeat(np.arange(8), np.arange(3, 11))
"""These two say which outputs make up each child's logit, by the parent's pattern, and whose each output is."""


def new_mixer(format_version: int = STREAM_VERSION) -> Mixer:
    """Return the mixer with which each octree starts."""
    return START.perceptrons()[0] if format_version > 1 else sparse_version1.new_mixer()


def batches_of(parents: Keys) -> Iterator[tuple[int, Neighbourhood, slice]]:
    """Yield each batch as the first row of its block, that block, and its rows there."""
    for first in range(0, len(parents), _BLOCK_PARENTS):
        block = parents[first : first + _BLOCK_PARENTS]
        neighbourhood = Neighbourhood(block)
        count = max(-(-len(block) // MAX_BATCH), min(-(-len(block) // _LANE_PARENTS), _LANE_PARENTS))
        for batch in range(count):
            yield first, neighbourhood, slice(batch, len(block), count)


def code_sparse_lod(parents: Keys, before: Mixer, decide: Decide, workers: Workers) -> tuple[Bools, Mixer]:
    """Return the children's occupancy and the adapted mixer. The encoder and the decoder differ only in `decide`."""
    if isinstance(before, mixing.Mixer):
        return sparse_version1.code_sparse_lod(parents, before, decide, workers)
    learns = len(parents) >= _LEAST_LEARNING_PARENTS
    perceptron = copy.deepcopy(before) if learns else before
    decided = np.empty(len(parents), np.uint8)
    for first, neighbourhood, batch in batches_of(parents):
        workers.check()
        rows = first + np.arange(batch.start, batch.stop, batch.step)
        patterns, ones = _code_children(perceptron.evaluate(neighbourhood.inputs(batch)), rows, decide)
        neighbourhood.decide(batch, patterns)
        decided[rows] = patterns
        if learns:
            perceptron.learn(_errors(patterns, ones))
    return CHILD_FLAGS.astype(bool)[decided], perceptron


def _code_children(outputs: Floats, rows: Ints, decide: Decide) -> tuple[Ints, Ints]:
    """Return the parents' patterns, and the frequency of a 1 for each child."""
    patterns = np.zeros(len(rows), np.intp)
    ones = np.empty((8, len(rows)), np.int64)
    terms = np.empty((11, len(rows)), np.float32)
    for child, own in enumerate(OUTPUTS):
        ALL_TERMS[-10:-7].take(patterns, axis=1, out=terms[:3], mode="wrap")
        logits = np.einsum("tn,tn->n", terms[: 3 + child], outputs[own]).astype(np.intp)
        sigmoid_table().take((logits + 4 >> 3) + MAX_LOGIT, out=ones[child], mode="clip")
        if child < 7:
            terms[3 + child] = bits = decide(rows, child, ones[child])
            patterns |= bits.astype(np.intp) << child
    # A parent has a child: after seven zeros, the eighth is a one and is not coded.
    coded = np.flatnonzero(patterns)
    patterns[coded] |= decide(rows[coded], 7, ones[7, coded]).astype(np.intp) << 7
    ones[7, patterns == 0] = TOTAL
    return np.where(patterns, patterns, 128), ones


def _errors(patterns: Ints, ones: Ints) -> Floats:
    surprises = (CHILD_FLAGS.T.take(patterns, axis=1) * TOTAL - ones) * _ERROR_UNIT + TOTAL // 2 >> 24
    return ALL_TERMS.take(patterns, axis=1) * surprises.astype(np.float32)[OWNERS]
