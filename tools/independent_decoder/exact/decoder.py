"""The methods of clause 3.1, and the order of clause 6."""

import numpy as np

from independent_decoder.conventions import Integers, zeros
from independent_decoder.entropy import RangeDecoder
from independent_decoder.exact.cells import Cells
from independent_decoder.exact.context import Context, DecodedPoints
from independent_decoder.exact.mixture import Layout, Mixture
from independent_decoder.exact.neighbours import batches
from independent_decoder.exact.perceptron import untrained
from independent_decoder.exact.syntax import Alphabet, read_levels, read_model, read_palette, read_uniforms

RAW, LEVELS, PALETTE = range(3)


def decode_exact(payload: bytes, points: Integers, channels: int, bit_depth: int) -> Integers:
    """Each row's value in each channel, for points in Morton order."""
    decoder = RangeDecoder("the exact model's payload", payload)
    method = decoder.uniform(3)
    if method == RAW:
        return read_uniforms(decoder, len(points) * channels, 2**bit_depth).reshape(-1, channels)
    alphabet = (read_levels if method == LEVELS else read_palette)(decoder, channels, bit_depth)
    indices = _indices(decoder, points, alphabet) if alphabet.top else zeros(len(points), channels)
    return np.take_along_axis(alphabet.entries, indices[:, alphabet.sources], axis=0)


def _indices(decoder: RangeDecoder, points: Integers, alphabet: Alphabet) -> Integers:
    """Each row's index in each coded channel (clauses 3.3 and 6)."""
    model = read_model(decoder, alphabet)
    cells = [Cells(alphabet.top, width_code) for width_code in model.width_code]
    decoded = DecodedPoints(len(points), alphabet.coded_channels)
    for number, batch in enumerate(batches(points, model.size)):
        context = Context(batch, decoded, alphabet.top)
        if number == 0:
            # The first batch shows how many slots and inputs all points have.
            layout = Layout(batch.slots.shape[1], alphabet.coded_channels, model.copy_flag)
            perceptron = untrained(context.inputs.shape[1], model.size.hidden1, model.size.hidden2, layout.count)
        mixture = Mixture(batch, context, layout, perceptron.evaluate(context.inputs))
        for c in range(alphabet.coded_channels):
            mixture.decode_channel(c, cells[c], decoder, decoded)
        if number < 128 or number % model.size.learning_period == 0:
            perceptron.learn(mixture.errors())
    return decoded.index
