"""The encoder's choices for one slice of the main profile: its leaves, y, z and threshold."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tmnf.arrays import Array, Ints, Keys
from tmnf.bitstream.syntax import MAX_SYMBOL
from tmnf.geometry import morton
from tmnf.networks.integer import Evaluation
from tmnf.networks.network import ANALYSIS_UNIT, Layer, Networks, Tensor
from tmnf.networks.reference import Reference
from tmnf.parallel import Workers
from tmnf.profiles.main.encoding.modes import has_a_surface
from tmnf.profiles.main.encoding.octree import Lod, is_surface
from tmnf.profiles.main.encoding.units import Update
from tmnf.profiles.main.encoding.weights import fit_update
from tmnf.profiles.main.settings import MainSettings
from tmnf.profiles.shared.gaussians import best_q, symbol_limit
from tmnf.profiles.shared.threshold import Closure, balance_threshold
from tmnf.progress import Progress

if TYPE_CHECKING:
    from tmnf.profiles.main.encoding.tiles import Fit

_POINT_RATIO = 1.15
_FAST_SAMPLE = 1 << 18
_CLOSURES = {1: Closure(0.0005, 1.15, 0.3), 2: Closure(0.0005, 1.15, 0.3), 3: Closure(0.0027, 1.7, 3)}
"""These are by leaf_size_log2. A surface that was upsampled may close only when it is thick."""


@dataclass(frozen=True, eq=False)
class Fitter:
    """A fitter makes the `Decisions` that lower distortion + lambda x rate."""

    source: Keys
    voxels: Keys
    """This is the source on the coded grid, before any upsampling. `settings` are for that grid too."""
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
        size_log2 = settings.leaf_size_log2
        leaves = morton.ancestors(self.voxels, size_log2)
        searches = (size_log2 or settings.simplify) and settings.octree_search and settings.effort.search_rounds
        if not (searches and is_surface(leaves)):
            return leaves
        from tmnf.profiles.main.encoding.search import search_leaves  # torch takes seconds to import

        return search_leaves(self._fit(networks, reference), leaves)

    def updates(self, lods: list[Lod], child_layers: tuple[Layer, ...]) -> tuple[Update, ...]:
        self.progress("octree")
        if not (self.uses and self.settings.weight_update):
            return ()
        return fit_update(lods, child_layers, self.settings.effort.weight_update_rows, self.uses, self.workers)

    def latents(self, field: Evaluation, leaves: Keys, networks: Networks, reference: Reference) -> Ints:
        self.progress("latents")
        field.tensor(Tensor.SCALES)  # so that the evaluations that are derived from `field` share its first stages
        settings = self.settings
        if settings.latent_refinement and settings.effort.refinement_steps:
            from tmnf.profiles.main.encoding.refine import refine_latents  # torch takes seconds to import

            values = refine_latents(self._fit(networks, reference), leaves)
        else:
            voxels = morton.occupancy(field.grid.keys, self.voxels, settings.leaf_size_log2)
            values = field.given(Tensor.VOXELS, voxels).tensor(Tensor.ANALYSIS) / np.float32(ANALYSIS_UNIT)
        return np.rint(values).clip(-MAX_SYMBOL, MAX_SYMBOL).astype(np.int16)

    def latent_q(self, field: Evaluation, latents: Ints) -> tuple[float, ...]:
        return (best_q(latents, field.tensor(Tensor.SCALES), symbol_limit(latents)),) if self.uses else ()

    def _fit(self, networks: Networks, reference: Reference) -> Fit:
        from tmnf.profiles.main.encoding.tiles import Fit

        return Fit(self.voxels, networks, reference, self.latent_quality, self.settings, self.workers, self.progress)

    def threshold(self, nodes: Keys, logits: Array) -> float:
        self.progress("threshold")
        settings = self.settings
        trials = settings.effort.threshold_trials
        closure = None
        if has_a_surface(self.source) and not settings.stretch:
            closure = _CLOSURES[settings.leaf_size_log2]
            closure = closure._replace(most=settings.max_point_ratio or closure.most)
            if settings.preset == "fast":
                closure = closure._replace(sample=_FAST_SAMPLE)
        most = settings.max_point_ratio or _POINT_RATIO
        threads = self.workers.threads
        return balance_threshold(self.source, nodes, logits, True, most, trials, threads, settings.stretch, closure)
