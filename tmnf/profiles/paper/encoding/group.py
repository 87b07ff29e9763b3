"""Encoding a group of frames in the paper profile, with one network for all its cubes (section II-F)."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from tmnf.arrays import Array, Ints, Keys
from tmnf.bitstream import syntax
from tmnf.bitstream.entropy import same_scales
from tmnf.bitstream.levels import HIGHEST_LEVEL, LEVELS, Demand
from tmnf.bitstream.stream import CodedSlice
from tmnf.bitstream.tables import MEAN_UNIT
from tmnf.errors import CloudError
from tmnf.fitting.checkpoints import checkpoint_path
from tmnf.fitting.device import torch_device
from tmnf.geometry import morton
from tmnf.geometry.transform import STRETCH_UNIT
from tmnf.networks.network import FIELD_LOGIT_UNIT
from tmnf.parallel import Workers
from tmnf.profiles.paper.architecture import Architecture
from tmnf.profiles.paper.encoding.fit import Fit
from tmnf.profiles.paper.encoding.targets import squared_distances
from tmnf.profiles.paper.encoding.writer import FittedGroup, write_exact, write_fields
from tmnf.profiles.paper.settings import PaperSettings
from tmnf.profiles.shared.gaussians import best_q, symbol_limit
from tmnf.profiles.shared.slices import EncodedSlice, SliceSource, finish_slice
from tmnf.profiles.shared.threshold import balance_threshold
from tmnf.profiles.shared.voxels import kept_voxels
from tmnf.progress import Progress

_MAX_CUBE_VOXELS = LEVELS[HIGHEST_LEVEL].leaf_voxels
_MAX_GROUP_VOXELS = 4 * _MAX_CUBE_VOXELS
"""The fit keeps a byte for each of these."""


class PaperEncoder:
    halo = 0
    """Each cube is generated alone."""
    period = STRETCH_UNIT

    def __init__(self, settings: PaperSettings) -> None:
        self._settings = settings
        self._generator = syntax.Generator(
            init_separation_flag=settings.init_separation,
            latent_size_log2=settings.latent_size_log2,
            upsampling_count=len(settings.channels),
            latent_channels=settings.latent_channels,
            channels=settings.channels,
        )
        self.header_elements: Mapping[str, Any] = {"generator": self._generator}
        self.checkpoints: list[Path] = []

    def encode(
        self, frames: Iterable[Iterable[SliceSource]], count: int, workers: Workers, progress: Progress
    ) -> Iterator[list[EncodedSlice]]:
        group = [list(sources) for sources in frames]
        fields = self._fields(
            [source for sources in group for source in sources if not source.must_be_exact], workers, progress
        )
        for sources in group:
            yield [
                finish_slice(
                    source, *(write_exact(source.header(0), source.voxels) if source.must_be_exact else next(fields))
                )
                for source in sources
            ]

    def _fields(
        self, sources: Sequence[SliceSource], workers: Workers, progress: Progress
    ) -> Iterator[tuple[CodedSlice, Keys, Demand]]:
        settings = self._settings
        fitted = self._fit([source.voxels for source in sources], workers, progress)

        def threshold_of(index: int, logits: Array) -> float:
            progress("threshold", index / len(sources))
            voxels, cubes = sources[index].voxels, fitted.cubes[index]
            ratio = settings.max_point_ratio
            threshold = balance_threshold(
                voxels, cubes, logits, False, ratio, settings.threshold_trials, workers.threads
            )
            # A fit that has found no surface can leave too many voxels with the same highest logit.
            is_within = np.count_nonzero(kept_voxels(logits, threshold, False)) <= ratio * len(voxels)
            return threshold if is_within else int(logits.max()) / FIELD_LOGIT_UNIT

        headers = [source.header(settings.leaf_size_log2) for source in sources]
        yield from write_fields(self._generator, headers, fitted, threshold_of, workers)

    def _fit(self, sources: Sequence[Keys], workers: Workers, progress: Progress) -> FittedGroup:
        settings = self._settings
        size_log2 = settings.leaf_size_log2
        cubes = [morton.ancestors(source, size_log2) for source in sources]
        counts = [len(keys) for keys in cubes]
        if max(counts) * 8**size_log2 > _MAX_CUBE_VOXELS or sum(counts) * 8**size_log2 > _MAX_GROUP_VOXELS:
            raise CloudError(
                f"{sum(counts):,} cubes are too many for the paper profile, whose limit is "
                f"{_MAX_CUBE_VOXELS >> 3 * size_log2:,} a slice and {_MAX_GROUP_VOXELS >> 3 * size_log2:,} a group"
            )
        checkpoint = None
        if settings.checkpoint is not None:
            that_matter = structs.replace(settings, input=None, checkpoint=None, threads=None, device="cpu")
            checkpoint = checkpoint_path(settings.checkpoint, that_matter, sources)
            self.checkpoints.append(checkpoint)
        progress("distances")
        distances = np.concatenate([squared_distances(source, size_log2, workers) for source in sources])
        with torch_device(settings.device, workers.threads) as device:
            fit = Fit(Architecture.of(self._generator), distances, settings, device)
            fit.run(checkpoint, progress)
            y, z = fit.model.symbols()
        return FittedGroup(cubes, y, z, _gaussian_of(y) + _gaussian_of(z))


def _gaussian_of(values: Ints) -> tuple[float, float]:
    """Return the mean and deviation that are best for the rounded values; those of the fit were for noisy ones."""
    mean = round(float(values.mean()) * MEAN_UNIT) / MEAN_UNIT
    return mean, best_q(values, same_scales(values.shape, 1), symbol_limit(values), mean)
