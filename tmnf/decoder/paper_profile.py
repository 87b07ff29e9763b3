"""Decoding the frames of the paper profile (specification, clause 10)."""

from collections.abc import Iterator, Sequence

import numpy as np

from tmnf.arrays import Ints, Keys
from tmnf.bitstream.container import CodedFrame, Stream
from tmnf.bitstream.entropy import RangeDecoder, same_scales
from tmnf.bitstream.syntax import GaussianValues, Header, RawOctree
from tmnf.decoder.cubes import CubeGenerator
from tmnf.decoder.voxels import collect_voxels, kept_voxels
from tmnf.errors import BitstreamError
from tmnf.model import morton
from tmnf.model.cubes import MAX_CUBE_VOXELS, Architecture
from tmnf.model.network import chunks
from tmnf.parallel import Workers


def decode_paper(stream: Stream, workers: Workers) -> Iterator[Keys]:
    """Each frame's voxels."""
    header, first = stream.header, stream.frames[0]
    assert header.generator
    shape = Architecture(header.generator.latent_size_log2, header.generator.latent_channels, header.generator.channels)
    if shape.cube_size_log2 != header.leaf_size_log2:
        raise BitstreamError("upsampling_count: it is not leaf_size_log2 less latent_size_log2")
    if not (first.q and first.y and first.z):
        raise BitstreamError("weight_update_flag, latents_flag: the paper profile needs both")
    if first.q.q_count != 4:
        raise BitstreamError(f"q_count: it is {first.q.q_count}, but the paper profile needs 4")
    y = _values(first.y, (shape.parameter_count,), first.q.q[:2])
    generator = CubeGenerator(shape, y, bool(header.generator.init_separation_flag))
    for frame in stream.frames:
        yield _frame_voxels(header, frame, generator, first.q.q[2:], workers)


def _values(unit: object, shape: tuple[int, ...], q: Sequence[float]) -> Ints:
    assert isinstance(unit, GaussianValues)
    mean, deviation = q
    return RangeDecoder(unit.value_data, "value_data").gaussians(same_scales(shape, deviation), unit.value_limit, mean)


def _frame_voxels(
    header: Header, frame: CodedFrame, generator: CubeGenerator, q: Sequence[float], workers: Workers
) -> Keys:
    assert frame.threshold and isinstance(frame.octree, RawOctree)
    threshold, nonempty = frame.threshold.threshold, bool(header.nonempty_leaves_flag)
    cubes = _raw_octree(frame.octree, header.depth - header.leaf_size_log2)
    if len(cubes) << 3 * header.leaf_size_log2 > MAX_CUBE_VOXELS:
        raise BitstreamError(f"occupancy_bytes: the cubes hold more than {MAX_CUBE_VOXELS:,} voxels")
    z = _values(frame.z, (len(cubes), *generator.shape.latent_shape), q)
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
