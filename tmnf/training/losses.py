"""What the networks are trained to minimise on a batch, and the round of octree search that follows each step.

The networks learn from searched leaves, so they and the search adapt to each other.
"""

from typing import NamedTuple

import torch

from tmnf.fitting.rate import decision_bits
from tmnf.networks.network import Tensor
from tmnf.profiles.main.encoding.costs import Costs, Field, Models
from tmnf.profiles.main.encoding.flips import Search
from tmnf.training.batches import Batch
from tmnf.training.recipes import Recipe

_SEARCH_BEGINS = 0.06
_WARM_UP = 0.15
_LATENT_RAMP = 0.5
"""These are shares of the training of a new field. The latents' price rises last, or they would fall idle early."""
_CONTEXT_VISITS = 4
"""The context network learns only from a batch's last visits. It would memorise the leaves, and stall their search."""
_TOLERANCE = 0.7
"""This is that of `Search`. It is below the encoder's, since the networks learn from the early rounds too."""
_NOISY_BIT = 0.5
"""Uniform noise overstates the bits of latents that are mostly 0. Charged in full, most channels would fall idle."""
_LEAST_BITS = 1.0
"""This many bits for each parent keep the weight of a flat piece bounded."""


class Figures(NamedTuple):
    """These describe one step, for each point of the source."""

    octree_bits: torch.Tensor
    latent_bits: torch.Tensor
    errors: torch.Tensor
    holes: torch.Tensor
    points: torch.Tensor
    changed_leaves: torch.Tensor
    accepted_flips: torch.Tensor


class SearchedBatch:
    """This is a batch on the device, with the leaves that the search has reached in it."""

    def __init__(self, recipe: Recipe, batch: Batch, models: Models, device: torch.device) -> None:
        self._recipe = recipe
        self._lagrangian = batch.lagrangian
        self._is_searched = batch.is_searched
        self._costs = Costs(batch.scene, models, batch.latent_quality, device)
        self._visits = 0
        self._own = self._costs.own_flags.float()
        self._search = Search(self._own, self._costs.adjacent, recipe.visits, _TOLERANCE)

    def learn(self, progress: float, is_ending: bool, noise: torch.Generator) -> torch.Tensor:
        """Add this batch's gradients to the weights, search for one round, and return the `Figures` as a tensor.

        While the training `is_ending`, the analysis is fixed, and the rest learns the latents as they are coded.
        """
        costs = self._costs
        self._visits += 1
        context_learns = self._visits > self._recipe.visits - _CONTEXT_VISITS
        for stage in costs.models.context.values():
            for layer in stage.layers:
                layer.weights.requires_grad_(context_learns)
                layer.bias.requires_grad_(context_learns)
        searches = self._is_searched and progress >= _SEARCH_BEGINS
        flags = self._search.flags.detach().requires_grad_(searches)
        cell_bits, octree_bits = costs.octree_bits(flags)
        count = costs.source.point_count
        if not self._recipe.field:
            (octree_bits / (octree_bits.detach() + _LEAST_BITS * len(flags))).backward()
            return torch.nn.functional.pad(octree_bits.detach()[None] / count, (0, len(Figures._fields) - 1))

        # The rate is phased in. At full strength from the start, the field would ignore z for good.
        lagrangian = self._lagrangian * min(1, 0.003 + (progress / _WARM_UP) ** 2)
        field = costs.with_source(costs.field(flags))
        latent_bits = self._analyse(field, progress, is_ending, noise) if costs.has_latents else flags.new_zeros(())
        kept = costs.kept(field)
        errors, holes = costs.source(kept)
        distortion = errors.add(holes, alpha=costs.source.terms.hole_price)
        # Cross-entropy finds the surface. The distortion alone has no gradient where the sigmoid saturates.
        cross_entropy = decision_bits(field.tensor(Tensor.LOGITS), field.tensors[Tensor.VOXELS])
        loss = (
            distortion.sum() * min(1, progress / _WARM_UP)
            + cross_entropy * self._recipe.cross_entropy * max(1, 10 - 10 * progress / _WARM_UP)
            + lagrangian * (octree_bits + latent_bits * min(1, 0.05 + progress / _LATENT_RAMP))
        )
        # BD-rate counts a change of the cost in proportion to the stream's bits, so each batch does too.
        scale = self._lagrangian * (float((octree_bits + latent_bits).detach()) + _LEAST_BITS * len(flags))
        (loss / scale).backward()

        with torch.no_grad():
            if searches:
                assert flags.grad is not None
                latents = costs.spread(field, field.tensors[Tensor.LATENTS])
                before = distortion + lagrangian * (cell_bits + costs.cell_latent_bits(field))
                self._search.run_round(
                    before,
                    scale * flags.grad,
                    lambda trial: costs(trial, costs.field(trial, latents), lagrangian),
                    lagrangian,
                )
            changed, accepted = ((flags != other).sum() for other in (self._own, self._search.flags))
            return (
                torch.stack([octree_bits, latent_bits, errors.sum(), holes.sum(), kept.sum(), changed, accepted])
                / count
            )

    def _analyse(self, field: Field, progress: float, is_ending: bool, noise: torch.Generator) -> torch.Tensor:
        """Give the field the latents that it proposes, and return the bits that they are charged."""
        values = field.tensor(Tensor.ANALYSIS)
        rounded = values.detach().round()
        if is_ending:
            field.tensors[Tensor.LATENTS] = rounded
            return self._costs.latent_bits(field, rounded).sum()
        noisy = values + torch.rand(values.shape, generator=noise, device=values.device) - 0.5
        share = 2 * progress / _WARM_UP
        field.tensors[Tensor.LATENTS] = values.lerp(noisy, share) if share < 1 else rounded + values - values.detach()
        return _NOISY_BIT * self._costs.latent_bits(field, noisy).sum()
