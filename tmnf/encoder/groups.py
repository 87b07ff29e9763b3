"""Encoding a stream group by group. A lossy group gives way to the exact one if that is no larger."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from tmnf.attributes.encoding import AttributeCoder
from tmnf.bitstream import syntax
from tmnf.bitstream.levels import HIGHEST_LEVEL, LEVELS, Demand, excess
from tmnf.bitstream.stream import CodedFrame, Group
from tmnf.bitstream.writing import slice_size, write_group
from tmnf.cloud.cloud import Cloud
from tmnf.encoder.bounded import Scheme, schemes
from tmnf.encoder.frames import EncodedFrame, FrameCoder
from tmnf.encoder.plan import Yardstick, check_bit_depth, plan_frame, requested_grid
from tmnf.encoder.sources import Sources
from tmnf.errors import CloudError
from tmnf.geometry import morton
from tmnf.geometry.points import patches
from tmnf.geometry.transform import Transform
from tmnf.parallel import Workers, start_workers
from tmnf.profiles.main.encoding.modes import has_a_surface
from tmnf.profiles.main.settings import MainSettings
from tmnf.profiles.shared.settings import Settings
from tmnf.progress import Progress, prefixed, silent

_FRAMING = 16
"""The headers of two groups differ by at most this many bytes a frame, beside their slices'."""
_PATCHES = 4
_PATCH_POINTS = 4096
_LEAST_SCAN_BITS = 0.1
"""No scan takes fewer bits a point than this when it is coded exactly; clean ones take five times as many."""
_LEAST_GROWTH = 2.25
"""One more LoD makes a scan's octree at least this many times as large; about four times is usual."""
_ESTIMATE_MARGIN = 0.25
"""An estimate of the exact size may be too high by this many bits a point."""


class EncodedGroup(NamedTuple):
    data: bytes
    indices: range
    yardsticks: list[Yardstick]
    coded_points: list[int]
    checkpoints: list[Path]
    """These can be deleted once the stream is safe."""


def encode_groups(sources: Sources, settings: Settings, progress: Progress = silent) -> Iterator[EncodedGroup]:
    if settings.device.startswith("cuda"):
        from tmnf.fitting.device import find_device  # torch takes seconds to import

        find_device(settings.device)
    requested = requested_grid(sources, settings)
    groups = settings.groups
    for number, indices in enumerate(groups, 1):
        for index in indices if settings.bit_depth else ():
            check_bit_depth(sources[index], settings)
        report = prefixed(progress, f"group {number} of {len(groups)}, " * (len(groups) > 1))
        with start_workers(settings.threads) as workers:
            group = _encode_group(sources, indices, settings, requested, workers, report)
        yield group


def attribute_coder(settings: Settings) -> AttributeCoder:
    coding = "none" if settings.geometry_only else settings.attribute_coding
    return AttributeCoder(coding, settings.attribute_qp, settings.preset)


def group_of(
    frames: Iterable[tuple[CodedFrame, Demand]], numbers: range | None, start: int, elements: Mapping[str, Any]
) -> Group:
    """Return the group at the lowest level that allows it. `numbers` are those of all the stream's frames."""
    coded, demands = zip(*frames, strict=True)
    demand = Demand.highest(demands)._replace(frames=len(numbers or [0]))
    if cause := excess(demand, HIGHEST_LEVEL):
        raise CloudError(cause)
    header = syntax.GroupHeader(
        level_minus1=min(level for level in LEVELS if not excess(demand, level)) - 1,
        numbered_flag=numbers is not None,
        first_frame=numbers[0] if numbers else None,
        frame_count=len(numbers) if numbers else None,
        group_start=start if numbers else None,
        **elements,
    )
    return Group(header, coded)


def _encode_group(
    sources: Sources,
    indices: range,
    settings: Settings,
    requested: Transform | None,
    workers: Workers,
    progress: Progress,
) -> EncodedGroup:
    def written(frames: list[EncodedFrame], coder: FrameCoder) -> bytes:
        pairs = [(frame.coded, frame.demand) for frame in frames]
        return write_group(group_of(pairs, settings.frame_numbers, indices.start, coder.header_elements))

    scheme = None
    if isinstance(settings, MainSettings) and settings.max_error:
        progress("choosing the grid")
        scheme = _best_scheme(sources[indices.start], settings, workers)
    attributes = attribute_coder(settings)
    coder = FrameCoder(settings, requested, scheme, attributes)
    frames = list(coder(sources, indices, workers, progress))
    data = written(frames, coder)
    if settings.mode_decision and not settings.is_lossless:
        exact_coder = FrameCoder(_lossless(settings), requested, None, attributes)
        if _exact_may_be_smaller(sources[indices.start], frames, exact_coder, settings, workers):
            report = prefixed(progress, "trying exact coding, ")
            exact = _within(_size(frames) + _FRAMING * len(frames), exact_coder(sources, indices, workers, report))
            if exact and len(exact_data := written(exact, exact_coder)) <= len(data):
                data, frames = exact_data, exact
    yardsticks = [frame.yardstick for frame in frames]
    return EncodedGroup(data, indices, yardsticks, [frame.coded_points for frame in frames], coder.checkpoints)


