"""Refining the latents by gradient descent on D + lambda R, for the cloud that is being coded."""

from collections.abc import Callable

import numpy as np
import torch

from tmnf.arrays import Floats, Keys
from tmnf.fitting.device import floats
from tmnf.fitting.rate import relaxed_rounding
from tmnf.geometry import morton
from tmnf.networks.network import Tensor
from tmnf.profiles.main.encoding.costs import Costs
from tmnf.profiles.main.encoding.tiles import Fit, Tile

_HALO = 1
_LEARNING_RATE = 0.1
_FIRST_TEMPERATURE = 0.5
_LAST_TEMPERATURE = 0.08


def refine_latents(fit: Fit, leaves: Keys) -> Floats:
    """Return better latents than the analysis proposes, not yet rounded, with a row for each leaf."""
    steps = fit.settings.effort.refinement_steps
    all_flags = morton.occupancy(fit.parents.keys, leaves)

    def refine(tile: Tile, costs: Costs, on_step: Callable[[], None]) -> Floats:
        device = costs.adjacent.device
        flags = floats(all_flags[tile.rows], device)
        field = costs.with_source(costs.field(flags))
        latents = field.tensor(Tensor.ANALYSIS).requires_grad_()
        rng = np.random.default_rng(int(tile.rows[0]))
        optimiser = torch.optim.Adam([latents], _LEARNING_RATE, betas=(0.8, 0.95))
        for temperature in np.geomspace(_FIRST_TEMPERATURE, _LAST_TEMPERATURE, steps):
            relaxed = relaxed_rounding(latents, floats(rng.logistic(size=latents.shape), device), temperature)
            below = latents.detach().floor()
            bits = costs.latent_bits(field, below).lerp(costs.latent_bits(field, below + 1), relaxed - below).sum()
            field.replace(Tensor.LATENTS, relaxed)
            loss = costs.distortion(costs.kept(field)).sum() + fit.settings.lagrangian * bits
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            on_step()
        by_cell = costs.spread(field, latents.detach()).view(len(flags), 8, -1)
        return by_cell[tile.core][flags[tile.core] > 0].cpu().numpy()

    return np.concatenate(fit.by_tile(refine, steps, _HALO, "refining latents"))
