"""Writing a group's slices from their fitted state. The same state gives the same bytes on any machine."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Array, Ints, Keys, chunks
from tmnf.bitstream import syntax
from tmnf.bitstream.entropy import RangeEncoder, same_scales
from tmnf.bitstream.levels import Demand
from tmnf.bitstream.stream import CodedSlice
from tmnf.geometry import morton
from tmnf.parallel import Workers
from tmnf.profiles.paper.decoding.slices import generator_of
from tmnf.profiles.shared.gaussians import symbol_limit
from tmnf.profiles.shared.voxels import kept_voxels


class FittedGroup(NamedTuple):
    cubes: Sequence[Keys]
    """These are the leaves of each slice that has a field."""
    y: Ints
    z: Ints
    """The rows belong to all those slices' cubes in turn."""
    q: tuple[float, ...]


def write_fields(
    described: syntax.Generator,
    headers: Sequence[syntax.SliceHeader],
    fitted: FittedGroup,
    threshold_of: Callable[[int, Array], float],
    workers: Workers,
) -> Iterator[tuple[CodedSlice, Keys, Demand]]:
    """Yield each slice with its voxels. `threshold_of` gives a slice's threshold from its index and its logits."""
    q = syntax.QFloats(q_count=4, q=fitted.q)
    y = _coded(fitted.y, *fitted.q[:2])
    generator = generator_of(described, q, y)
    ends = np.cumsum([len(cubes) for cubes in fitted.cubes])
    for index, (header, cubes, latents) in enumerate(
        zip(headers, fitted.cubes, np.split(fitted.z, ends[:-1]), strict=True)
    ):
        pieces = [latents[rows] for rows in chunks(len(cubes), generator.batch_cubes)]
        logits = np.concatenate(workers.map(lambda piece: generator(piece).astype(np.int16), pieces))
        threshold = threshold_of(index, logits)
        if not kept_voxels(logits, threshold, False).any():
            header = replace(header, nonempty_leaves_flag=1)
        coded = CodedSlice(
            header=header,
            q=None if index else q,
            threshold=syntax.Threshold(threshold=threshold),
            octree=_raw_octree(cubes, header),
            y=None if index else y,
            z=_coded(latents, *fitted.q[2:]),
        )
        voxels = morton.descendants(cubes, kept_voxels(logits, threshold, bool(header.nonempty_leaves_flag)))
        yield coded, voxels, Demand.of_leaves(len(cubes), header.leaf_size_log2)._replace(weights=len(fitted.y))


def write_exact(header: syntax.SliceHeader, voxels: Keys) -> tuple[CodedSlice, Keys, Demand]:
    """Return a slice without a field, whose octree goes down to the voxels."""
    return CodedSlice(header=header, octree=_raw_octree(voxels, header)), voxels, Demand.of_leaves(len(voxels), 0)


def _coded(values: Ints, mean: float, deviation: float) -> syntax.GaussianValues:
    limit = symbol_limit(values)
    coder = RangeEncoder()
    coder.gaussians(values, same_scales(values.shape, deviation), limit, mean)
    return syntax.GaussianValues(value_limit=limit, value_data=coder.finish())


def _raw_octree(leaves: Keys, header: syntax.SliceHeader) -> syntax.RawOctree:
    codes = [
        np.packbits(morton.occupancy(morton.ancestors(leaves, height + 1), morton.ancestors(leaves, height))).tobytes()
        for height in reversed(range(header.depth - header.leaf_size_log2))
    ]
    return syntax.RawOctree(occupancy_bytes=b"".join(codes))
