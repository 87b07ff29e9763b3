"""The figures of one encoding, from the bytes and from what the decoder made of them."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tmnf.bitstream.parsing import salvage_stream
from tmnf.bitstream.writing import attribute_sizes, part_sizes
from tmnf.cloud.cloud import Cloud
from tmnf.decoder.stream import Frame
from tmnf.encoder.attribute_errors import AttributeErrors, attribute_errors
from tmnf.encoder.config import effective
from tmnf.encoder.groups import EncodedGroup, attribute_coder
from tmnf.encoder.sources import Sources
from tmnf.metrics.distortion import d1, mean_psnr
from tmnf.profiles.shared.settings import Settings


@dataclass(frozen=True, kw_only=True)
class FrameSummary:
    source_points: int
    skipped_points: int
    """These rows of the file held no point."""
    merged_points: int
    """These were duplicates, or fell into the same voxel as another."""
    far_points: int
    """These lie far from the bulk. They are coded apart, and set neither its grid nor the peak."""
    decoded_points: int
    slices: int
    voxel_sizes: tuple[float, ...] | None
    """This is None where the coordinates were coded as they are."""
    rms_error: float
    largest_error: float
    """Both errors are in the cloud's own units, and are those of the worse direction."""
    d1_mse: float
    """This is in square voxels, against the points as they were given."""
    peak: int
    d1_psnr: float | None = None
    """This is None where the decoded cloud is exact."""
    y_psnr: float | None = None
    u_psnr: float | None = None
    v_psnr: float | None = None
    reflectance_psnr: float | None = None
    """Each of these four is None where the attribute is exact or is not coded."""
    reconstruction_hash: str
    notes: tuple[str, ...]
    dropped_attributes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Summary:
    """Counts are totals over the frames, and the PSNR is their mean."""

    input: str | None
    """This is None for the generated sample."""
    bitstream: str | None
    source_points: int
    skipped_points: int
    merged_points: int
    far_points: int
    dropped_attributes: tuple[str, ...]
    notes: tuple[str, ...]
    voxel_size: float | None
    """This is the largest side of any frame's voxel."""
    decoded_points: int
    bytes: int
    bpp: float
    parts: dict[str, int]
    parts_bpp: dict[str, float]
    attribute_bytes: dict[str, int]
    """This divides the part `attributes` by name, but for its hashes."""
    rms_error: float
    largest_error: float
    peak: int
    d1_psnr: float | None
    y_psnr: float | None
    u_psnr: float | None
    v_psnr: float | None
    reflectance_psnr: float | None
    """Each of these four is None where the attribute is exact or is not coded."""
    frames: tuple[FrameSummary, ...]
    prior: str | None
    seconds: float
    config: dict[str, Any]


