"""Octree search: the leaves that are coded need not be the source's own.

A leaf that the surface only grazes costs bits and says little, and an empty cell, switched on, can pull the field's
surface to where it should be. Each round proposes flips some cells apart, from the gradient of D + lambda R. It
measures the cost with all of them made, credits each cell's change to the nearest flip, and keeps those that gained.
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

_TILE_PARENTS, _HALO = 4096, 2
_SPACING, _REACH = Window(10), Window(MAX_RADIUS_SQUARED)
_REST_ROUNDS = 6
_MIN_NEIGHBOURS = 5
"""A cell is flipped only among this many leaves. The costs cap distances, so they would let isolated points go."""


def search_leaves(
    source: Keys, networks: Networks, reference: Reference, settings: MainSettings, workers: Workers, progress: Progress
) -> Keys:
    """Leaves for which the field without latents has a lower D + lambda R than for the source's own."""
    size_log2, rounds = settings.leaf_size_log2, settings.effort.search_rounds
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
        model, field = float_model(networks[CONTEXT], device), float_model(networks[size_log2], device)
        report = functools.partial(progress, "searching the octree")
        chosen = fit_tiles(parents, _TILE_PARENTS, _HALO, search, rounds, report, workers)
    return morton.descendants(parents.keys, np.concatenate(chosen))


class _Search:
    """Of one tile. A flip that takes a parent's last child also changes the LoD above, whose rate is `upper_rate`."""

    def __init__(
        self, distortion: DistortionCosts, rate: RateCosts, upper_rate: RateCosts, lagrangian: float, core: slice
    ) -> None:
        self._distortion, self._rate, self._upper_rate, self._lagrangian = distortion, rate, upper_rate, lagrangian
        self._parent_rows = morton.find(upper_rate.cells.keys, rate.cells.keys >> 3)
        self.chosen: Bools = np.count_nonzero(distortion.source.voxels, axis=1) > 0
        self._rest = np.full(len(self.chosen), np.inf)  # rounds until a cell may be tried
        self._rest.reshape(-1, 8)[core] = 0

    def run_round(self) -> None:
        chosen, cells, lagrangian = self.chosen, self._rate.cells, self._lagrangian
        self._rest -= 1
        neighbours = np.append(chosen, False)[self._distortion.source.adjacent].sum(axis=1) - chosen
        allowed = (self._rest < 0) & (neighbours >= _MIN_NEIGHBOURS)
        if not allowed.any():
            return
        errors, bits = self._distortion(chosen, with_slopes=True), self._rate(chosen, with_slopes=True)
        slopes = errors.slopes + lagrangian * bits.slopes
        flips = _best_apart(cells, np.where(allowed, np.where(chosen, -slopes, slopes), np.inf))
        trial = chosen.copy()
        trial[flips] ^= True
        change = self._distortion(trial).cells - errors.cells + lagrangian * (self._rate(trial).cells - bits.cells)
        credit = _credit(cells, flips, change) + lagrangian * self._upper_credit(flips, trial)
        chosen[flips[credit < 0]] ^= True
        self._rest[flips] = _REST_ROUNDS + np.maximum(credit, 0) / lagrangian

    def _upper_credit(self, flips: Ints, trial: Bools) -> Floats:
        cells, rows = self._upper_rate.cells, self._parent_rows
        before, after = (np.bincount(rows[chosen], minlength=len(cells)) > 0 for chosen in (self.chosen, trial))
        credit, emptying = np.zeros(len(flips)), (before != after)[rows[flips]]
        if emptying.any():
            change = self._upper_rate(after).cells - self._upper_rate(before).cells
            credit[emptying] = _credit(cells, rows[flips[emptying]], change)
        return credit


def _best_apart(grid: Grid, scores: Floats) -> Ints:
    """Cells with scores below 0, the lowest first, no two of them within each other's `_SPACING`."""
    rows = np.flatnonzero(scores < 0)
    rows = rows[np.argsort(scores[rows], kind="stable")]
    blocked, picked = np.zeros(len(grid) + 1, bool), []
    for row, around in zip(rows.tolist(), grid.neighbours(rows, _SPACING), strict=True):
        if not blocked[row]:
            picked.append(row)
            blocked[around] = True
    return np.array(picked, np.intp)


def _credit(grid: Grid, flips: Ints, change: Floats) -> Floats:
    """For each flip, the sum of `change` over the cells that are nearer to it than to any other."""
    around, owner = grid.neighbours(flips, _REACH), np.full(len(grid) + 1, len(flips))
    for offset in np.argsort(-(_REACH.offsets**2).sum(axis=1), kind="stable"):
        owner[around[:, offset]] = np.arange(len(flips))
    return np.bincount(owner[:-1], change, len(flips) + 1)[:-1].astype(float)
