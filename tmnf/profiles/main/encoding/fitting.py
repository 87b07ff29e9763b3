"""The encoder's choices for one slice of the main profile: its leaves, y, z and threshold."""

from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Array, Floats, Ints, Keys
from tmnf.bitstream.syntax import MAX_SYMBOL
from tmnf.geometry import morton
from tmnf.networks.integer import Evaluation
from tmnf.networks.network import ANALYSIS_UNIT, Layer, Networks, Tensor
from tmnf.networks.reference import Reference
from tmnf.parallel import Workers
from tmnf.profiles.main.encoding.octree import Lod, is_surface
from tmnf.profiles.main.encoding.units import Update
from tmnf.profiles.main.encoding.weights import fit_update
from tmnf.profiles.main.settings import MainSettings
from tmnf.profiles.shared.gaussians import best_q, symbol_limit
from tmnf.profiles.shared.threshold import balance_threshold
from tmnf.progress import Progress


@dataclass(frozen=True, eq=False)
class Fitter:
    """A fitter makes the `Decisions` that lower distortion + lambda x rate."""

    source: Keys
    voxels: Keys
    """This is the source on the coded grid."""
    uses: int
    """The slice's q and y will serve this many slices. At 0 it sends none."""
    settings: MainSettings
    workers: Workers
    progress: Progress
    sparse_lods: None = None

    @property
    def sends_parameters(self) -> bool:
        return self.uses > 0

    @property
    def latent_quality(self) -> int | None:
        return self.settings.latent_quality if self.settings.latents else None

    def leaves(self, networks: Networks, reference: Reference) -> Keys:
        settings = self.settings
        own = morton.ancestors(self.voxels, settings.leaf_size_log2)
        if not (
            settings.leaf_size_log2 and settings.octree_search and settings.effort.search_rounds and is_surface(own)
        ):
            return own
        from tmnf.profiles.main.encoding.search import search_leaves  # torch takes seconds to import

        return search_leaves(self.voxels, networks, reference, settings, self.workers, self.progress)

    def updates(self, lods: list[Lod], child_layers: tuple[Layer, ...]) -> tuple[Update, ...]:
        self.progress("octree")
        if not (self.uses and self.settings.weight_update):
            return ()
        return fit_update(lods, child_layers, self.settings.effort.weight_update_rows, self.uses, self.workers)

    def latents(self, field: Evaluation) -> Ints:
        self.progress("latents")
        settings = self.settings
        field.tensor(Tensor.SCALES)  # so that `field` keeps what does not depend on the voxels
        field = field.given(Tensor.VOXELS, morton.occupancy(field.grid.keys, self.voxels, settings.leaf_size_log2))
        values: Floats = field.tensor(Tensor.ANALYSIS) / np.float32(ANALYSIS_UNIT)
        if settings.latent_refinement and settings.effort.refinement_steps:
            from tmnf.profiles.main.encoding.refine import refine_latents  # torch takes seconds to import

            values = refine_latents(field, values, settings, self.workers, self.progress)
        return np.rint(values).clip(-MAX_SYMBOL, MAX_SYMBOL).astype(np.int16)

    def latent_q(self, field: Evaluation, latents: Ints) -> tuple[float, ...]:
        channels = zip(latents.T, field.tensor(Tensor.SCALES).T, strict=True)
        return tuple(best_q(*channel, symbol_limit(latents)) for channel in channels) if self.uses else ()

    def threshold(self, leaves: Keys, logits: Array) -> float:
        self.progress("threshold")
        settings = self.settings
        trials = settings.effort.threshold_trials
        return balance_threshold(
            self.source, leaves, logits, True, settings.max_point_ratio, trials, self.workers.threads, settings.stretch
        )
