"""Octree search: the leaves that are coded need not be the source's own.

A leaf that holds few source voxels costs bits and saves little distortion, and an empty cell that is made a leaf can
move the field's surface closer to the source. Each round uses the gradient of D + lambda R to propose flips that are
some cells apart. It measures the cost with all of them made, attributes each cell's change in cost to the nearest
flip, and keeps the flips that lowered the cost.
"""

import functools
from collections.abc import Callable

import numpy as np

from tmnf.arrays import Bools, Floats, Ints, Keys
from tmnf.fitting.device import torch_device
from tmnf.fitting.distortion import Source
from tmnf.geometry import morton
from tmnf.geometry.neighbours import ADJACENT, MAX_RADIUS_SQUARED, Grid, Window
from tmnf.networks.floating import float_model
from tmnf.networks.network import CONTEXT, Networks
from tmnf.networks.reference import Reference
from tmnf.parallel import Workers
from tmnf.profiles.main.dense import Context
from tmnf.profiles.main.encoding.leaf_costs import DistortionCosts, RateCosts
from tmnf.profiles.main.encoding.tiles import Tile, fit_tiles
from tmnf.profiles.main.settings import MainSettings
from tmnf.progress import Progress

_TILE_PARENTS = 4096
_HALO = 2
_SPACING = Window(10)
_REACH = Window(MAX_RADIUS_SQUARED)
"""The flips of one round lie outside each other's `_SPACING`. A flip's effect is measured within its `_REACH`."""
_TABU_ROUNDS = 6
"""A cell that was tried is not tried again for this many rounds, and one more for each bit that the flip lost."""
_MIN_NEIGHBOURS = 5
"""A flip needs this many adjacent leaves. The distortion caps distances, so it would let isolated points be dropped."""


def search_leaves(
    source: Keys, networks: Networks, reference: Reference, settings: MainSettings, workers: Workers, progress: Progress
) -> Keys:
    """Return leaves for which the field without latents has a lower D + lambda R than for the source's own."""
    size_log2 = settings.leaf_size_log2
    rounds = settings.effort.search_rounds
    context = Context(networks[CONTEXT], size_log2, reference)
    parents = Grid(morton.ancestors(source, size_log2 + 1))
    voxels = morton.occupancy(morton.children(parents.keys), source, size_log2).reshape(len(parents), 8, -1)

    def search(tile: Tile, on_step: Callable[[], None]) -> Bools:
        cells = Grid(morton.children(parents.keys[tile.rows]))
        inside = voxels[tile.rows].reshape(len(cells), -1)
        target = Source.of(size_log2, inside, cells.neighbours(np.arange(len(cells)), ADJACENT))
        upper_cells = Grid(morton.children(morton.ancestors(cells.keys, 2)))
        state = _Search(
            DistortionCosts(field, cells, target, reference.get(size_log2), device),
            RateCosts(context, model, cells, size_log2, device),
            RateCosts(context, model, upper_cells, size_log2 + 1, device),
            settings.lagrangian,
            tile.core,
        )
        for _ in range(rounds):
            state.run_round()
            on_step()
        return state.chosen.reshape(-1, 8)[tile.core]

    with torch_device(settings.device, threads=1) as device:
        model = float_model(networks[CONTEXT], device)
        field = float_model(networks[size_log2], device)
        report = functools.partial(progress, "searching the octree")
        chosen = fit_tiles(parents, _TILE_PARENTS, _HALO, search, rounds, report, workers)
    return morton.descendants(parents.keys, np.concatenate(chosen))


class _Search:
    """A search holds the chosen leaves of one tile, and improves them round by round.

    A flip that removes a parent's last child also changes the LoD above, whose bits `upper_rate` measures.
    """

    def __init__(
        self, distortion: DistortionCosts, rate: RateCosts, upper_rate: RateCosts, lagrangian: float, core: slice
    ) -> None:
        self._distortion = distortion
        self._rate = rate
        self._upper_rate = upper_rate
        self._lagrangian = lagrangian
        self._parent_rows = morton.find(upper_rate.cells.keys, rate.cells.keys >> 3)
        self.chosen: Bools = np.count_nonzero(distortion.source.voxels, axis=1) > 0
        self._tabu = np.full(len(self.chosen), np.inf)  # rounds until a cell may be tried
        self._tabu.reshape(-1, 8)[core] = 0

    def run_round(self) -> None:
        """Propose flips, measure them, and keep those that lower D + lambda R."""
        chosen = self.chosen
        cells = self._rate.cells
        lagrangian = self._lagrangian
        self._tabu -= 1
        neighbours = np.append(chosen, False)[self._distortion.source.adjacent].sum(axis=1) - chosen
        allowed = (self._tabu < 0) & (neighbours >= _MIN_NEIGHBOURS)
        if not allowed.any():
            return
        errors = self._distortion(chosen, with_gradients=True)
        bits = self._rate(chosen, with_gradients=True)
        gradients = errors.gradients + lagrangian * bits.gradients
        flips = _spaced_flips(cells, np.where(allowed, np.where(chosen, -gradients, gradients), np.inf))
        trial = chosen.copy()
        trial[flips] ^= True
        change = self._distortion(trial).cells - errors.cells + lagrangian * (self._rate(trial).cells - bits.cells)
        by_flip = _change_by_flip(cells, flips, change) + lagrangian * self._upper_rate_changes(flips, trial)
        chosen[flips[by_flip < 0]] ^= True
        self._tabu[flips] = _TABU_ROUNDS + np.maximum(by_flip, 0) / lagrangian

    def _upper_rate_changes(self, flips: Ints, trial: Bools) -> Floats:
        """Return the change in the bits of the LoD above that each flip causes."""
        cells = self._upper_rate.cells
        rows = self._parent_rows
        before, after = (np.bincount(rows[chosen], minlength=len(cells)) > 0 for chosen in (self.chosen, trial))
        by_flip = np.zeros(len(flips))
        emptying = (before != after)[rows[flips]]
        if emptying.any():
            change = self._upper_rate(after).cells - self._upper_rate(before).cells
            by_flip[emptying] = _change_by_flip(cells, rows[flips[emptying]], change)
        return by_flip


def _spaced_flips(grid: Grid, scores: Floats) -> Ints:
    """Pick cells with negative scores greedily, the lowest first, so that none is within another's `_SPACING`."""
    rows = np.flatnonzero(scores < 0)
    rows = rows[np.argsort(scores[rows], kind="stable")]
    blocked = np.zeros(len(grid) + 1, bool)
    picked = []
    for row, around in zip(rows.tolist(), grid.neighbours(rows, _SPACING), strict=True):
        if not blocked[row]:
            picked.append(row)
            blocked[around] = True
    return np.array(picked, np.intp)


def _change_by_flip(grid: Grid, flips: Ints, change: Floats) -> Floats:
    """Return for each flip the sum of `change` over the cells that are nearer to it than to any other flip."""
    around = grid.neighbours(flips, _REACH)
    nearest_flip = np.full(len(grid) + 1, len(flips))
    for offset in np.argsort(-(_REACH.offsets**2).sum(axis=1), kind="stable"):
        nearest_flip[around[:, offset]] = np.arange(len(flips))
    return np.bincount(nearest_flip[:-1], change, len(flips) + 1)[:-1].astype(float)
