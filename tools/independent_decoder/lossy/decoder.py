"""The lossy model's decoding process (clause A.1): heights (A.6), the post-filter (A.8) and samples (A.9)."""

import numpy as np

from independent_decoder.conventions import Integers, clip, zeros
from independent_decoder.lossy.blocks import CHILD_PLACES, Blocks, passes
from independent_decoder.lossy.conventions import LARGEST_VALUE, Nodes, round_shift, scaled
from independent_decoder.lossy.payload import LossyAttribute, read_lossy_attribute
from independent_decoder.lossy.prior import AttributeNetwork, AttributePrior
from independent_decoder.lossy.symbols import SymbolDecoder
from independent_decoder.lossy.view import View


def decode_lossy(payload: bytes, prior: AttributePrior, voxels: Integers, channels: int, bit_depth: int) -> Integers:
    """Each voxel's samples, for distinct voxels in Morton order."""
    syntax = read_lossy_attribute(payload)
    heights = [Nodes(voxels, 0, channels)]
    while len(heights[-1].nodes) > 1:
        heights.append(Nodes(voxels, len(heights), channels))

    root = heights[-1]
    root.set_values(zeros(1), syntax.root_mean[None] * scaled(syntax.step, np.ones(1, np.int64), root.weight))
    symbols = SymbolDecoder(syntax.block_data, prior, channels)
    for h in reversed(range(len(heights) - 1)):
        blocks = _decode_height(heights[h + 1], heights[h], syntax.step, prior.predictor, symbols)
        if h == 0:
            _post_filter(blocks, syntax, prior.post_filter)
    return _samples(heights[0].v, syntax.chroma_gain, bit_depth)[:, :channels]


def _decode_height(
    parents: Nodes, children: Nodes, step: int, predictor: AttributeNetwork, symbols: SymbolDecoder
) -> Blocks:
    """Decode the children (clause A.6), and give all the blocks of their height, of which there may be none."""
    parent = parents.find(children.nodes >> 1)
    has_only_child = np.bincount(parent) == 1
    children.v[:] = parents.v[parent]
    parents.done[has_only_child] = 1

    all_blocks = Blocks(parents, children, np.flatnonzero(~has_only_child), step)
    view = View(all_blocks)
    all_blocks.set_children(view.balanced(view.smooth))

    block_passes = passes(parents.nodes[all_blocks.numbers])
    for number in np.unique(block_passes):
        blocks = Blocks(parents, children, all_blocks.numbers[block_passes == number], step)
        view = View(blocks)
        out, offset = view.evaluate(predictor)
        whole = round_shift(offset[:, :, 8:] * view.error_magnitude, 16)
        predicted = view.balanced(view.smooth + offset[:, :, :8]) + whole
        r, sizes = symbols.decode_pass(out, view.contrast, blocks.butterflies.present)
        blocks.set_children(predicted + blocks.butterflies.added(r))
        parents.done[blocks.numbers] = 1
        parents.activity[blocks.numbers] = np.minimum(63, np.column_stack([sizes[:, 0], sizes[:, 1] + sizes[:, 2]]))

    handed_on = np.minimum(63, parents.activity + (parents.inherited >> 1))
    children.inherited[:] = np.where(has_only_child[:, None], parents.inherited, handed_on)[parent]
    return all_blocks


def _post_filter(blocks: Blocks, syntax: LossyAttribute, post_filter: AttributeNetwork) -> None:
    """Filter the voxels of the blocks of height 0 (clause A.8)."""
    if not len(blocks.numbers):
        return
    view = View(blocks)
    _, offset = view.evaluate(post_filter)
    v = view.v[:, :, CHILD_PLACES]
    unclipped = round_shift((offset[:, :, :8] + offset[:, :, 8:]) * view.error_magnitude, 16)
    correction = clip(-LARGEST_VALUE, LARGEST_VALUE, unclipped)
    smoothing = view.mean + round_shift(view.smooth * view.magnitude, 16) - v
    terms = 2 * syntax.filter_gain[:, None] * correction + (syntax.smoothing_gain[:, None] - 8) * smoothing
    blocks.set_children(v + round_shift(terms, 4))


def _samples(v: Integers, chroma_gain: int, bit_depth: int) -> Integers:
    """Red, green and blue of each voxel (clause A.9)."""
    y = v[:, 0] + 2**19
    cb = 16 * v[:, 1] // chroma_gain
    cr = 16 * v[:, 2] // chroma_gain
    red = 65536 * y + 103206 * cr
    green = 65536 * y - 12276 * cb - 30679 * cr
    blue = 65536 * y + 121609 * cb
    return clip(0, 2**bit_depth - 1, round_shift(np.column_stack([red, green, blue]), 36 - bit_depth))
