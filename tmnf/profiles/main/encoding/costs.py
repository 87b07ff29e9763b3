"""The distortion and the rate of a choice of leaves and latents in a scene, cell by cell and differentiably."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch

from tmnf.arrays import Array
from tmnf.bitstream.tables import SCALES_PER_OCTAVE, UNIT_SCALE
from tmnf.fitting.device import floats
from tmnf.fitting.distortion import Source
from tmnf.fitting.rate import gaussian_bits
from tmnf.networks import reference
from tmnf.networks.floating import FloatEvaluation, FloatLod, FloatNetwork, Observer, float_model
from tmnf.networks.network import CONTEXT, Networks, Tap, Tensor, context_condition
from tmnf.networks.units import input_units
from tmnf.profiles.main.encoding.scene import Nodes, Scene


class Models(NamedTuple):
    """These are the float models of a slice's networks. Leaves of one voxel have an empty field."""

    context: FloatNetwork
    field: FloatNetwork
    observe: Observer | None = None

    @classmethod
    def of(cls, networks: Networks, leaf_size_log2: int, device: torch.device) -> Models:
        field = networks.get(leaf_size_log2, {}) if leaf_size_log2 else {}
        return cls(float_model(networks.get(CONTEXT, {}), device), float_model(field, device))


class Field(FloatEvaluation):
    """This is a field on one choice of leaves."""

    rows: torch.Tensor
    """These are the cells that are leaves."""


