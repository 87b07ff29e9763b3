"""Encoding frames in the paper profile (section II-F)."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec import structs

from tmnf.arrays import Array, Ints, Keys
from tmnf.bitstream import syntax
from tmnf.bitstream.container import CodedFrame, Stream
from tmnf.bitstream.entropy import same_scales
from tmnf.bitstream.levels import HIGHEST_LEVEL, LEVELS, Demand
from tmnf.bitstream.tables import MEAN_UNIT
from tmnf.encoder.config import Config
from tmnf.encoder.voxelise import Sources
from tmnf.errors import CloudError
from tmnf.fitting.checkpoints import checkpoint_path
from tmnf.fitting.device import torch_device
from tmnf.geometry import morton
from tmnf.parallel import Workers
from tmnf.profiles.main.encoding.units import header_of, stream_of
from tmnf.profiles.paper.architecture import Architecture
from tmnf.profiles.paper.encoding.fit import Fit
from tmnf.profiles.paper.encoding.targets import squared_distances
from tmnf.profiles.paper.encoding.writer import FittedGroup, write_group
from tmnf.profiles.shared.gaussians import best_q, symbol_limit
from tmnf.profiles.shared.threshold import balance_threshold
from tmnf.progress import Progress

_MAX_CUBE_VOXELS = LEVELS[HIGHEST_LEVEL].leaf_voxels
_MAX_GROUP_VOXELS = 4 * _MAX_CUBE_VOXELS
"""The fit keeps a byte for each."""


def _checkpoint_path(sources: Sequence[Keys], config: Config) -> Path | None:
    if config.checkpoint is None:
        return None
    settings = structs.replace(config, input=None, checkpoint=None, threads=None, device="cpu")
    return checkpoint_path(config.checkpoint, settings, sources)


def encode_paper(
    sources: Sources, config: Config, workers: Workers, progress: Progress
) -> tuple[Stream, tuple[Path, ...]]:
    """The stream, with a network for each group, and the checkpoints of their fits."""
    header, frames, checkpoints = _header(sources, config), [], []
    for indices in config.groups:
        group = [sources[index].keys for index in indices]
        checkpoints.append(_checkpoint_path(group, config))
        frames += _group(group, header, config, checkpoints[-1], workers, progress)
    return stream_of(header, frames), tuple(dict.fromkeys(filter(None, checkpoints)))


def _group(
    sources: Sequence[Keys],
    header: syntax.Header,
    config: Config,
    checkpoint: Path | None,
    workers: Workers,
    progress: Progress,
) -> list[tuple[CodedFrame, Demand]]:
    size_log2, shape = (
        config.leaf_size_log2,
        Architecture(config.latent_size_log2, config.latent_channels, config.channels),
    )
    cubes = [morton.ancestors(source, size_log2) for source in sources]
    counts = [len(keys) for keys in cubes]
    if max(counts) * 8**size_log2 > _MAX_CUBE_VOXELS or sum(counts) * 8**size_log2 > _MAX_GROUP_VOXELS:
        raise CloudError(
            f"{sum(counts):,} cubes are too many for the paper profile, whose limit is "
            f"{_MAX_CUBE_VOXELS >> 3 * size_log2:,} a frame and {_MAX_GROUP_VOXELS >> 3 * size_log2:,} a group"
        )
    progress("distances")
    distances = np.concatenate([squared_distances(source, size_log2, workers) for source in sources])
    with torch_device(config.device, workers.threads) as device:
        fit = Fit(shape, distances, config, device)
        fit.run(checkpoint, progress)
        y, z = fit.model.symbols()
    del fit, distances

    def threshold_of(index: int, logits: Array) -> float:
        progress("threshold", index / len(sources))
        trials = config.effort.threshold_trials + 2
        return balance_threshold(
            sources[index], cubes[index], logits, False, config.max_point_ratio, trials, workers.threads
        )

    return list(write_group(header, FittedGroup(cubes, y, z, _gaussian_of(y) + _gaussian_of(z)), threshold_of, workers))


def _header(sources: Sources, config: Config) -> syntax.Header:
    generator = syntax.Generator(
        init_separation_flag=config.init_separation,
        latent_size_log2=config.latent_size_log2,
        upsampling_count=len(config.channels),
        latent_channels=config.latent_channels,
        channels=config.channels,
    )
    return header_of(
        sources,
        config,
        profile_idc=syntax.PAPER_PROFILE,
        generator=generator,
        latents_flag=1,
        nonempty_leaves_flag=0,
    )


def _gaussian_of(values: Ints) -> tuple[float, float]:
    """The mean and deviation that are best for the rounded values; those of the fit were for noisy ones."""
    mean = round(float(values.mean()) * MEAN_UNIT) / MEAN_UNIT
    return mean, best_q(values, same_scales(values.shape, 1), symbol_limit(values), mean)
