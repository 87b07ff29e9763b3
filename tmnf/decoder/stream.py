"""Decoding a stream to its frames (specification, clause 8)."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tmnf.arrays import Array
from tmnf.bitstream.levels import Demand, hold_to_level
from tmnf.bitstream.stream import CodedFrame, CodedSlice, Group, Loss, Stream
from tmnf.errors import BitstreamError, Violation, located
from tmnf.parallel import Workers, start_workers
from tmnf.profiles.interface import DecodedSlice, SliceDecoder
from tmnf.profiles.registry import BY_IDC
from tmnf.profiles.shared.output import SliceOutput, frame_digest, slice_output


@dataclass(frozen=True, eq=False)
class Frame:
    number: int
    points: Array
    """They are in the coordinates that the encoder was given, slice by slice. They are integers if no slice scales."""
    digest: bytes
    """The first four bytes of this SHA-256 are the stream's reconstruction_hash."""
    las_header: bytes | None


def _refuse(loss: Loss) -> None:
    raise loss.cause


def decode_frames(
    stream: Stream,
    own_prior: Path | None = None,
    threads: int | None = None,
    numbers: range | None = None,
    on_loss: Callable[[Loss], None] = _refuse,
) -> Iterator[Frame]:
    """Yield the stream's frames, or those with these numbers, each checked against its reconstruction hash.

    `on_loss` is told of the wanted frames that cannot be decoded. If it returns, decoding goes on with the next group.
    """
    wanted = stream.numbers if numbers is None else numbers
    for loss in stream.losses:
        lost = _common(loss.numbers, wanted)
        if lost or wanted == stream.numbers:
            on_loss(Loss(lost, loss.cause))
    with start_workers(threads) as workers:
        for group in stream.groups:
            pending = _common(group.numbers, wanted)
            frames = decode_group(group, own_prior, workers)
            while pending:
                try:
                    frame = next(frames)
                except BitstreamError as error:
                    on_loss(Loss(pending, error))
                    break
                if frame.number in pending:
                    pending = pending[1:]
                    yield frame


def _common(first: range, second: range) -> range:
    return range(max(first.start, second.start), min(first.stop, second.stop))


def decode_group(group: Group, own_prior: Path | None, workers: Workers) -> Iterator[Frame]:
    with located(group.offsets):
        decoder = BY_IDC[group.header.profile_idc].slice_decoder(group, own_prior)
    previous: list[DecodedSlice] = []
    for number, coded in zip(group.numbers, group.frames, strict=True):  # pragma: no branch (callers count the frames)
        decode = functools.partial(_decode_slice, decoder, group.header.level, previous, workers)
        with located({**group.offsets, **coded.offsets}):
            previous, frame = _frame(number, coded, group, workers.side_by_side(decode, coded.slices))
        yield frame


def _decode_slice(
    decoder: SliceDecoder, level: int, previous: Sequence[DecodedSlice], workers: Workers, coded: CodedSlice
) -> tuple[DecodedSlice, SliceOutput]:
    with located(coded.offsets):
        decoded = decoder(coded, previous, workers)
        return decoded, slice_output(coded, decoded.voxels, level)


def _frame(
    number: int, coded: CodedFrame, group: Group, results: Iterator[tuple[DecodedSlice, SliceOutput]]
) -> tuple[list[DecodedSlice], Frame]:
    """Join the slices' points. The slices themselves are kept only if another frame may be predicted from them."""
    slices = []
    outputs = []
    total = 0
    for decoded, output in results:
        total += max(len(decoded.voxels), len(output.points))
        hold_to_level(group.header.level, "reconstruction_hash", Demand(points=total))
        slices += [decoded] * (number < group.numbers[-1])
        outputs.append(output)
    digest = frame_digest([output.digest for output in outputs])
    if int.from_bytes(digest[:4]) != coded.hash.reconstruction_hash:
        raise Violation("reconstruction_hash", "4.9", "the decoded points are not those that the encoder had")
    points = np.concatenate([output.points for output in outputs]) if len(outputs) > 1 else outputs[0].points
    if not len(points):
        raise Violation("reconstruction_hash", "8.13", "the frame has no point")
    return slices, Frame(number, points, digest, coded.las_header.las_header_bytes if coded.las_header else None)
