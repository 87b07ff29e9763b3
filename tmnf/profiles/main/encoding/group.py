"""Encoding a group of frames in the main profile, slice by slice."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import structs

from tmnf.bitstream.levels import HIGHEST_LEVEL, excess
from tmnf.errors import CloudError, TmnfError
from tmnf.geometry import morton
from tmnf.geometry.transform import STRETCH_UNIT, shrunk_keys
from tmnf.networks.prior import load_prior, prior_path
from tmnf.parallel import Workers
from tmnf.profiles.interface import DecodedSlice
from tmnf.profiles.main.decoding.parameters import inheritable
from tmnf.profiles.main.encoding.fitting import Fitter
from tmnf.profiles.main.encoding.modes import decide_mode, demand_of, is_scan, modes_of
from tmnf.profiles.main.encoding.prediction import find_prediction
from tmnf.profiles.main.encoding.slices import CodedVoxels, code_slice
from tmnf.profiles.main.encoding.sweep.choice import with_sweep
from tmnf.profiles.main.settings import MainSettings
from tmnf.profiles.main.upsampling import upsampling_log2
from tmnf.profiles.shared.centroids import centroids_unit
from tmnf.profiles.shared.slices import EncodedSlice, SliceSource, finish_slice
from tmnf.progress import Progress, prefixed, silent

_HALO_LEAVES = 3


class MainEncoder:
    def __init__(self, settings: MainSettings) -> None:
        self._settings = settings
        self._prior = load_prior(prior_path(settings.prior))
        for size_log2 in (settings.leaf_size_log2, 0):
            if not self._prior.of_a_slice(False, size_log2):
                raise TmnfError(f"leaf_size_log2: the prior has no networks for {size_log2}")
        self.header_elements: Mapping[str, Any] = {"prior_id": self._prior.prior_id}
        self.period = STRETCH_UNIT + settings.stretch
        leaf_size = 1 << settings.leaf_size_log2 if settings.leaf_size_log2 else 0
        self.halo = _HALO_LEAVES * leaf_size * self.period // STRETCH_UNIT
        self.checkpoints: list[Path] = []

    def encode(
        self, frames: Iterable[Iterable[SliceSource]], count: int, workers: Workers, progress: Progress
    ) -> Iterator[list[EncodedSlice]]:
        previous: list[DecodedSlice] = []
        for index, sources in enumerate(frames):
            report = prefixed(progress, f"frame {index + 1} of {count}, " * (count > 1))
            encode = functools.partial(self._encode_slice, previous, count - index, workers, report)
            results = list(workers.side_by_side(encode, enumerate(sources)))
            previous = [decoded._replace(coded=encoded.coded) for encoded, decoded in results]
            yield [encoded for encoded, _ in results]

    def _encode_slice(
        self,
        previous: Sequence[DecodedSlice],
        frames_left: int,
        workers: Workers,
        progress: Progress,
        numbered: tuple[int, SliceSource],
    ) -> tuple[EncodedSlice, DecodedSlice]:
        index, source = numbered
        progress = prefixed(progress, f"slice {index + 1}, " * (index > 0))

        def code(
            source: SliceSource, mode: MainSettings, previous: Sequence[DecodedSlice] = (), progress: Progress = silent
        ) -> tuple[EncodedSlice, DecodedSlice]:
            source = source if mode.leaf_size_log2 else source.without_halo()
            decoded, demand, _ = self.code(source, mode, previous, frames_left, workers, progress)
            coded = decoded.coded
            if mode.centroids and mode.stretch and not mode.leaf_size_log2:
                coded = replace(coded, centroids=centroids_unit(source.voxels, decoded.voxels, mode.stretch))
            return finish_slice(source, coded, decoded.voxels, demand), decoded

        settings = self._settings
        scan = is_scan(source.voxels)
        intra = None
        if source.must_be_exact or not (settings.leaf_size_log2 or settings.simplify):
            settings = settings.without_field()
        elif not settings.mode_decision:
            settings = modes_of(settings, source.voxels)[0]
        elif not scan:
            progress("choosing the mode")
            settings, intra = decide_mode(source, settings, code)
        encoded, decoded = intra if intra and not previous else code(source, settings, previous, progress)
        if settings.sweep_mode and not settings.simplify:
            encoded, decoded = with_sweep(source, (encoded, decoded), settings.preset, workers)
        return encoded._replace(is_scan=scan), decoded

    def code(
        self,
        source: SliceSource,
        mode: MainSettings,
        previous: Sequence[DecodedSlice],
        frames_left: int,
        workers: Workers,
        progress: Progress,
    ) -> CodedVoxels:
        """Code a slice in this mode. One that the previous frame does not help, as after a cut, is an intra slice."""
        size_log2 = mode.leaf_size_log2
        header = source.header(size_log2, mode.stretch, nonempty_leaves=size_log2 > 0)
        voxels = shrunk_keys(source.voxels, mode.stretch)
        if cause := excess(demand_of(voxels, size_log2), HIGHEST_LEVEL):
            raise CloudError(f"{cause}; lower slice_points")
        if steps := upsampling_log2(size_log2):
            # A coarse voxel stands for 4^steps points, and a squared distance counts 4^steps times as much.
            voxels = morton.ancestors(voxels, steps)
            mode = structs.replace(mode, leaf_size_log2=size_log2 - steps, lagrangian=mode.lagrangian / 16**steps)
        prediction = None
        uses = 1
        if previous and "low_bits" not in source.exact_units:
            progress("motion")
            prediction = find_prediction(
                header, source.transform, voxels, previous, self._prior, mode.lagrangian, workers
            )
        if prediction:
            inherited = inheritable(prediction.earlier, size_log2)
            uses = 0 if inherited and (inherited.latent_q or not mode.latents) else frames_left
        return code_slice(
            header, self._prior, prediction, Fitter(source.voxels, voxels, uses, mode, workers, progress), workers
        )
