"""Encoding a group of frames in the paper profile (section II-F)."""

import dataclasses
import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec import structs

from tmnf.arrays import Ints, Keys
from tmnf.bitstream import syntax
from tmnf.bitstream.container import CodedFrame, Stream
from tmnf.bitstream.entropy import RangeEncoder, same_scales
from tmnf.bitstream.tables import MEAN_UNIT
from tmnf.decoder.cubes import CubeGenerator
from tmnf.decoder.voxels import kept_voxels
from tmnf.encoder.config import Config
from tmnf.encoder.gaussians import best_q, symbol_limit
from tmnf.encoder.paper.fit import Fit
from tmnf.encoder.paper.targets import squared_distances
from tmnf.encoder.threshold import balance_threshold
from tmnf.encoder.units import hash_of, header_of
from tmnf.encoder.voxelise import Voxels
from tmnf.errors import CloudError
from tmnf.files import check_outputs
from tmnf.fitting.device import torch_device
from tmnf.model import morton
from tmnf.model.cubes import MAX_CUBE_VOXELS, Architecture
from tmnf.model.network import chunks
from tmnf.parallel import Workers
from tmnf.progress import Progress

_MAX_GROUP_VOXELS = 4 * MAX_CUBE_VOXELS
"""The fit keeps a byte for each."""


def checkpoint_path(sources: Sequence[Voxels], config: Config) -> Path | None:
    """The name holds a hash of the frames and settings, so that one fit never takes or overwrites another's."""
    if config.checkpoint is None:
        return None
    digest = hashlib.sha256(
        repr(structs.replace(config, input=None, checkpoint=None, threads=None, device="cpu")).encode()
    )
    for source in sources:
        digest.update(source.keys.data)
    path = Path(f"{config.checkpoint}.{digest.hexdigest()[:8]}.checkpoint")
    check_outputs([path])
    return path


def encode_paper(
    sources: Sequence[Voxels], config: Config, checkpoint: Path | None, workers: Workers, progress: Progress
) -> Stream:
    size_log2, shape = (
        config.leaf_size_log2,
        Architecture(config.latent_size_log2, config.latent_channels, config.channels),
    )
    cubes = [morton.ancestors(source.keys, size_log2) for source in sources]
    counts = [len(keys) for keys in cubes]
    if max(counts) * 8**size_log2 > MAX_CUBE_VOXELS or sum(counts) * 8**size_log2 > _MAX_GROUP_VOXELS:
        raise CloudError(
            f"{sum(counts):,} cubes are too many for the paper profile, whose limit is "
            f"{MAX_CUBE_VOXELS >> 3 * size_log2:,} a frame and {_MAX_GROUP_VOXELS >> 3 * size_log2:,} a group"
        )
    progress("distances")
    distances = np.concatenate([squared_distances(source.keys, size_log2, workers) for source in sources])
    with torch_device(config.device, workers.threads) as device:
        fit = Fit(shape, distances, config, device)
        fit.run(checkpoint, progress)
        y, z = fit.model.symbols()
    del fit, distances

    generator, q_y, q_z = CubeGenerator(shape, y, config.init_separation), _gaussian_of(y), _gaussian_of(z)
    header, frames = _header(sources, config), []
    for index, (source, keys, latents) in enumerate(
        zip(sources, cubes, np.split(z, np.cumsum(counts)[:-1]), strict=True)
    ):
        progress("threshold", index / len(sources))
        pieces = [latents[rows] for rows in chunks(len(keys), generator.batch_cubes)]
        logits = np.concatenate(workers.map(lambda piece: generator(piece).astype(np.int16), pieces))
        threshold = balance_threshold(
            source.keys, keys, logits, False, config.effort.threshold_trials + 2, workers.threads
        )
        frames.append(
            CodedFrame(
                threshold=syntax.Threshold(threshold=threshold),
                octree=_raw_octree(keys, header.depth - size_log2),
                z=_coded(latents, *q_z),
                hash=hash_of(morton.descendants(keys, kept_voxels(logits, threshold, False)), header),
            )
        )
    frames[0] = dataclasses.replace(frames[0], q=syntax.QFloats(q_count=4, q=q_y + q_z), y=_coded(y, *q_y))
    return Stream(header, tuple(frames))


def _header(sources: Sequence[Voxels], config: Config) -> syntax.Header:
    generator = syntax.Generator(
        init_separation_flag=config.init_separation,
        latent_size_log2=config.latent_size_log2,
        upsampling_count=len(config.channels),
        latent_channels=config.latent_channels,
        channels=config.channels,
    )
    return header_of(
        [source.keys for source in sources],
        sources[0].transform,
        config,
        profile_idc=syntax.PAPER_PROFILE,
        generator=generator,
        weight_update_flag=1,
        latents_flag=1,
        nonempty_leaves_flag=0,
    )


def _gaussian_of(values: Ints) -> tuple[float, float]:
    """The mean and deviation that are best for the rounded values; those of the fit were for noisy ones."""
    mean = round(float(values.mean()) * MEAN_UNIT) / MEAN_UNIT
    return mean, best_q(values, same_scales(values.shape, 1), symbol_limit(values), mean)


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
