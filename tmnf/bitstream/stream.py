"""A parsed stream: groups of frames of slices (specification, clause 4.1).

Both format versions are read into these structures. The entropy-coded data stay as bytes.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tmnf.bitstream import attribute_syntax, sweep_syntax, syntax
from tmnf.errors import BitstreamError


def _offsets() -> Any:
    """Declare the bit offsets at which a structure's elements were read, for error messages."""
    return field(default_factory=dict, compare=False, repr=False)


@dataclass(frozen=True, kw_only=True)
class CodedSlice:
    """A slice is an octree or a sweep, with its own origin and modes. Each field is a unit, or None if unsent."""

    header: syntax.SliceHeader
    q: syntax.QFloats | None = None
    threshold: syntax.Threshold | None = None
    motion: syntax.Motion | None = None
    reference: syntax.ReferenceSlice | None = None
    octree: syntax.Octree | syntax.RawOctree | None = None
    sweep: sweep_syntax.Sweep | None = None
    y: syntax.WeightUpdate | syntax.GaussianValues | None = None
    z: syntax.Latents | syntax.GaussianValues | None = None
    centroids: syntax.Centroids | None = None
    crop: syntax.Crop | None = None
    bounds: syntax.Bounds | None = None
    removal: syntax.Removal | None = None
    duplicates: syntax.Duplicates | None = None
    low_bits: syntax.LowBits | None = None
    pitch: syntax.Pitch | None = None
    stagger: syntax.Stagger | None = None
    scaling: syntax.Scaling | None = None
    remainders: syntax.Remainders | None = None
    attributes: tuple[attribute_syntax.Attribute, ...] = ()
    offsets: Mapping[str, int] = _offsets()
    attribute_offsets: tuple[Mapping[str, int], ...] = field(default=(), compare=False, repr=False)
    """Each attribute has its own, since their elements have the same names."""


@dataclass(frozen=True, kw_only=True)
class CodedFrame:
    """A frame's points are those of all its slices."""

    slices: tuple[CodedSlice, ...]
    las_header: syntax.LasHeader | None = None
    attribute_hash: attribute_syntax.AttributeHash | None = None
    hash: syntax.ReconstructionHash
    offsets: Mapping[str, int] = _offsets()


@dataclass(frozen=True)
class Group:
    """A group is a run of frames that can be decoded without the others."""

    header: syntax.GroupHeader
    frames: tuple[CodedFrame, ...]
    offsets: Mapping[str, int] = _offsets()

    @property
    def numbers(self) -> range:
        """These are the numbers of its frames. A frame that has no number counts as frame 0."""
        first = (self.header.first_frame or 0) + (self.header.group_start or 0)
        return range(first, first + len(self.frames))


class Loss(NamedTuple):
    """A loss is a run of frames that cannot be decoded, with the cause. Stray bytes lose no frame."""

    numbers: range
    cause: BitstreamError


@dataclass(frozen=True)
class Stream:
    """A stream has at least one intact group, and each of these knows the numbers of all its frames."""

    groups: tuple[Group, ...]
    losses: tuple[Loss, ...] = ()

    @property
    def is_numbered(self) -> bool:
        return bool(self.groups[0].header.numbered_flag)

    @property
    def numbers(self) -> range:
        header = self.groups[0].header
        return range(header.first_frame or 0, (header.first_frame or 0) + (header.frame_count or 1))

    @property
    def level(self) -> int:
        return max(group.header.level for group in self.groups)

    @property
    def frames(self) -> list[CodedFrame]:
        return [frame for group in self.groups for frame in group.frames]

    def select(self, first: int | None, count: int | None) -> range:
        """Return the numbers of `count` frames from number `first` on. The default is all of them."""
        held = self.numbers
        start = held.start if first is None else first
        wanted = range(start, start + count if count else held.stop)
        if not held.start <= wanted.start < wanted.stop <= held.stop:
            raise BitstreamError(f"it holds the frames {held[0]} to {held[-1]} only")
        return wanted
