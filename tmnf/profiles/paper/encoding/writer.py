"""Writing a group of the paper profile from its fitted state. The same state gives the same bytes on any machine."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Array, Ints, Keys, chunks
from tmnf.bitstream import syntax
from tmnf.bitstream.container import CodedFrame
from tmnf.bitstream.entropy import RangeEncoder, same_scales
from tmnf.bitstream.levels import Demand, leaf_demand
from tmnf.geometry import morton
from tmnf.parallel import Workers
from tmnf.profiles.main.encoding.units import hash_of
from tmnf.profiles.paper.decoding.group import generator_of
from tmnf.profiles.shared.gaussians import symbol_limit
from tmnf.profiles.shared.voxels import kept_voxels


class FittedGroup(NamedTuple):
    cubes: Sequence[Keys]
    """Of each frame."""
    y: Ints
    z: Ints
    """Of all frames' cubes in turn."""
    q: tuple[float, ...]


def write_group(
    header: syntax.Header, fitted: FittedGroup, threshold_of: Callable[[int, Array], float], workers: Workers
) -> Iterator[tuple[CodedFrame, Demand]]:
    """`threshold_of` gives a frame's threshold from its index and its logits."""
    q, y = syntax.QFloats(q_count=4, q=fitted.q), _coded(fitted.y, *fitted.q[:2])
    generator, ends = generator_of(header, q, y), np.cumsum([len(cubes) for cubes in fitted.cubes])
    for index, (cubes, latents) in enumerate(zip(fitted.cubes, np.split(fitted.z, ends[:-1]), strict=True)):
        pieces = [latents[rows] for rows in chunks(len(cubes), generator.batch_cubes)]
        logits = np.concatenate(workers.map(lambda piece: generator(piece).astype(np.int16), pieces))
        threshold = threshold_of(index, logits)
        voxels = morton.descendants(cubes, kept_voxels(logits, threshold, bool(header.nonempty_leaves_flag)))
        frame = CodedFrame(
            q=None if index else q,
            threshold=syntax.Threshold(threshold=threshold),
            octree=_raw_octree(cubes, header.depth - header.leaf_size_log2),
            y=None if index else y,
            z=_coded(latents, *fitted.q[2:]),
            hash=hash_of(voxels, header),
        )
        yield frame, leaf_demand(header, len(cubes))._replace(points=len(voxels), weights=len(fitted.y))


def _coded(values: Ints, mean: float, deviation: float) -> syntax.GaussianValues:
    limit, coder = symbol_limit(values), RangeEncoder()
    coder.gaussians(values, same_scales(values.shape, deviation), limit, mean)
    return syntax.GaussianValues(value_limit=limit, value_data=coder.finish())


def _raw_octree(cubes: Keys, levels: int) -> syntax.RawOctree:
    codes = [
        np.packbits(morton.occupancy(morton.ancestors(cubes, height + 1), morton.ancestors(cubes, height))).tobytes()
        for height in reversed(range(levels))
    ]
    return syntax.RawOctree(occupancy_bytes=b"".join(codes))
