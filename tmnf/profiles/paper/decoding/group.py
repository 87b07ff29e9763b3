"""Decoding the frames of the paper profile (specification, clause 10)."""

from collections.abc import Iterator, Sequence

import numpy as np

from tmnf.arrays import Ints, Keys, chunks
from tmnf.bitstream.container import CodedFrame
from tmnf.bitstream.entropy import RangeDecoder, same_scales
from tmnf.bitstream.levels import Demand, hold_to_level, leaf_demand
from tmnf.bitstream.syntax import GaussianValues, Header, QFloats, RawOctree
from tmnf.errors import Violation
from tmnf.geometry import morton
from tmnf.parallel import Workers
from tmnf.profiles.paper.architecture import Architecture
from tmnf.profiles.paper.decoding.generator import CubeGenerator
from tmnf.profiles.shared.voxels import collect_voxels, kept_voxels


def decode_paper(header: Header, group: Sequence[CodedFrame], workers: Workers) -> Iterator[Keys]:
    """Each frame's voxels."""
    q, y = group[0].q, group[0].y
    assert q
    if not isinstance(y, GaussianValues):
        raise Violation("unit_type", "10", "the frame has a q unit and no y unit")
    generator = generator_of(header, q, y)
    for frame in group:  # pragma: no branch (the caller counts the frames)
        if frame.y and not frame.q:
            raise Violation("unit_type", "10", "the frame has a y unit and no q unit")
        yield _frame_voxels(header, q, frame, generator, workers)


def generator_of(header: Header, q: QFloats, y: GaussianValues) -> CubeGenerator:
    described = header.generator
    assert described
    shape = Architecture(described.latent_size_log2, described.latent_channels, described.channels)
    if shape.cube_size_log2 != header.leaf_size_log2:
        raise Violation("upsampling_count", "4.2", "it is not leaf_size_log2 less latent_size_log2")
    if not header.latents_flag:
        raise Violation("latents_flag", "10", "it is 0 in the paper profile")
    if q.q_count != 4:
        raise Violation("q_count", "4.3", f"it is {q.q_count}, but the paper profile needs 4")
    hold_to_level(header, "channels", Demand(weights=shape.parameter_count))
    return CubeGenerator(shape, _values(y, (shape.parameter_count,), *q.q[:2]), bool(described.init_separation_flag))


def cubes_and_latents(header: Header, q: QFloats, frame: CodedFrame, shape: Architecture) -> tuple[Keys, Ints]:
    assert isinstance(frame.octree, RawOctree)
    cubes = _raw_octree(frame.octree, header.depth - header.leaf_size_log2)
    hold_to_level(header, "occupancy_bytes", leaf_demand(header, len(cubes)))
    return cubes, _values(frame.z, (len(cubes), *shape.latent_shape), *q.q[2:])


def _values(unit: object, shape: tuple[int, ...], mean: float, deviation: float) -> Ints:
    assert isinstance(unit, GaussianValues)
    return RangeDecoder(unit.value_data, "value_data").gaussians(same_scales(shape, deviation), unit.value_limit, mean)


def _frame_voxels(header: Header, q: QFloats, frame: CodedFrame, generator: CubeGenerator, workers: Workers) -> Keys:
    assert frame.threshold
    threshold, nonempty = frame.threshold.threshold, bool(header.nonempty_leaves_flag)
    cubes, z = cubes_and_latents(header, q, frame, generator.shape)
    pieces = chunks(len(cubes), generator.batch_cubes)
    return collect_voxels(
        header, cubes, lambda rows: kept_voxels(generator(z[rows]), threshold, nonempty), pieces, workers
    )


def _raw_octree(unit: RawOctree, levels: int) -> Keys:
    nodes, rest = np.zeros(1, np.int64), np.frombuffer(unit.occupancy_bytes, np.uint8)
    for level in range(levels):
        codes, rest = rest[: len(nodes)], rest[len(nodes) :]
        if len(codes) < len(nodes) or not codes.all():
            raise Violation("occupancy_bytes", "10.1", f"a node of level {level} has no byte, or no child")
        nodes = morton.descendants(nodes, np.unpackbits(codes).view(bool).reshape(-1, 8))
    if len(rest):
        raise Violation("occupancy_bytes", "10.1", f"{len(rest)} are left over")
    return nodes
