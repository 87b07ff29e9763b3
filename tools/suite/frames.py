"""Valid streams of one frame in the main profile."""

import zlib
from dataclasses import replace

import numpy as np

import tmnf
from suite.states import Recipes, State, fitted_state
from suite.updates import named_layer, slight_updates
from tmnf.arrays import Ints
from tmnf.bitstream import syntax
from tmnf.bitstream.container import CodedFrame, parse_stream, write_stream
from tmnf.cloud.sample import sample_cloud
from tmnf.geometry import morton
from tmnf.networks.network import CONTEXT, Tensor
from tmnf.networks.prior import DEFAULT_PRIOR, load_prior
from tmnf.parallel import Workers
from tmnf.profiles.main.encoding.octree import encode_octree
from tmnf.profiles.main.encoding.units import Update, hash_of

RECIPES = Recipes()


def _rough(bits: int) -> Ints:
    cloud = sample_cloud(bits)
    return np.concatenate([cloud, cloud + np.random.default_rng(0).integers(-1, 2, cloud.shape)])


def _scattered(count: int, bits: int) -> Ints:
    return np.random.default_rng(bits).integers(1 << bits, size=(count, 3))


@RECIPES.add
def r01() -> bytes:
    """N = 3 without latents, on a stretched grid."""
    return tmnf.encode(sample_cloud(8), "r01")


@RECIPES.add
def r02() -> bytes:
    """N = 3 with latents."""
    return tmnf.encode(sample_cloud(8), "r02")


@RECIPES.add
def r03() -> bytes:
    """N = 2 without latents, on a searched octree."""
    return tmnf.encode(sample_cloud(8), "r03")


@RECIPES.add
def r04() -> bytes:
    """N = 2 with refined latents."""
    return tmnf.encode(sample_cloud(8), "r04")


@RECIPES.add
def r05() -> bytes:
    """N = 1 without latents."""
    return tmnf.encode(sample_cloud(6), "r05")


@RECIPES.add
def r06() -> bytes:
    """N = 1 with latents."""
    return tmnf.encode(sample_cloud(6), "r06")


@RECIPES.add
def lossless() -> bytes:
    """N = 0: no field and no threshold."""
    return tmnf.encode(sample_cloud(6), "lossless")


@RECIPES.add
def one_point() -> bytes:
    """One point at the origin, at depth 1."""
    return tmnf.encode([[0, 0, 0]], "lossless")


@RECIPES.add
def one_leaf() -> State:
    """The depth equals N, so the octree has no coded level."""
    state = fitted_state([sample_cloud(6)], "r03", preset="fast").with_header(depth=2)
    return state.with_frame(leaves=np.zeros(1, np.int64), sparse_levels=0)


@RECIPES.add
def largest_depth() -> bytes:
    """21 bits and level 4, with points in opposite corners of the grid."""
    return tmnf.encode([*_scattered(40, 21), [0, 0, 0], [2**21 - 1] * 3], "lossless")


@RECIPES.add
def largest_depth_dense() -> State:
    """Dense mode and a field at both ends of a 21-bit grid: windows do not wrap around."""
    patch = np.argwhere(np.ones((1, 5, 5)))
    leaves = morton.nodes_of(np.concatenate([patch, patch + np.array([2**20 - 1, 0, 0]), 2**20 - 1 - patch]))
    state = fitted_state([sample_cloud(6)], "r05", preset="fast").with_header(depth=21)
    return state.with_frame(leaves=leaves, sparse_levels=0)


@RECIPES.add
def sparse_mode() -> State:
    """Every level in sparse mode, with more than 32 lanes."""
    return fitted_state([sample_cloud(7)[::6]], "lossless", preset="fast").with_frame(sparse_levels=2**7 - 1)


@RECIPES.add
def sparse_most_lanes() -> State:
    """A lattice of 65^3 points: the sparse mode reaches 512 lanes, and its logits pass the sigmoid's range."""
    state = fitted_state([sample_cloud(4)], "lossless").with_header(depth=8)
    return state.with_frame(leaves=morton.nodes_of(2 * np.argwhere(np.ones((65,) * 3))), updates=(), sparse_levels=255)


@RECIPES.add
def mixed_modes() -> State:
    """Dense and sparse levels in turn: the sparse mode's state outlasts a dense level."""
    return fitted_state([sample_cloud(5)], "lossless", preset="fast").with_frame(sparse_levels=0b10101)


@RECIPES.add
def childless_parent() -> bytes:
    """A node of a dense level has no occupied child."""
    (writer,) = fitted_state([sample_cloud(5)], "lossless", preset="fast").with_frame(sparse_levels=0).writers()
    levels, keys = writer.levels, writer.fitted.leaves
    levels[-1].decisions[:8], kept = False, keys[keys >> 3 > keys[0] >> 3]
    octree = encode_octree(levels, len(kept), writer.inherited.networks[CONTEXT][Tensor.CHILD].layers, Workers(), 0)
    stream = parse_stream(replace(mixed_modes(), frames=(writer.fitted,)).write())
    return write_stream(replace(stream, frames=(CodedFrame(octree=octree, hash=hash_of(kept, stream.header)),)))