def _lossless(settings: Settings) -> MainSettings:
    """Return the settings of `-c lossless --geometry-only`, with the other choices of these."""
    common = {name: getattr(settings, name) for name in Settings.__struct_fields__}
    if isinstance(settings, MainSettings):
        common |= {name: getattr(settings, name) for name in ("prior", "weight_update", "sweep_mode")}
    return structs.replace(MainSettings(**common), profile="main", geometry_only=True, leaf_size_log2=0)


def _size(frames: Iterable[EncodedFrame]) -> int:
    return sum(slice_size(coded) for frame in frames for coded in frame.coded.slices)


def _size_alone(cloud: Cloud, coder: FrameCoder, workers: Workers) -> int:
    return _size(coder(Sources(lambda _: cloud), range(1), workers, silent))


def _within(size: int, frames: Iterator[EncodedFrame]) -> list[EncodedFrame] | None:
    """Return the frames, unless their octrees alone come to more than this size. No more are coded than tell that."""
    taken = []
    for frame in frames:
        taken.append(frame)
        size -= sum(slice_size(replace(coded, scaling=None)) for coded in frame.coded.slices)
        if size < 0:
            return None
    return taken


def _exact_may_be_smaller(
    first: Cloud, frames: list[EncodedFrame], exact_coder: FrameCoder, settings: Settings, workers: Workers
) -> bool:
    """Judge by the group's first frame, since the later ones might be predicted from it almost for nothing."""
    bits = 8 * _size(frames)
    if frames[0].is_scan:
        above_leaves = [each.octree for each in frames[0].coded.slices if each.header.leaf_size_log2]
        octree_bits = sum(8 * len(unit.octree_data) for unit in above_leaves if isinstance(unit, syntax.Octree))
        if bits < max(_LEAST_SCAN_BITS * frames[0].coded_points, _LEAST_GROWTH * octree_bits):
            return False
    sample = patches(first.points, _PATCHES, _PATCH_POINTS)
    if len(sample) == len(first.points):
        return True
    headers = [coded.header for frame in frames for coded in frame.coded.slices]
    is_exact = settings.profile == "main" and not any(header.leaf_size_log2 or header.stretch for header in headers)
    if is_exact and exact_coder.plan(first).parts[0].grid == frames[0].grid:
        return False
    # The patches get the frame's own voxel size, where that was asked for.
    asked = frames[0].grid if frames[0].grid.scale and (settings.voxel_size or settings.bit_depth) else None
    quick = FrameCoder(structs.replace(_lossless(settings), preset="fast"), asked)
    estimate = 8 * _size_alone(Cloud(sample, scaling=first.scaling), quick, workers) / len(sample)
    return estimate < bits / len(first.points) + _ESTIMATE_MARGIN


def _best_scheme(cloud: Cloud, settings: MainSettings, workers: Workers) -> Scheme:
    """Return the scheme that meets max_error in the fewest bytes on some patches of the cloud's bulk."""
    assert settings.max_error
    plan = plan_frame(cloud, settings, None, None)
    bulk = plan.parts[0]
    # The patches must be wide in terms of the bound. A field does badly at their edges, which must not decide.
    points_to_a_voxel = max(float(1.5 * settings.max_error / bulk.grid.steps.max()), 1) ** 2
    sample = patches(bulk.points, _PATCHES, round(min(2 * _PATCH_POINTS * points_to_a_voxel, len(bulk.points))))
    trial = Cloud(sample, scaling=cloud.scaling)
    sizes: dict[tuple[Transform, int], tuple[int, Scheme]] = {}
    for scheme in schemes():
        coder = FrameCoder(structs.replace(settings, preset="fast"), None, scheme)
        part = coder.plan(trial).parts[0]
        size_log2 = 0 if part.must_be_exact else scheme.leaf_size_log2
        if size_log2 and not has_a_surface(morton.nodes_of(np.abs(part.grid.to_voxels(part.points)))):
            continue
        if (part.grid, size_log2) not in sizes:
            sizes[part.grid, size_log2] = _size_alone(trial, coder, workers), scheme
    return min(sizes.values(), key=lambda each: each[0])[1]
