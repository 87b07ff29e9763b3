"""Coding one slice of the main profile, stage by stage, with the decoder's integer code.

Floating point only proposes: `Decisions` gives each stage its choice. The same choices give the same bytes anywhere.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from tmnf.arrays import Array, Ints, Keys
from tmnf.bitstream import syntax
from tmnf.bitstream.levels import HIGHEST_LEVEL, Demand
from tmnf.bitstream.stream import CodedSlice
from tmnf.geometry import morton
from tmnf.networks.integer import Evaluation
from tmnf.networks.network import CONTEXT, Layer, Networks, Tensor, decoder_weights
from tmnf.networks.prior import Prior
from tmnf.networks.reference import Reference
from tmnf.parallel import Workers
from tmnf.profiles.interface import DecodedSlice
from tmnf.profiles.main.decoding.parameters import Parameters, starting_parameters
from tmnf.profiles.main.decoding.weights import apply_update
from tmnf.profiles.main.dense import Context
from tmnf.profiles.main.encoding.octree import Lod, encode_octree, split_lods
from tmnf.profiles.main.encoding.prediction import Prediction
from tmnf.profiles.main.encoding.units import Update, Vectors, latents_unit, motion_unit, update_unit
from tmnf.profiles.main.field import evaluate_field, last_field, latent_scales, with_latents
from tmnf.profiles.main.upsampling import before_upsampling
from tmnf.profiles.shared.voxels import kept_voxels


class Decisions(Protocol):
    """Each method makes one choice, from the results of the earlier stages."""

    @property
    def sends_parameters(self) -> bool:
        """If this is False, the slice has neither q nor y, so it inherits them where it can."""

    @property
    def sparse_lods(self) -> int | None:
        """None takes the cheaper mode for each LoD."""

    @property
    def latent_quality(self) -> int | None:
        """None sends no latents."""

    def leaves(self, networks: Networks, reference: Reference) -> Keys: ...

    def updates(self, lods: list[Lod], child_layers: tuple[Layer, ...]) -> tuple[Update, ...]: ...

    def latents(self, field: Evaluation, leaves: Keys, networks: Networks, reference: Reference) -> Ints: ...

    def latent_q(self, field: Evaluation, latents: Ints) -> tuple[float, ...]: ...

    def threshold(self, nodes: Keys, logits: Array) -> float: ...


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fitted state records all the choices that were made for a slice."""

    leaves: Keys
    motion: tuple[Vectors, ...] | None = None
    """An intra slice has None."""
    updates: tuple[Update, ...] = ()
    sparse_lods: int | None = None
    latent_quality: int | None = None
    latents: Ints | None = None
    latent_q: tuple[float, ...] = ()
    """This is empty where the slice inherits its q."""
    threshold: float = 0.0


class CodedVoxels(NamedTuple):
    decoded: DecodedSlice
    """This is what the decoder will make of the slice."""
    demand: Demand
    fitted: Fitted


class _CodedOctree(NamedTuple):
    unit: syntax.Octree
    updates: tuple[Update, ...]
    y: syntax.WeightUpdate | None
    networks: Networks
    """These have the update."""


class _FilledLeaves(NamedTuple):
    voxels: Keys
    threshold: float = 0.0
    latents: Ints | None = None
    latent_q: tuple[float, ...] = ()
    z: syntax.Latents | None = None


def code_slice(
    header: syntax.SliceHeader, prior: Prior, prediction: Prediction | None, decisions: Decisions, workers: Workers
) -> CodedVoxels:
    first = before_upsampling(header)
    size_log2 = first.leaf_size_log2
    reference = prediction.reference if prediction else {}
    earlier = prediction.earlier if prediction else None
    start = starting_parameters(prior, earlier, header.leaf_size_log2, decisions.sends_parameters)
    leaves = decisions.leaves(start.networks, reference)
    octree = _code_octree(first, leaves, start.networks, reference, decisions, workers)
    filled = _FilledLeaves(leaves)
    demand = Demand.of_leaves(len(leaves), size_log2)._replace(weights=decoder_weights(octree.networks))
    if size_log2:
        quality = decisions.latent_quality
        field = evaluate_field(octree.networks[size_log2], size_log2, leaves, quality, reference, workers)
        latents = None if quality is None else decisions.latents(field, leaves, octree.networks, reference)
        last = last_field(with_latents(field, latents), octree.networks, header.leaf_size_log2, HIGHEST_LEVEL, workers)
        filled = _fill_leaves(header, field, last, latents, start.latent_q, decisions)
        volume = max(len(each.grid) * each.network[Tensor.LOGITS].channels for each in (field, last))
        demand = demand._replace(leaf_voxels=volume)
    q = tuple(update.q for update in octree.updates) + filled.latent_q
    coded = CodedSlice(
        header=header,
        q=syntax.QFloats(q_count=len(q), q=q) if q else None,
        threshold=syntax.Threshold(threshold=filled.threshold) if size_log2 else None,
        motion=motion_unit(prediction.vectors) if prediction else None,
        reference=syntax.ReferenceSlice(reference_index=prediction.slice_index)
        if prediction and prediction.slice_index
        else None,
        octree=octree.unit,
        y=octree.y,
        z=filled.z,
    )
    fitted = Fitted(
        leaves=leaves,
        motion=prediction.vectors if prediction else None,
        updates=octree.updates,
        sparse_lods=octree.unit.sparse_lods,
        latent_quality=decisions.latent_quality,
        latents=filled.latents,
        latent_q=filled.latent_q,
        threshold=filled.threshold,
    )
    parameters = Parameters(octree.networks, filled.latent_q or start.latent_q)
    return CodedVoxels(DecodedSlice(coded, filled.voxels, parameters), demand, fitted)


def _code_octree(
    header: syntax.SliceHeader,
    leaves: Keys,
    networks: Networks,
    reference: Reference,
    decisions: Decisions,
    workers: Workers,
) -> _CodedOctree:
    def lods_with(networks: Networks) -> list[Lod]:
        context = Context(networks[CONTEXT], header.leaf_size_log2, reference, decisions.latent_quality)
        return split_lods(leaves, header.depth, context, workers, decisions.sparse_lods)

    lods = lods_with(networks)
    updates = decisions.updates(lods, networks[CONTEXT][Tensor.CHILD].layers)
    y = update_unit(updates) if updates else None
    if y:
        networks = apply_update(networks, header.leaf_size_log2, y, [update.q for update in updates])
    # The LoDs hold all of the context network but its child stage.
    if any(not update.layer.updated_field_flag and update.layer.updated_tensor != Tensor.CHILD for update in updates):
        lods = lods_with(networks)
    unit = encode_octree(lods, len(leaves), networks[CONTEXT][Tensor.CHILD].layers, workers, decisions.sparse_lods)
    return _CodedOctree(unit, updates, y, networks)


def _fill_leaves(
    header: syntax.SliceHeader,
    field: Evaluation,
    last: Evaluation,
    latents: Ints | None,
    inherited_q: tuple[float, ...],
    decisions: Decisions,
) -> _FilledLeaves:
    z = None
    latent_q: tuple[float, ...] = ()
    if latents is not None and decisions.latent_quality is not None:
        latent_q = decisions.latent_q(field, latents)
        z = latents_unit(latents, latent_scales(field, latent_q or inherited_q), decisions.latent_quality)
    logits = last.tensor(Tensor.LOGITS)
    threshold = decisions.threshold(last.grid.keys, logits)
    kept = kept_voxels(logits, threshold, bool(header.nonempty_leaves_flag))
    return _FilledLeaves(morton.descendants(last.grid.keys, kept), threshold, latents, latent_q, z)
