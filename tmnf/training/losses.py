"""What each network is trained to minimise, for one node."""

from dataclasses import dataclass

import numpy as np
import torch

from tmnf.arrays import Array
from tmnf.bitstream.tables import SCALES_PER_OCTAVE, UNIT_SCALE
from tmnf.fitting.device import floats
from tmnf.fitting.distortion import expected_d1
from tmnf.fitting.rate import decision_bits, gaussian_bits
from tmnf.networks import reference
from tmnf.networks.floating import FloatEvaluation, FloatNetwork, Observer
from tmnf.networks.network import OF_THE_REFERENCE, Tensor
from tmnf.training.batches import ContextBatch, FieldBatch, Gathered
from tmnf.training.recipes import LATENT_CHANNELS, Recipe

MAX_QUALITY = 255
SHARE_WITHOUT_LATENTS = 0.4
_NO_VOXEL = -12.0
"""This is the logit of each voxel in a cell that is not a leaf."""


@dataclass(frozen=True)
class Objective:
    """An objective gives a network's training loss on a batch.

    Networks are trained in natural units: logits in nats, scales in octaves, and latent_quality from 0 to 1.
    """

    recipe: Recipe
    network: FloatNetwork
    device: torch.device
    observe: Observer | None = None

    def __call__(self, batch: ContextBatch | FieldBatch, progress: float, rng: np.random.Generator) -> torch.Tensor:
        """Return the mean loss of a node. `progress` runs from 0 to 1 over a training from scratch."""
        return self._context(batch) if isinstance(batch, ContextBatch) else self._field(batch, progress, rng)

    def _floats(self, values: Array) -> torch.Tensor:
        return floats(values, self.device)

    def _evaluation(self, gathered: Gathered, adjacent: Array) -> FloatEvaluation:
        taps = {(name, tap): self._floats(values).reshape(-1, tap.width) for (name, tap), values in gathered.items()}
        for (_, tap), values in taps.items():
            if tap.tensor in OF_THE_REFERENCE:
                values /= reference.UNIT
        rows = torch.from_numpy(adjacent).to(self.device, torch.int64)
        return FloatEvaluation(self.network, taps, {}, lambda _: rows, self.observe)

    def _context(self, batch: ContextBatch) -> torch.Tensor:
        logits = self._evaluation(batch.gathered, np.empty(0, int)).tensor(Tensor.CHILD)
        return decision_bits(logits.reshape(-1, 8), self._floats(batch.children)) / len(batch.children)

    def _field(self, batch: FieldBatch, progress: float, rng: np.random.Generator) -> torch.Tensor:
        recipe = self.recipe
        leaves = len(batch.source.voxels)
        adjacent = batch.source.adjacent
        is_leaf = self._floats(batch.is_leaf[:, None])
        evaluation = self._evaluation(
            batch.gathered, np.where(np.append(batch.is_leaf, False)[adjacent], adjacent, leaves)
        )
        voxels = evaluation.tensors[Tensor.VOXELS] = self._floats(batch.source.voxels)
        with_latents = rng.uniform() > SHARE_WITHOUT_LATENTS
        quality = rng.uniform()
        evaluation.tensors[Tensor.CONDITION] = self._floats(np.tile([1, quality], (leaves, 1)) * with_latents)
        evaluation.tensors[Tensor.LATENTS] = voxels.new_zeros(leaves, LATENT_CHANNELS)
        loss = voxels.new_zeros(())
        if with_latents:
            values = evaluation.tensor(Tensor.ANALYSIS)
            noisy = values + self._floats(rng.uniform(-0.5, 0.5, values.shape))
            # Noise and the rate term are phased in. At full strength from the start, the field would ignore z for good.
            rounded = values + (values.round() - values).detach()
            evaluation.tensors[Tensor.LATENTS] = values.lerp(noisy, progress / 0.1) if progress < 0.1 else rounded
            low, high = recipe.lagrangians
            lagrangian = low * (high / low) ** quality * min(1, 0.003 + (progress / 0.25) ** 2)
            bits = gaussian_bits(noisy, UNIT_SCALE + SCALES_PER_OCTAVE * evaluation.tensor(Tensor.SCALES))
            loss = lagrangian * (bits * is_leaf).sum()
        logits = torch.addcmul(_NO_VOXEL * (1 - is_leaf), evaluation.tensor(Tensor.LOGITS), is_leaf)
        # Cross-entropy finds the surface; expected D1 alone has no gradient where the sigmoid saturates.
        loss = loss + decision_bits(logits, voxels) * recipe.cross_entropy * max(1, 6 - progress / 0.04)
        return (loss + expected_d1(logits.sigmoid(), batch.source, recipe.point_cost) * min(1, progress / 0.2)) / leaves