@RECIPES.add
def offset() -> bytes:
    """The largest offsets, of both signs."""
    state = fitted_state([sample_cloud(4)], "lossless")
    return state.with_header(offset_flag=1, offset=(-syntax.MAX_ORIGIN, syntax.MAX_ORIGIN, -1)).write()


@RECIPES.add
def scale() -> bytes:
    """A grid in metres, far from the origin: the product and the sum are rounded separately."""
    return tmnf.encode(sample_cloud(6) * 0.0021 + (4_500_000.1234, -0.5, 1e-4), "r03", preset="fast")


@RECIPES.add
def offset_and_scale() -> State:
    """An offset, a scale and a stretch together."""
    state = fitted_state([sample_cloud(4)], "lossless").with_header(stretch_flag=1, stretch=33)
    return state.with_header(
        offset_flag=1, offset=(-7, 0, 2**40), scale_flag=1, origin=(-0.0, 0.1, -1e9), voxel_size=1e-3
    )


@RECIPES.add
def largest_stretch() -> State:
    """N = 0 with the largest stretch at the largest depth, so coordinates reach 2^27."""
    state = fitted_state([np.array([*_scattered(9, 21), [0, 0, 0], [2**21 - 1] * 3])], "lossless")
    return state.with_header(stretch_flag=1, stretch=syntax.MAX_STRETCH)


@RECIPES.add
def quantised() -> bytes:
    """A sparse cloud at a lossy rate point, which the encoder codes with N = 0 and a stretch; level 3."""
    return tmnf.encode(_scattered(1200, 17) >> (0, 4, 11), "r02")


@RECIPES.add
def y_fitted() -> bytes:
    """The update of the context network's last layer that the encoder fits to a rough surface."""
    return tmnf.encode(_rough(6), "lossless")


@RECIPES.add
def y_every_stage() -> State:
    """Updates of every stage of the context network and of the field, together with latents."""
    return fitted_state([sample_cloud(6)], "r04", preset="fast").with_frame(updates=slight_updates(2, False))


@RECIPES.add
def y_saturated() -> State:
    """The largest y and steps: features saturate, and sums pass 2^24 and 2^31, where binary32 and int32 fail."""
    first, second, *_ = load_prior(DEFAULT_PRIOR).of_a_frame(False, 0)[CONTEXT][Tensor.CHILD].layers
    ys = [np.zeros((len(layer.weights) + 1, len(layer.bias)), np.int64) for layer in (first, second)]
    ys[0][-1, :72] = 255
    # Those 72 features are now at their limit. Weights of one sign give the largest sum. Halves of opposite signs
    # cancel, so that the lowest bits of large partial sums reach the output.
    ys[1][:36, :32], ys[1][36:72, :32], ys[1][36:72, :2] = 255, -255, 255
    updates = (
        Update(named_layer(Tensor.CHILD, False, index, 7, 22), y, q)
        for index, (y, q) in enumerate(zip(ys, (0.125, 128), strict=True))
    )
    return fitted_state([sample_cloud(5)], "lossless", preset="fast").with_frame(
        updates=tuple(updates), sparse_levels=0
    )


@RECIPES.add
def extreme_latents() -> State:
    """Latents of 255 and -255 at latent_quality 255, with the smallest and the largest q."""
    state = fitted_state([sample_cloud(6)], "r04", preset="fast")
    latents = np.random.default_rng(0).choice([-255, 0, 0, 0, 0, 1, 255], (len(state.frames[0].leaves), 3))
    return state.with_frame(latents=latents, latent_quality=255, latent_q=(2**-16, 65536, 1.0))


@RECIPES.add
def threshold_highest() -> State:
    """A threshold of 256: each leaf keeps only its most probable voxel."""
    return fitted_state([sample_cloud(6)], "r03", preset="fast").with_frame(threshold=256.0)


@RECIPES.add
def threshold_lowest() -> State:
    """A threshold of -256: every voxel of every leaf is kept."""
    return fitted_state([sample_cloud(6)], "r03", preset="fast").with_frame(threshold=-256.0)


@RECIPES.add
def many_points() -> State:
    """Level 2, for its points alone."""
    return fitted_state([sample_cloud(8)], "r01", preset="fast").with_frame(threshold=-256.0)


@RECIPES.add
def empty_leaves() -> State:
    """nonempty_leaves_flag is 0, and the threshold is negative and not a multiple of 1/256."""
    state = fitted_state([sample_cloud(6)], "r03", preset="fast").with_header(nonempty_leaves_flag=0)
    return state.with_frame(threshold=float(np.float32(-0.0117)))


@RECIPES.add
def padding() -> bytes:
    """Bytes left over after the range-coded data, a u(v) with needless bytes, and a higher level than is needed."""
    stream = parse_stream(one_point())
    (frame,) = stream.frames
    assert isinstance(frame.octree, syntax.Octree)
    octree = replace(frame.octree, octree_data=frame.octree.octree_data.ljust(12, b"\0") + b"left over")
    data = write_stream(
        replace(stream, header=replace(stream.header, level_minus1=1), frames=(replace(frame, octree=octree),))
    )
    padded = data[:6] + bytes([data[6] | 128, 128, 0]) + data[7:-4]
    return padded + zlib.crc32(padded).to_bytes(4)
