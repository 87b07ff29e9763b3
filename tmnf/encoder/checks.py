"""Decoding each group's bytes again, and checking its frames, before the bytes are handed on."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from tmnf.bitstream.parsing import salvage_stream
from tmnf.decoder.stream import Frame, decode_group
from tmnf.encoder.groups import EncodedGroup
from tmnf.encoder.plan import Yardstick
from tmnf.errors import CloudError
from tmnf.parallel import start_workers
from tmnf.profiles.main.settings import MainSettings
from tmnf.profiles.shared.settings import Settings


def decode_again(group: EncodedGroup, settings: Settings) -> Iterator[Frame]:
    """Yield what the decoder makes of the group's bytes alone."""
    prior = Path(settings.prior) if isinstance(settings, MainSettings) and settings.prior else None
    with start_workers(settings.threads) as workers:
        yield from decode_group(salvage_stream(group.data).groups[0], prior, workers)


def checked_frames(group: EncodedGroup, settings: Settings) -> Iterator[Frame]:
    """Yield the decoded frames, and refuse one that has lost the shape of its source."""
    for frame, yardstick in zip(decode_again(group, settings), group.yardsticks, strict=True):
        if yardstick.shape.is_lost_in(frame.points):
            which = f"frame {frame.number}" if settings.frame_numbers else "cloud"
            raise CloudError(f"the decoded {which} has lost the source's shape; {_remedy(yardstick, settings)}")
        yield frame


def checked_stream(groups: Iterable[EncodedGroup], settings: Settings) -> bytes:
    return b"".join(group.data for group in groups if sum(1 for _ in checked_frames(group, settings)))


def _remedy(yardstick: Yardstick, settings: Settings) -> str:
    shape = yardstick.shape
    if settings.voxel_size and shape.units.max() > 1:
        return "its axes seem to have different units, as degrees and metres do: leave out --voxel-size, or project it"
    if settings.voxel_size and settings.voxel_size > shape.tolerance / 2:
        return f"give a --voxel-size below {shape.tolerance / 2:.2g}, or none"
    if settings.bit_depth and yardstick.voxel_sizes and max(yardstick.voxel_sizes) > shape.tolerance / 2:
        return "give a higher --bit-depth, or none"
    return "choose a higher rate point, or give a --max-error"
