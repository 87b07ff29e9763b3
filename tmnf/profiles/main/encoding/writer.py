"""Writing a frame of the main profile from its fitted state. The same state gives the same bytes on any machine."""

from dataclasses import dataclass
from functools import cached_property

from tmnf.arrays import Array, Ints, Keys
from tmnf.bitstream import syntax
from tmnf.bitstream.container import CodedFrame
from tmnf.bitstream.levels import Demand, leaf_demand
from tmnf.geometry import morton
from tmnf.geometry.neighbours import Grid
from tmnf.networks.network import CONTEXT, Evaluation, Networks, Tensor, decoder_weights, field_condition
from tmnf.networks.reference import Reference
from tmnf.parallel import Workers
from tmnf.profiles.main.decoding.group import Parameters, latent_scales, no_latents
from tmnf.profiles.main.decoding.motion import decode_reference
from tmnf.profiles.main.decoding.weights import apply_update
from tmnf.profiles.main.dense import Context
from tmnf.profiles.main.encoding.octree import Level, encode_octree, split_levels
from tmnf.profiles.main.encoding.units import Update, Vectors, hash_of, latents_unit, motion_unit, update_unit
from tmnf.profiles.shared.voxels import kept_voxels


@dataclass(eq=False)
class Fitted:
    """All that the encoder decides in floating point."""

    leaves: Keys
    motion: tuple[Vectors, ...] | None = None
    """None for an intra frame."""
    updates: tuple[Update, ...] = ()
    sparse_levels: int | None = None
    """None leaves the modes to the writer, which takes the cheaper ones."""
    latent_quality: int | None = None
    latents: Ints | None = None
    latent_q: tuple[float, ...] = ()
    """Empty where the previous frame's q holds."""
    threshold: float = 0.0


@dataclass(eq=False)
class FrameWriter:
    """Each property is worked out once, from the fields of `fitted` in their order.

    So an encoder can use a property to choose the later fields, and nothing is computed twice.
    """

    header: syntax.Header
    inherited: Parameters
    """The prior's networks, or the previous frame's parameters."""
    previous: Keys | None
    fitted: Fitted
    workers: Workers

    @cached_property
    def _motion(self) -> syntax.Motion | None:
        return None if self.fitted.motion is None else motion_unit(self.fitted.motion)

    @cached_property
    def reference(self) -> Reference:
        if self._motion is None or self.previous is None:
            return {}
        return decode_reference(self._motion, self.previous, self.header.depth, self.header.leaf_size_log2)

    @cached_property
    def levels(self) -> list[Level]:
        """As the networks see them before this frame's update."""
        return self._levels(self.inherited.networks)

    def _levels(self, networks: Networks) -> list[Level]:
        context = Context(networks[CONTEXT], self.header.leaf_size_log2, self.reference)
        return split_levels(self.fitted.leaves, self.header.depth, context, self.workers, self.fitted.sparse_levels)

    @cached_property
    def _y(self) -> syntax.WeightUpdate | None:
        return update_unit(self.fitted.updates) if self.fitted.updates else None

    @cached_property
    def _networks(self) -> Networks:
        networks, q = self.inherited.networks, [update.q for update in self.fitted.updates]
        return apply_update(networks, self.header.leaf_size_log2, self._y, q) if self._y else networks

    @cached_property
    def octree(self) -> syntax.Octree:
        context = self._networks[CONTEXT]
        changed = {name for name, stage in context.items() if stage is not self.inherited.networks[CONTEXT][name]}
        levels = self.levels if changed <= {Tensor.CHILD} else self._levels(self._networks)
        vars(self).pop("levels", None)  # most of the encoder's memory
        layers, fitted = context[Tensor.CHILD].layers, self.fitted
        return encode_octree(levels, len(fitted.leaves), layers, self.workers, fitted.sparse_levels)

    @cached_property
    def field(self) -> Evaluation:
        size_log2, condition = self.header.leaf_size_log2, field_condition(self.fitted.latent_quality)
        grid = Grid(self.fitted.leaves)
        return Evaluation(self._networks[size_log2], grid, condition, self.workers, self.reference.get(size_log2))

    @cached_property
    def logits(self) -> Array:
        latents = no_latents(self.field) if self.fitted.latents is None else self.fitted.latents
        return self.field.given(Tensor.LATENTS, latents).tensor(Tensor.LOGITS)

    @cached_property
    def voxels(self) -> Keys:
        """What the decoder will make of the frame."""
        if not self.header.leaf_size_log2:
            return self.fitted.leaves
        kept = kept_voxels(self.logits, self.fitted.threshold, bool(self.header.nonempty_leaves_flag))
        return morton.descendants(self.fitted.leaves, kept)

    @property
    def parameters(self) -> Parameters:
        """For the next frame to inherit."""
        return Parameters(self._networks, self.fitted.latent_q or self.inherited.latent_q)

    def write(self) -> tuple[CodedFrame, Demand]:
        fitted, size_log2, z = self.fitted, self.header.leaf_size_log2, None
        if fitted.latents is not None and fitted.latent_quality is not None:
            z = latents_unit(fitted.latents, latent_scales(self.field, self.parameters.latent_q), fitted.latent_quality)
        q = tuple(update.q for update in fitted.updates) + fitted.latent_q
        frame = CodedFrame(
            q=syntax.QFloats(q_count=len(q), q=q) if q else None,
            threshold=syntax.Threshold(threshold=fitted.threshold) if size_log2 else None,
            motion=self._motion,
            octree=self.octree,
            y=self._y,
            z=z,
            hash=hash_of(self.voxels, self.header),
        )
        weights = decoder_weights(self._networks, size_log2)
        return frame, leaf_demand(self.header, len(fitted.leaves))._replace(points=len(self.voxels), weights=weights)