class Costs:
    """This measures choices in one scene. A choice of leaves is `flags`: a row of eight 0s and 1s for each parent.

    A parent without a leaf is absent.
    """

    def __init__(
        self,
        scene: Scene,
        models: Models,
        latent_quality: int | None,
        device: torch.device,
        sharpness: float = 1,
    ) -> None:
        """`sharpness` is a factor on the field's logits."""

        def tensor(values: Array) -> torch.Tensor:
            return torch.from_numpy(values).to(device)

        def natural(taps: Mapping[Tap, Array]) -> dict[Tap, torch.Tensor]:
            return {tap: tensor(values) / reference.UNIT for tap, values in taps.items()}

        def lod(nodes: Nodes) -> FloatLod:
            return FloatLod(tensor(nodes.neighbours), nodes.window, natural(nodes.reference))

        size_log2 = scene.leaf_size_log2
        self.models = models
        self._sharpness = sharpness
        self.has_latents = latent_quality is not None
        self.adjacent = tensor(scene.adjacent)
        self.source = Source(tensor(scene.distances), self.adjacent)
        self.own_flags = self.source.distances.view(len(self.adjacent), 8, -1).amin(dim=2) == 0
        self._context_lod = lod(scene.context)
        self._field_lod = scene.field and lod(scene.field)
        self._candidates = natural(scene.candidates)
        self._upper_flags = tensor(scene.upper_flags).float()
        self._parent_places = tensor(np.flatnonzero(scene.upper_flags)[: len(self.adjacent)])
        conditions = [
            context_condition(size_log2 + up, size_log2, latent_quality) for up in range(len(scene.lod_sizes))
        ]
        condition = np.repeat(conditions, scene.lod_sizes, axis=0) / input_units(is_field=False)[Tensor.CONDITION]
        self._condition = floats(condition, device)

    def octree_bits(self, flags: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the bits of each cell, with an eighth of those of its parent's flag, and the sum over all LoDs."""
        present = _present(flags)
        upper = self._upper_flags.view(-1).index_copy(0, self._parent_places, present[:, 0]).view(-1, 8)
        decisions = torch.cat([flags, upper])
        coded = torch.nn.functional.pad(present, (0, 0, 0, len(upper)), value=1)
        inputs: dict[int, torch.Tensor] = {Tensor.OCCUPANCY: coded.detach(), Tensor.CONDITION: self._condition}
        parent = FloatEvaluation(self.models.context, self._context_lod, inputs, self.models.observe).tensor(
            Tensor.PARENT
        )
        child = self.models.context[Tensor.CHILD]
        decided, inherited, *others = child.taps
        parts = [self._context_lod.earlier(decisions, decided.window), parent.view(-1, inherited.channels)]
        logits = child(parts + [self._candidates[tap] for tap in others], self.models.observe).view(-1, 8)
        bits = (torch.nn.functional.softplus(logits) - decisions * logits) * (coded / math.log(2))
        own, above = bits.split([len(flags), len(upper)])
        return own + above.reshape(-1)[self._parent_places, None] / 8, bits.sum()

    def field(self, flags: torch.Tensor, latents: torch.Tensor | None = None) -> Field:
        """Return the field on these leaves. `latents` has a row for each cell."""
        assert self._field_lod
        network = self.models.field
        taps = [tap for stage in network.values() for tap in stage.taps]
        rows = flags.detach().view(-1).nonzero()[:, 0]
        occupancy = flags.view(-1, 1).index_select(0, rows)
        lod = self._field_lod.only(rows, flags, taps)
        condition = self._condition[:1, -2:].expand(len(lod), -1)
        field = Field(network, lod, {Tensor.OCCUPANCY: occupancy, Tensor.CONDITION: condition}, self.models.observe)
        field.rows = rows
        if not self.has_latents:
            channels = max((tap.channels for tap in taps if tap.tensor == Tensor.LATENTS), default=0)
            field.tensors[Tensor.LATENTS] = flags.new_zeros(len(lod), channels)
        elif latents is not None:
            field.tensors[Tensor.LATENTS] = latents.index_select(0, rows)
        return field

    def spread(self, field: Field, values: torch.Tensor) -> torch.Tensor:
        """Return a tensor of the field with a row for each cell."""
        return values.new_zeros(8 * len(self.adjacent), values.shape[1]).index_copy_(0, field.rows, values)

    def with_source(self, field: Field) -> Field:
        """Show a field the source's voxels, which its analysis needs."""
        distances = self.source.distances.view(8 * len(self.adjacent), -1).index_select(0, field.rows)
        field.tensors[Tensor.VOXELS] = (distances == 0).float()
        return field

    def latent_bits(self, field: Field, latents: torch.Tensor) -> torch.Tensor:
        """Return the bits of each of these latents."""
        scales = UNIT_SCALE + SCALES_PER_OCTAVE * field.tensor(Tensor.SCALES)
        return gaussian_bits(latents, scales) * field.tensors[Tensor.OCCUPANCY]

    def cell_latent_bits(self, field: Field) -> torch.Tensor | float:
        """Return the bits of the field's own latents, in each cell."""
        if not self.has_latents:
            return 0
        bits = self.latent_bits(field, field.tensors[Tensor.LATENTS]).sum(dim=1, keepdim=True)
        return self.spread(field, bits).view(-1, 8)

    def kept(self, field: Field) -> torch.Tensor:
        """Return the probability of each voxel of each parent."""
        kept = (field.tensor(Tensor.LOGITS) * self._sharpness).sigmoid_() * field.tensors[Tensor.OCCUPANCY]
        return self.spread(field, kept).view(len(self.adjacent), -1)

    def distortion(self, kept: torch.Tensor) -> torch.Tensor:
        """Return each cell's distortion in square voxels, with the price of its holes."""
        errors, holes = self.source(kept)
        return errors.add(holes, alpha=self.source.terms.hole_price)

    def __call__(self, flags: torch.Tensor, field: Field | None, lagrangian: float) -> torch.Tensor:
        """Return D + lambda R for each cell. `field` is on these leaves, and has its latents."""
        bits = self.octree_bits(flags)[0] + (self.cell_latent_bits(field) if field else 0)
        return self.distortion(self.kept(field) if field else flags).add(bits, alpha=lagrangian)


def _present(flags: torch.Tensor) -> torch.Tensor:
    """Return 1 for each parent with a leaf. Its gradient is that of the flags whose flip would change it."""
    counts = flags.detach().sum(dim=1, keepdim=True)
    decisive = counts == flags.detach()
    return counts.clamp(max=1) + ((flags - flags.detach()) * decisive).sum(dim=1, keepdim=True)
