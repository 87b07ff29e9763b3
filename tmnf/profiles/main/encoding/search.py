"""Octree search: the leaves that are coded need not be the source's own.

Other leaves may be cheaper to code, or may lead the field to a surface that is nearer to the source.
"""

import functools
from collections.abc import Callable

import numpy as np
import torch

from tmnf.arrays import Bools, Keys
from tmnf.fitting.device import floats
from tmnf.geometry import morton
from tmnf.networks.network import Tensor
from tmnf.profiles.main.encoding.costs import Costs
from tmnf.profiles.main.encoding.flips import Search
from tmnf.profiles.main.encoding.tiles import Fit, Tile

_HALO = 2
_TOLERANCE = 1.2


def search_leaves(fit: Fit, leaves: Keys) -> Keys:
    """Return leaves with a lower D + lambda R than these. Any latents are those that the analysis proposes."""
    lagrangian = fit.settings.lagrangian
    rounds = fit.settings.effort.search_rounds * (2 if fit.settings.leaf_size_log2 > 1 else 1)
    start = morton.occupancy(fit.parents.keys, leaves)

    def search(tile: Tile, costs: Costs, on_step: Callable[[], None]) -> Bools:
        state = Search(floats(start[tile.rows], costs.adjacent.device), costs.adjacent, rounds, _TOLERANCE, tile.core)
        for _ in range(rounds):
            flags = state.flags.detach().requires_grad_()
            field = costs.field(flags) if costs.models.field else None
            latents = None
            if field and costs.has_latents:
                field.tensors[Tensor.LATENTS] = costs.with_source(field).tensor(Tensor.ANALYSIS).detach().round()
                latents = costs.spread(field, field.tensors[Tensor.LATENTS])
            before = costs(flags, field, lagrangian)
            (gradient,) = torch.autograd.grad(before.sum(), flags)
            state.run_round(before, gradient, functools.partial(_trial, costs, latents, lagrangian), lagrangian)
            on_step()
        return np.asarray(state.flags[tile.core].cpu().numpy() > 0)

    return morton.descendants(
        fit.parents.keys, np.concatenate(fit.by_tile(search, rounds, _HALO, "searching the octree"))
    )


def _trial(costs: Costs, latents: torch.Tensor | None, lagrangian: float, flags: torch.Tensor) -> torch.Tensor:
    return costs(flags, costs.field(flags, latents) if costs.models.field else None, lagrangian)
