"""Decoding the frames of the paper profile (specification, clause 10)."""

from collections.abc import Iterator

import numpy as np

from tmnf.arrays import Ints, Keys
from tmnf.bitstream.container import CodedFrame, Stream
from tmnf.bitstream.entropy import RangeDecoder, same_scales
from tmnf.bitstream.syntax import GaussianValues, RawOctree
from tmnf.decoder.cubes import CubeGenerator
from tmnf.decoder.voxels import collect_voxels, kept_voxels
from tmnf.errors import BitstreamError
from tmnf.model import morton
from tmnf.model.cubes import MAX_CUBE_VOXELS, Architecture
from tmnf.model.network import chunks
from tmnf.parallel import Workers


def decode_paper(stream: Stream, workers: Workers) -> Iterator[Keys]:
    """Each frame's voxels."""
    generator = generator_of(stream)
    return (_frame_voxels(stream, frame, generator, workers) for frame in stream.frames)


def generator_of(stream: Stream) -> CubeGenerator:
    described, first = stream.header.generator, stream.frames[0]
    assert described
    shape = Architecture(described.latent_size_log2, described.latent_channels, described.channels)
    if shape.cube_size_log2 != stream.header.leaf_size_log2:
        raise BitstreamError("upsampling_count: it is not leaf_size_log2 less latent_size_log2")
    if not (first.q and first.y and first.z):
        raise BitstreamError("weight_update_flag, latents_flag: the paper profile needs both")
    if first.q.q_count != 4:
        raise BitstreamError(f"q_count: it is {first.q.q_count}, but the paper profile needs 4")
    y = _values(first.y, (shape.parameter_count,), *first.q.q[:2])
    return CubeGenerator(shape, y, bool(described.init_separation_flag))


def cubes_and_latents(stream: Stream, frame: CodedFrame, shape: Architecture) -> tuple[Keys, Ints]:
    header, q = stream.header, stream.frames[0].q
    assert q and isinstance(frame.octree, RawOctree)
    cubes = _raw_octree(frame.octree, header.depth - header.leaf_size_log2)
    if len(cubes) << 3 * header.leaf_size_log2 > MAX_CUBE_VOXELS:
        raise BitstreamError(f"occupancy_bytes: the cubes hold more than {MAX_CUBE_VOXELS:,} voxels")
    return cubes, _values(frame.z, (len(cubes), *shape.latent_shape), *q.q[2:])


def _values(unit: object, shape: tuple[int, ...], mean: float, deviation: float) -> Ints:
    assert isinstance(unit, GaussianValues)
    return RangeDecoder(unit.value_data, "value_data").gaussians(same_scales(shape, deviation), unit.value_limit, mean)


def _frame_voxels(stream: Stream, frame: CodedFrame, generator: CubeGenerator, workers: Workers) -> Keys:
    assert frame.threshold
    threshold, nonempty = frame.threshold.threshold, bool(stream.header.nonempty_leaves_flag)
    cubes, z = cubes_and_latents(stream, frame, generator.shape)
    pieces = chunks(len(cubes), generator.batch_cubes)
    return collect_voxels(cubes, lambda rows: kept_voxels(generator(z[rows]), threshold, nonempty), pieces, workers)


def _raw_octree(unit: RawOctree, levels: int) -> Keys:
    nodes, rest = np.zeros(1, np.int64), np.frombuffer(unit.occupancy_bytes, np.uint8)
    for level in range(levels):
        codes, rest = rest[: len(nodes)], rest[len(nodes) :]
        if len(codes) < len(nodes) or not codes.all():
            raise BitstreamError(f"occupancy_bytes: a node of level {level} has no byte, or no child")
        nodes = morton.descendants(nodes, np.unpackbits(codes).view(bool).reshape(-1, 8))
    if len(rest):
        raise BitstreamError(f"occupancy_bytes: {len(rest)} are left over")
    return nodes
