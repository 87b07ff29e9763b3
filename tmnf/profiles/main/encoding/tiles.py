"""Fitting a slice tile by tile, so that memory is bounded and the number of threads changes nothing."""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Bools, Ints, Keys
from tmnf.fitting.device import torch_device
from tmnf.geometry import morton
from tmnf.geometry.neighbours import ADJACENT, Grid
from tmnf.networks.network import CONTEXT, Networks
from tmnf.networks.reference import Reference
from tmnf.parallel import Workers
from tmnf.profiles.main.encoding.costs import Costs, Models
from tmnf.profiles.main.encoding.scene import make_scene
from tmnf.profiles.main.settings import MainSettings
from tmnf.progress import Progress

_TILE_PARENTS = (8192, 8192, 4096, 2048)
"""These are by leaf_size_log2."""
_SHARPNESS = 1.3
"""Logits are scaled up a little, towards the decoder's hard decision."""
_LODS = 2
"""A flip that removes a parent's last child also changes the bits of the LoD above."""


class Tile(NamedTuple):
    """A tile is a part of the parents' LoD that is fitted by itself."""

    rows: Ints
    """These are a run of nodes in Morton order, and a halo of nodes around it that gives it its context."""
    core: slice
    """This is where the run lies in `rows`. Only the run's results are kept."""


@dataclass(frozen=True, eq=False)
class Fit:
    """A fit holds what the search and the refinement need of a slice. Its leaves lie in the source's parents."""

    source: Keys
    networks: Networks
    reference: Reference
    latent_quality: int | None
    settings: MainSettings
    workers: Workers
    progress: Progress

    @functools.cached_property
    def parents(self) -> Grid:
        return Grid(morton.ancestors(self.source, self.settings.leaf_size_log2 + 1))

    def by_tile[T](
        self, fit: Callable[[Tile, Costs, Callable[[], None]], T], steps: int, halo: int, task: str
    ) -> list[T]:
        """Return the result of `fit` for each tile.

        `fit` is given a function to call after each of its `steps`, which reports progress and ends it on Ctrl-C.
        """
        grid = self.parents
        size_log2 = self.settings.leaf_size_log2
        count = -(-len(grid) // _TILE_PARENTS[size_log2])
        if len(grid) > _TILE_PARENTS[size_log2] // 4:
            count += count % 2  # an even number lets two cores finish together
        voxels: Bools = morton.occupancy(grid.keys, self.source, size_log2 + 1)
        field = self.networks[size_log2] if size_log2 else {}
        taps = [{name: stage.taps for name, stage in each.items()} for each in (self.networks[CONTEXT], field)]
        done = 0
        lock = threading.Lock()

        def on_step() -> None:
            nonlocal done
            self.workers.check()
            with lock:
                done += 1
                self.progress(task, done / (steps * count))

        def fit_run(run: Ints) -> T:
            rows = run
            for _ in range(halo):
                rows = np.unique(grid.neighbours(rows, ADJACENT))
                rows = rows[rows < len(grid)]
            first = int(np.searchsorted(rows, run[0]))
            scene = make_scene(grid.keys[rows], voxels[rows], size_log2, taps[0], taps[1], self.reference, _LODS)
            costs = Costs(scene, models, self.latent_quality, device, _SHARPNESS)
            return fit(Tile(rows, slice(first, first + len(run))), costs, on_step)

        with torch_device(self.settings.device, threads=1) as device:
            models = Models.of(self.networks, size_log2, device)
            return self.workers.map(fit_run, np.array_split(np.arange(len(grid)), count))