class Tally:
    """A tally collects the figures of a stream as its groups are coded."""

    def __init__(self, sources: Sources, settings: Settings) -> None:
        self._sources = sources
        self._settings = settings
        self._frames: list[FrameSummary] = []
        self._parts = Counter[str]()
        self._attribute_bytes = Counter[str]()
        self._errors: list[AttributeErrors] = []
        self._prior_id: int | None = None

    def measure(self, group: EncodedGroup, decoded: Iterator[Frame]) -> Iterator[Frame]:
        """Take in a group, and hand on each of its decoded frames once it has been measured."""
        (parsed,) = salvage_stream(group.data).groups
        self._parts.update(part_sizes(parsed))
        self._attribute_bytes.update(attribute_sizes(parsed))
        self._prior_id = self._prior_id if parsed.header.prior_id is None else parsed.header.prior_id
        for place, frame in enumerate(decoded):
            self._frames.append(self._measured(group, place, frame, len(parsed.frames[place].slices)))
            yield frame

    def _measured(self, group: EncodedGroup, place: int, frame: Frame, slices: int) -> FrameSummary:
        cloud = self._sources[group.indices[place]]
        yardstick = group.yardsticks[place]
        sizes = np.array(yardstick.voxel_sizes or (1.0,) * 3)
        threads = self._settings.threads
        error = d1(cloud.points, frame.points, 1, threads)
        is_cubic = sizes.min() == sizes.max()
        coder = attribute_coder(self._settings)
        is_exact = coder.coding == "exact" and self._settings.is_lossless and not error.mse
        ramps = {} if is_exact else coder.ramps(coder.kept(cloud.attributes))
        self._errors.append(attribute_errors(cloud, Cloud(frame.points, frame.attributes), ramps, sizes, threads))
        return FrameSummary(
            **_attribute_psnrs(self._errors[-1:]),
            source_points=len(cloud.points),
            skipped_points=cloud.skipped_points,
            merged_points=len(cloud.points) - group.coded_points[place],
            far_points=yardstick.far_points,
            decoded_points=len(frame.points),
            slices=slices,
            voxel_sizes=yardstick.voxel_sizes,
            rms_error=math.sqrt(error.mse),
            largest_error=math.sqrt(error.hausdorff),
            d1_mse=error.mse / float(sizes[0]) ** 2
            if is_cubic
            else d1(cloud.points / sizes, frame.points / sizes, 1, threads).mse,
            peak=yardstick.peak,
            reconstruction_hash=frame.digest.hex(),
            notes=cloud.notes,
            dropped_attributes=tuple(name for name in cloud.attributes if name not in frame.attributes),
        )

    def summary(self, bitstream: str | None = None, started: float = 0, notes: Sequence[str] = ()) -> Summary:
        """`started` is the `time.perf_counter` at which the job began."""
        # Frames on one grid share the peak of the largest, as the common test conditions have it.
        peaks: dict[tuple[float, ...] | None, int] = {}
        for frame in self._frames:
            peaks[frame.voxel_sizes] = max(frame.peak, peaks.get(frame.voxel_sizes, 0))
        frames = [replace(frame, peak=peaks[frame.voxel_sizes]) for frame in self._frames]
        points = sum(frame.source_points for frame in frames)
        size = sum(self._parts.values())
        return Summary(
            input=self._settings.input,
            bitstream=bitstream,
            source_points=points,
            skipped_points=sum(frame.skipped_points for frame in frames),
            merged_points=sum(frame.merged_points for frame in frames),
            far_points=sum(frame.far_points for frame in frames),
            dropped_attributes=tuple({name: None for frame in frames for name in frame.dropped_attributes}),
            notes=tuple(dict.fromkeys([*(note for frame in frames for note in frame.notes), *notes])),
            voxel_size=max((max(sizes) for sizes in peaks if sizes), default=None),
            decoded_points=sum(frame.decoded_points for frame in frames),
            bytes=size,
            bpp=8 * size / points,
            parts=dict(self._parts),
            attribute_bytes=dict(self._attribute_bytes),
            **_attribute_psnrs(self._errors),
            parts_bpp={name: 8 * part / points for name, part in self._parts.items()},
            rms_error=math.sqrt(sum(frame.rms_error**2 * frame.source_points for frame in frames) / points),
            largest_error=max(frame.largest_error for frame in frames),
            peak=max(peaks.values()),
            d1_psnr=_psnr(frames),
            frames=tuple(replace(frame, d1_psnr=_psnr([frame])) for frame in frames),
            prior=None if self._prior_id is None else f"{self._prior_id:08x}",
            seconds=round(time.perf_counter() - started, 3),
            config=effective(self._settings),
        )


def _attribute_psnrs(frames: Sequence[AttributeErrors]) -> dict[str, Any]:
    psnrs = {}
    for name, errors in zip(AttributeErrors._fields, zip(*frames, strict=True), strict=True):
        # `mean_psnr` takes the peak of a cube's side, whose diagonal is the numerator.
        measured = [3 * error for error in errors if error is not None]
        psnrs[f"{name}_psnr"] = mean_psnr(measured, 1) if any(measured) else None
    return psnrs


def _psnr(frames: Sequence[FrameSummary]) -> float | None:
    peak = max(frame.peak for frame in frames)
    psnr = mean_psnr([frame.d1_mse * (peak / frame.peak) ** 2 for frame in frames], peak)
    return psnr if math.isfinite(psnr) else None
