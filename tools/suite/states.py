"""Streams from fitted states: those that an encoder reached, and those that no encoder would choose."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import msgspec
import numpy as np

import tmnf
from tmnf.arrays import Array
from tmnf.bitstream.container import parse_stream, write_stream
from tmnf.bitstream.syntax import Header
from tmnf.encoder.config import load_config
from tmnf.encoder.voxelise import Sources
from tmnf.networks.prior import DEFAULT_PRIOR, load_prior
from tmnf.parallel import Workers
from tmnf.profiles.main.decoding.group import Parameters
from tmnf.profiles.main.encoding.group import fit_frames
from tmnf.profiles.main.encoding.units import stream_of
from tmnf.profiles.main.encoding.writer import Fitted, FrameWriter
from tmnf.profiles.paper.encoding.writer import FittedGroup, write_group
from tmnf.progress import silent

Make = TypeVar("Make", bound=Callable[[], "bytes | State"])


@dataclass(frozen=True)
class State:
    """Of the main profile's frames, or of one group of the paper profile."""

    header: Header
    frames: tuple[Fitted, ...] = ()
    group: FittedGroup | None = None
    thresholds: tuple[float, ...] = ()

    def writers(self) -> Iterator[FrameWriter]:
        prior, last = load_prior(DEFAULT_PRIOR), None
        for fitted in self.frames:
            inherited = Parameters(prior.of_a_frame(fitted.motion is not None, self.header.leaf_size_log2), ())
            if last and None not in (last.fitted.motion, fitted.motion) and not (fitted.updates or fitted.latent_q):
                inherited = last.parameters
            yield (last := FrameWriter(self.header, inherited, last.voxels if last else None, fitted, Workers()))

    def write(self) -> bytes:
        frames = (writer.write() for writer in self.writers())
        of_a_group = self.group and write_group(
            self.header, self.group, lambda index, _: self.thresholds[index], Workers()
        )
        return write_stream(stream_of(self.header, of_a_group or frames))

    def with_header(self, **changes: Any) -> "State":
        return replace(self, header=replace(self.header, **changes))

    def with_frame(self, index: int = 0, **changes: Any) -> "State":
        frames = list(self.frames)
        frames[index] = replace(frames[index], **changes)
        return replace(self, frames=tuple(frames))

    def to_json(self) -> bytes:
        return msgspec.json.encode(self, enc_hook=lambda array: array.tolist()) + b"\n"

    @classmethod
    def from_json(cls, text: bytes) -> "State":
        return msgspec.json.decode(text, type=cls, dec_hook=lambda _, values: np.array(values, np.int64), strict=False)


def fitted_state(frames: Sequence[Array], rate: str, **settings: Any) -> State:
    """What the encoder of the main profile decides for these frames."""
    header = parse_stream(tmnf.encode_frames(frames, rate, **settings | {"preset": "fast"})).header
    config = load_config([rate], settings | {"frames": len(frames)})
    writers = fit_frames(
        Sources(frames.__getitem__, config), header, load_prior(DEFAULT_PRIOR), config, Workers(), silent
    )
    return State(header, tuple(writer.fitted for writer in writers))


class Recipes(dict[str, Callable[[], bytes | State]]):
    """Each function makes one stream, and its docstring is the purpose that the manifest gives."""

    def add(self, make: Make) -> Make:
        self[make.__name__] = make
        return make
