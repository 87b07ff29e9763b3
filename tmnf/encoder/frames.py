"""Coding the frames of one group with one set of settings, and closing each with its hash."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tmnf.attributes.encoding import NO_ATTRIBUTES, AttributeCoder
from tmnf.attributes.kinds import Attribute
from tmnf.attributes.samples import Ramp
from tmnf.bitstream import syntax
from tmnf.bitstream.levels import Demand
from tmnf.bitstream.stream import CodedFrame
from tmnf.cloud.cloud import Cloud
from tmnf.encoder.attributes import with_attributes
from tmnf.encoder.bounded import Scheme, bounded_part, surely_bounded
from tmnf.encoder.corrections import remove_strays
from tmnf.encoder.plan import Part, Plan, Yardstick, columns_at, declared_scale, plan_frame
from tmnf.encoder.slicing import Members, default_slice_points, slices_of
from tmnf.encoder.sources import Sources
from tmnf.geometry.transform import Transform
from tmnf.parallel import Workers
from tmnf.profiles.main.settings import MainSettings
from tmnf.profiles.registry import BY_NAME
from tmnf.profiles.shared.output import frame_digest
from tmnf.profiles.shared.settings import Settings
from tmnf.profiles.shared.slices import EncodedSlice, SliceSource
from tmnf.progress import Progress, silent


class EncodedFrame(NamedTuple):
    coded: CodedFrame
    demand: Demand
    yardstick: Yardstick
    grid: Transform
    """This is the grid of the frame's bulk."""
    coded_points: int
    """This many points were left once those that share a voxel had been merged."""
    is_scan: bool


class _Planned(NamedTuple):
    yardstick: Yardstick
    grid: Transform
    las_header: bytes | None
    ramps: dict[Attribute, Ramp]
    members: list[Members]


class FrameCoder:
    """A frame coder serves one group. `scheme` is the way in which max_error is met, if that is set."""

    def __init__(
        self,
        settings: Settings,
        requested: Transform | None,
        scheme: Scheme | None = None,
        attributes: AttributeCoder = NO_ATTRIBUTES,
    ) -> None:
        self._attributes = attributes
        self._settings = settings
        self._requested = requested
        self._scheme = scheme
        profile = BY_NAME[settings.profile]
        of_the_scheme = scheme.settings(settings) if scheme and isinstance(settings, MainSettings) else settings
        self._encoder = profile.group_encoder(of_the_scheme)
        self.header_elements = {"profile_idc": profile.profile_idc, **self._encoder.header_elements}

    @property
    def checkpoints(self) -> list[Path]:
        return self._encoder.checkpoints

    def __call__(
        self, sources: Sources, indices: range, workers: Workers, progress: Progress
    ) -> Iterator[EncodedFrame]:
        planned: deque[_Planned] = deque()  # a profile may take all the frames before it gives the first
        to_correct: deque[Plan] = deque()

        def frames() -> Iterator[Iterator[SliceSource]]:
            grid = None
            for index in indices:
                cloud = self._coded_part_of(sources[index])
                plan = self.plan(cloud, grid)
                grid = plan.parts[0].grid
                planned.append(
                    _Planned(plan.yardstick, grid, cloud.las_header, self._attributes.ramps(cloud.attributes), [])
                )
                to_correct.extend([plan] if self._scheme and self._scheme.needs_corrections else [])
                yield self._slices(plan.parts, planned[-1].members)

        for index, slices in zip(indices, self._encoder.encode(frames(), len(indices), workers, progress), strict=True):
            own = planned.popleft()
            coded_points = sum(each.merged_count for each in own.members)
            if to_correct:
                progress("corrections")
                cloud = self._coded_part_of(sources[index])
                slices = self._corrected(slices, cloud, to_correct.popleft(), own.members, workers)
            frame = _closed(slices, own, coded_points)
            if own.members[0].part.attributes:
                progress("attributes")
                jobs = list(zip(slices, own.members, strict=True))
                coded = with_attributes(frame.coded, jobs, self._attributes, own.ramps, workers)
                pairs = zip(slices, coded.slices, strict=True)
                values = max(encoded.demand.points * len(each.attributes) for encoded, each in pairs)
                frame = frame._replace(coded=coded, demand=frame.demand._replace(attribute_values=values))
            own.members.clear()  # they hold the source
            yield frame

    def _coded_part_of(self, cloud: Cloud) -> Cloud:
        return replace(cloud, attributes=self._attributes.kept(cloud.attributes))

    def plan(self, cloud: Cloud, previous: Transform | None = None) -> Plan:
        plan = plan_frame(cloud, self._settings, self._requested, None if self._scheme else previous)
        if not self._scheme:
            return plan
        bound = self._bound(plan)
        declared = declared_scale(cloud)
        bulk, *far = (part.points for part in plan.parts)
        parts = [bounded_part(bulk, bound, self._scheme, declared) or surely_bounded(bulk, bound, declared)]
        parts += [surely_bounded(points, bound, declared) for points in far]
        pairs = zip(parts, plan.parts, strict=True)
        return plan._replace(parts=[part._replace(attributes=planned.attributes) for part, planned in pairs])

    def _bound(self, plan: Plan) -> float:
        """A bound so loose that the cloud could lose its shape is tightened."""
        assert isinstance(self._settings, MainSettings) and self._settings.max_error
        shape = plan.yardstick.shape
        return min(self._settings.max_error, float(shape.tolerance / shape.units.max()))

    def _slices(self, parts: Sequence[Part], members: list[Members]) -> Iterator[SliceSource]:
        for part in parts:
            most = self._settings.slice_points or default_slice_points(part)
            for source, own in slices_of(part, most, self._encoder.halo, self._encoder.period):
                members.append(own)
                yield source

    def _corrected(
        self, slices: list[EncodedSlice], cloud: Cloud, plan: Plan, members: list[Members], workers: Workers
    ) -> list[EncodedSlice]:
        bound = self._bound(plan)
        slices, uncovered = remove_strays(slices, cloud.points, bound, workers.threads)
        if not uncovered.any():
            return slices
        part = surely_bounded(cloud.points[uncovered], bound, declared_scale(cloud))
        added = self._slices([part._replace(attributes=columns_at(cloud, uncovered))], members)
        return slices + next(self._encoder.encode([added], 1, workers, silent))


def _closed(slices: list[EncodedSlice], planned: _Planned, coded_points: int) -> EncodedFrame:
    digest = frame_digest([each.digest for each in slices])
    coded = CodedFrame(
        slices=tuple(each.coded for each in slices),
        las_header=syntax.LasHeader(las_header_bytes=planned.las_header) if planned.las_header else None,
        hash=syntax.ReconstructionHash(reconstruction_hash=int.from_bytes(digest[:4])),
    )
    demand = Demand.highest(each.demand._replace(depth=each.coded.header.depth) for each in slices)
    demand = demand._replace(slices=len(slices), points=sum(each.demand.points for each in slices))
    return EncodedFrame(coded, demand, planned.yardstick, planned.grid, coded_points, slices[0].is_scan)
