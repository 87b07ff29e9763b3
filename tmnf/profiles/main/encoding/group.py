"""Encoding frames in the main profile: the header, and which frames are predicted."""

import math
from collections.abc import Iterator
from pathlib import Path

from msgspec import structs

from tmnf.arrays import Keys
from tmnf.bitstream import syntax
from tmnf.bitstream.container import Stream, write_stream
from tmnf.encoder.config import Config
from tmnf.encoder.voxelise import Sources
from tmnf.errors import TmnfError
from tmnf.geometry import morton
from tmnf.geometry.transform import STRETCH_UNIT, shrunk_level
from tmnf.networks.network import CONTEXT, Networks
from tmnf.networks.prior import DEFAULT_PRIOR, Prior, load_prior
from tmnf.parallel import Workers
from tmnf.profiles.main.decoding.group import Parameters
from tmnf.profiles.main.dense import Context
from tmnf.profiles.main.encoding.fitting import fit_frame
from tmnf.profiles.main.encoding.octree import is_surface, rough_bits
from tmnf.profiles.main.encoding.units import header_of, stream_of
from tmnf.profiles.main.encoding.writer import Fitted, FrameWriter
from tmnf.progress import Progress, prefixed

_TRY_LOSSLESS_BELOW = 1000
"""For so few voxels the exact stream may be no larger than the lossy one."""
_SURFACE_CHILDREN = 2.7
"""A parent has about four children on a surface, and two on a line, such as a LiDAR's rings."""
_CLEARLY_CHEAPER = 0.98
_MOTION_PRICE, _LOWEST_MOTION_PRICE = 2.5, 30.0
"""The square voxels of mismatch that a bit of motion must save: more than lambda, since the leaves mend much."""


def encode_main(sources: Sources, config: Config, workers: Workers, progress: Progress) -> Stream:
    prior, largest = load_prior(Path(config.prior or DEFAULT_PRIOR)), sources[sources.largest].keys
    for size_log2 in (config.leaf_size_log2, 0):
        if not prior.of_a_frame(False, size_log2):
            raise TmnfError(f"leaf_size_log2: the prior has no networks for {size_log2}")
    exact = structs.replace(config, leaf_size_log2=0, stretch=0, latents=False)
    if not config.leaf_size_log2:
        return _stream(sources, prior, exact, workers, progress)
    if config.quantise_sparse and _is_scattered(largest, config.leaf_size_log2):
        # A field has no surface to follow here. The best step for a uniform quantiser grows as the root of lambda.
        stretch = min(round(STRETCH_UNIT * (math.sqrt(1 + config.lagrangian) - 1)), syntax.MAX_STRETCH)
        config = structs.replace(exact, stretch=stretch)
    streams = [_stream(sources, prior, config, workers, progress)]
    if len(largest) < _TRY_LOSSLESS_BELOW:
        streams.insert(0, _stream(sources, prior, exact, workers, progress))
    return min(streams, key=lambda each: len(write_stream(each)))


def _is_scattered(voxels: Keys, leaf_size_log2: int) -> bool:
    """Whether the leaves form lines rather than a surface, and hold less than a line of voxels each."""
    leaves = morton.ancestors(voxels, leaf_size_log2)
    return (
        len(leaves) < _SURFACE_CHILDREN * len(morton.ancestors(leaves)) and len(voxels) < len(leaves) << leaf_size_log2
    )


def _stream(sources: Sources, prior: Prior, config: Config, workers: Workers, progress: Progress) -> Stream:
    header = header_of(
        sources,
        config,
        config.stretch,
        profile_idc=syntax.MAIN_PROFILE,
        prior_id=prior.prior_id,
        latents_flag=config.latents,
        nonempty_leaves_flag=config.leaf_size_log2 > 0,
    )
    writers = fit_frames(sources, header, prior, config, workers, progress)
    return stream_of(header, (writer.write() for writer in writers))


def fit_frames(
    sources: Sources, header: syntax.Header, prior: Prior, config: Config, workers: Workers, progress: Progress
) -> Iterator[FrameWriter]:
    """A writer for each frame. After a cut, a frame that the previous one does not help is an intra frame too."""
    intra, predicted = (Parameters(prior.of_a_frame(flag, config.leaf_size_log2), ()) for flag in (False, True))
    for indices in config.groups:
        previous, shared = None, None
        for index in indices:
            report = prefixed(progress, f"frame {index + 1} of {len(sources)}, " * (len(sources) > 1))
            voxels = shrunk_level(sources[index].keys, config.stretch)
            leaves = morton.ancestors(voxels, config.leaf_size_log2)
            writer, uses = None, 0 if shared else indices.stop - index
            if previous is not None and predicted.networks:
                report("motion")
                writer = FrameWriter(header, shared or predicted, previous, Fitted(leaves), workers)
                writer = _predicting(writer, voxels, intra.networks, config.lagrangian)
            if writer is None:
                writer, uses = FrameWriter(header, intra, None, Fitted(leaves), workers), 1
            fit_frame(writer, sources[index].keys, voxels, uses, config, report)
            previous, shared = writer.voxels, None if writer.previous is None else writer.parameters
            yield writer


def _predicting(writer: FrameWriter, voxels: Keys, intra: Networks, lagrangian: float) -> FrameWriter | None:
    """The writer with its motion, if the reference makes the octree cheaper."""
    from tmnf.profiles.main.encoding.motion import estimate_motion  # scipy's solvers take a while to import

    header, leaves, workers = writer.header, writer.fitted.leaves, writer.workers
    size_log2 = header.leaf_size_log2
    if writer.previous is None or not is_surface(morton.ancestors(voxels, max(size_log2, 2))):
        return None
    price = max(_MOTION_PRICE * lagrangian * (size_log2 > 0), _LOWEST_MOTION_PRICE)
    writer.fitted.motion = estimate_motion(writer.previous, voxels, header.depth, price, workers.threads)
    alone = rough_bits(leaves, Context(intra[CONTEXT], size_log2, {}), workers)
    predicted = rough_bits(leaves, Context(writer.inherited.networks[CONTEXT], size_log2, writer.reference), workers)
    return writer if predicted < _CLEARLY_CHEAPER * alone else None
