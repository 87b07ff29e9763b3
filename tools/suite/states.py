"""Streams from fitted states, which hold every choice that an encoder makes in floating point.

A state is coded by the codec's own integer stages, so it gives the same bytes on any machine.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from suite.columns import Coder, digest_of
from tmnf.arrays import Array, Ints, Keys
from tmnf.attributes.decoding import attribute_hash
from tmnf.bitstream import syntax
from tmnf.bitstream.attribute_syntax import AttributeHash
from tmnf.bitstream.levels import Demand
from tmnf.bitstream.stream import CodedFrame, CodedSlice
from tmnf.bitstream.writing import write_stream
from tmnf.encoder.groups import group_of
from tmnf.networks.integer import Evaluation
from tmnf.networks.network import Layer, Networks
from tmnf.networks.prior import Prior, find_prior
from tmnf.networks.reference import Reference
from tmnf.parallel import Workers
from tmnf.profiles.interface import DecodedSlice
from tmnf.profiles.main.decoding.motion import previous_voxels
from tmnf.profiles.main.encoding.octree import Lod
from tmnf.profiles.main.encoding.prediction import Prediction
from tmnf.profiles.main.encoding.slices import CodedVoxels, Fitted, code_slice
from tmnf.profiles.main.encoding.sweep.writing import Lanes, sweep_unit
from tmnf.profiles.main.encoding.units import Update
from tmnf.profiles.paper.encoding.writer import FittedGroup, write_exact, write_fields
from tmnf.profiles.shared.output import frame_digest, slice_output
from tmnf.profiles.shared.slices import EncodedSlice, with_output


class _Finished(NamedTuple):
    encoded: EncodedSlice
    attribute_digest: bytes


@dataclass(frozen=True, eq=False)
class SliceState:
    header: syntax.SliceHeader
    fitted: Fitted
    reference_index: int = 0
    units: Mapping[str, Any] = field(default_factory=dict)
    """These are the units that lead from voxels to points, by their names in `CodedSlice`."""
    attributes: tuple[Coder, ...] = ()
    lanes: Lanes | None = None
    """With these, the slice is a sweep, and `fitted` has only its voxels."""

    def with_fitted(self, **choices: Any) -> SliceState:
        return replace(self, fitted=replace(self.fitted, **choices))

    def with_units(self, **units: Any) -> SliceState:
        return replace(self, units={**self.units, **units})

    def with_attributes(self, *coders: Coder) -> SliceState:
        return replace(self, attributes=coders)

    def finished(self, coded: CodedSlice, voxels: Keys, demand: Demand) -> _Finished:
        coded = replace(coded, **self.units)
        attributes = []
        if self.attributes:
            nodes = slice_output(coded, voxels).nodes
            attributes = [code(nodes) for code in self.attributes]
        coded = replace(coded, attributes=tuple(each.unit for each in attributes))
        return _Finished(with_output(coded, voxels, demand._replace(depth=self.header.depth)), digest_of(attributes))


Frames = Sequence[Sequence[SliceState]]


@dataclass(frozen=True)
class _Replay:
    """A replay makes the `Decisions` that a state has recorded."""

    fitted: Fitted

    @property
    def sends_parameters(self) -> bool:
        return bool(self.fitted.updates or self.fitted.latent_q)

    @property
    def sparse_lods(self) -> int | None:
        return self.fitted.sparse_lods

    @property
    def latent_quality(self) -> int | None:
        return self.fitted.latent_quality

    def leaves(self, networks: Networks, reference: Reference) -> Keys:
        return self.fitted.leaves

    def updates(self, lods: list[Lod], child_layers: tuple[Layer, ...]) -> tuple[Update, ...]:
        return self.fitted.updates

    def latents(self, field: Evaluation, leaves: Keys, networks: Networks, reference: Reference) -> Ints:
        assert self.fitted.latents is not None
        return self.fitted.latents

    def latent_q(self, field: Evaluation, latents: Ints) -> tuple[float, ...]:
        return self.fitted.latent_q

    def threshold(self, nodes: Keys, logits: Array) -> float:
        return self.fitted.threshold


@dataclass(frozen=True, eq=False)
class MainState:
    """This is the state of one group of the main profile. It names its prior as a stream does."""

    prior_id: int
    frames: Frames

    @property
    def header_elements(self) -> dict[str, Any]:
        return {"profile_idc": syntax.MAIN_PROFILE, "prior_id": self.prior_id}

    def encode(self) -> Iterator[list[_Finished]]:
        prior = find_prior(self.prior_id)
        previous: list[DecodedSlice] = []
        for states in self.frames:
            results = [_coded(state, prior, previous) for state in states]
            previous = [result.decoded for result in results]
            yield [
                state.finished(decoded.coded, decoded.voxels, demand)
                for state, (decoded, demand, _) in zip(states, results, strict=True)
            ]


def _coded(state: SliceState, prior: Prior, previous: Sequence[DecodedSlice]) -> CodedVoxels:
    if not state.lanes:
        return code_slice(state.header, prior, _prediction(state, previous), _Replay(state.fitted), Workers())
    coded = CodedSlice(header=state.header, sweep=sweep_unit(state.lanes, state.header.depth, Workers()))
    return CodedVoxels(DecodedSlice(coded, state.fitted.leaves), Demand(nodes=len(state.fitted.leaves)), state.fitted)


def _prediction(state: SliceState, previous: Sequence[DecodedSlice]) -> Prediction | None:
    if state.fitted.motion is None:
        return None
    earlier = previous[state.reference_index]
    pitch = state.units["pitch"].pitch if "pitch" in state.units else (1, 1, 1)
    voxels = previous_voxels(earlier, state.header, pitch)
    return Prediction.of(state.reference_index, earlier, voxels, state.fitted.motion, state.header)


@dataclass(frozen=True, eq=False)
class PaperState:
    """This is the state of one group of the paper profile, whose slices choose only leaves, latents and a threshold."""

    generator: syntax.Generator
    y: Ints
    q: tuple[float, ...]
    frames: Frames

    @property
    def header_elements(self) -> dict[str, Any]:
        return {"profile_idc": syntax.PAPER_PROFILE, "generator": self.generator}

    def encode(self) -> Iterator[list[_Finished]]:
        fields = self._fields([state for states in self.frames for state in states if state.header.leaf_size_log2])
        for states in self.frames:
            yield [
                state.finished(
                    *(next(fields) if state.header.leaf_size_log2 else write_exact(state.header, state.fitted.leaves))
                )
                for state in states
            ]

    def _fields(self, states: Sequence[SliceState]) -> Iterator[tuple[CodedSlice, Keys, Demand]]:
        z = np.concatenate([np.asarray(state.fitted.latents) for state in states])
        fitted = FittedGroup([state.fitted.leaves for state in states], self.y, z, self.q)
        headers = [state.header for state in states]
        yield from write_fields(self.generator, headers, fitted, lambda at, _: states[at].fitted.threshold, Workers())


def stream_of(*states: MainState | PaperState, first_frame: int | None = None) -> bytes:
    """Return the stream that has one group for each state, each at the lowest level that allows it."""
    *starts, count = itertools.accumulate((len(state.frames) for state in states), initial=0)
    numbers = None if first_frame is None else range(first_frame, first_frame + count)
    return write_stream(
        group_of(map(_frame, state.encode()), numbers, start, state.header_elements)
        for state, start in zip(states, starts, strict=True)
    )


def _frame(finished: list[_Finished]) -> tuple[CodedFrame, Demand]:
    slices = [each.encoded for each in finished]
    digest = frame_digest([each.digest for each in slices])
    check = syntax.ReconstructionHash(reconstruction_hash=int.from_bytes(digest[:4]))
    points = sum(each.demand.points for each in slices)
    demand = Demand.highest(each.demand for each in slices)._replace(slices=len(slices), points=points)
    frame = CodedFrame(slices=tuple(each.coded for each in slices), hash=check)
    if any(coded.attributes for coded in frame.slices):
        unit = AttributeHash(attribute_hash=attribute_hash(each.attribute_digest for each in finished))
        frame = replace(frame, attribute_hash=unit)
    return frame, demand
