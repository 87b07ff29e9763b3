"""Decoding a slice of the paper profile to its voxels (specification, clause 10)."""

from collections.abc import Sequence

import numpy as np

from tmnf.arrays import Ints, Keys, chunks
from tmnf.bitstream.entropy import RangeDecoder, same_scales
from tmnf.bitstream.levels import Demand, hold_to_level
from tmnf.bitstream.stream import CodedSlice, Group
from tmnf.bitstream.syntax import GaussianValues, Generator, QFloats, RawOctree
from tmnf.errors import Violation, located
from tmnf.geometry import morton
from tmnf.parallel import Workers
from tmnf.profiles.interface import DecodedSlice
from tmnf.profiles.paper.architecture import Architecture
from tmnf.profiles.paper.decoding.generator import CubeGenerator
from tmnf.profiles.shared.voxels import collect_voxels


class PaperDecoder:
    """The first slice of the group that has a field carries the q and y of all."""

    def __init__(self, group: Group) -> None:
        described = group.header.generator
        assert described
        self._level = group.header.level
        self._shape = Architecture.of(described)
        slices = (coded for frame in group.frames for coded in frame.slices)
        self._first = next((coded for coded in slices if coded.header.leaf_size_log2), None)
        if self._first:
            with located(self._first.offsets):
                self._check_size(self._first)
                if not self._first.q or not isinstance(self._first.y, GaussianValues):
                    raise Violation("unit_type", "10", "the group's first slice with a field lacks q or y")
                hold_to_level(self._level, "channels", Demand(weights=self._shape.parameter_count))
                self.q = self._first.q
                self.generator = generator_of(described, self.q, self._first.y)

    def __call__(self, coded: CodedSlice, previous: Sequence[DecodedSlice], workers: Workers) -> DecodedSlice:
        if (coded.q or coded.y) and coded is not self._first:
            raise Violation("unit_type", "10", "only the group's first slice with a field has q and y")
        cubes = self.leaves(coded)
        if not coded.header.leaf_size_log2:
            return DecodedSlice(coded, cubes)
        self._check_size(coded)
        z = self.latents(coded, len(cubes))
        pieces = chunks(len(cubes), self.generator.batch_cubes)
        assert coded.threshold
        rule = coded.threshold.threshold, bool(coded.header.nonempty_leaves_flag)
        voxels = collect_voxels(*rule, self._level, cubes, lambda rows: self.generator(z[rows]), pieces, workers)
        return DecodedSlice(coded, voxels)

    def leaves(self, coded: CodedSlice) -> Keys:
        assert isinstance(coded.octree, RawOctree)
        size_log2 = coded.header.leaf_size_log2
        leaves = _raw_octree(coded.octree, coded.header.depth - size_log2)
        hold_to_level(self._level, "occupancy_bytes", Demand.of_leaves(len(leaves), size_log2))
        return leaves

    def latents(self, coded: CodedSlice, cube_count: int) -> Ints:
        assert isinstance(coded.z, GaussianValues)
        return _values(coded.z, (cube_count, *self._shape.latent_shape), *self.q.q[2:])

    def _check_size(self, coded: CodedSlice) -> None:
        if self._shape.cube_size_log2 != coded.header.leaf_size_log2:
            raise Violation("upsampling_count", "4.2", "it is not leaf_size_log2 less latent_size_log2")


def generator_of(described: Generator, q: QFloats, y: GaussianValues) -> CubeGenerator:
    if q.q_count != 4:
        raise Violation("q_count", "4.3", f"it is {q.q_count}, but the paper profile needs 4")
    shape = Architecture.of(described)
    return CubeGenerator(shape, _values(y, (shape.parameter_count,), *q.q[:2]), bool(described.init_separation_flag))


def _values(unit: GaussianValues, shape: tuple[int, ...], mean: float, deviation: float) -> Ints:
    return RangeDecoder(unit.value_data, "value_data").gaussians(same_scales(shape, deviation), unit.value_limit, mean)


def _raw_octree(unit: RawOctree, lods: int) -> Keys:
    nodes = np.zeros(1, np.int64)
    rest = np.frombuffer(unit.occupancy_bytes, np.uint8)
    for lod in range(lods):
        codes, rest = np.split(rest, [len(nodes)])
        if len(codes) < len(nodes) or not codes.all():
            raise Violation("occupancy_bytes", "10.1", f"a node of LoD {lod} has no byte, or no child")
        nodes = morton.descendants(nodes, np.unpackbits(codes).view(bool).reshape(-1, 8))
    if len(rest):
        raise Violation("occupancy_bytes", "10.1", f"{len(rest)} are left over")
    return nodes
