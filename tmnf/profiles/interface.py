"""What the decoder and the encoder ask of a profile.

A profile turns a slice's units into voxels, and voxels into those units. Groups, grids and the output are the same for
all profiles, and lie outside them.
"""

from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping, Sequence
    from pathlib import Path

    from tmnf.arrays import Keys
    from tmnf.bitstream.stream import CodedSlice, Group
    from tmnf.parallel import Workers
    from tmnf.profiles.shared.settings import Settings
    from tmnf.profiles.shared.slices import EncodedSlice, SliceSource
    from tmnf.progress import Progress


class DecodedSlice(NamedTuple):
    coded: CodedSlice
    voxels: Keys
    """These lie on the coded grid, before any stretch or crop."""
    parameters: Any = None
    """This is what the profile hands on to a slice that is predicted from this one."""


class SliceDecoder(Protocol):
    def __call__(self, coded: CodedSlice, previous: Sequence[DecodedSlice], workers: Workers) -> DecodedSlice:
        """Decode one slice of the group, given those of the frame before. Several threads may call this at once."""


class GroupEncoder(Protocol):
    """A group encoder serves one group, since its frames may share networks."""

    header_elements: Mapping[str, Any]
    """These are the elements of the group header that belong to the profile."""
    halo: int
    """A slice needs the voxels within this distance of its cuts, so that no seam shows."""
    period: int
    """The corners of slices must be multiples of this, so that their coded grids line up."""
    checkpoints: list[Path]
    """These files can be deleted once the stream is written."""

    def encode(
        self, frames: Iterable[Iterable[SliceSource]], count: int, workers: Workers, progress: Progress
    ) -> Iterator[list[EncodedSlice]]:
        """Yield the slices of each of `count` frames."""


class Profile(Protocol):
    """Each method imports what it needs when it is called, so that decoding loads no encoder."""

    name: str
    profile_idc: int

    def settings_type(self) -> type[Settings]: ...

    def slice_decoder(self, group: Group, own_prior: Path | None) -> SliceDecoder: ...

    def group_encoder(self, settings: Any) -> GroupEncoder:
        """`settings` is of the profile's `settings_type`."""
