"""Decoding a stream to its frames (specification, clause 8)."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Array
from tmnf.attributes.decoding import attribute_digest, attribute_hash, decode_attributes
from tmnf.bitstream.levels import Demand, hold_to_level
from tmnf.bitstream.stream import CodedFrame, CodedSlice, Group, Loss, Stream
from tmnf.errors import BitstreamError, Violation, located
from tmnf.parallel import Workers, start_workers
from tmnf.profiles.interface import DecodedSlice, SliceDecoder
from tmnf.profiles.registry import BY_IDC
from tmnf.profiles.shared.output import frame_digest, slice_output


@dataclass(frozen=True, eq=False)
class Frame:
    number: int
    points: Array
    """They are in the coordinates that the encoder was given, slice by slice. They are integers if no slice scales."""
    digest: bytes
    """The first four bytes of this SHA-256 are the stream's reconstruction_hash."""
    las_header: bytes | None
    attributes: dict[str, Array]
    """Each column has a value for each point."""


class _SliceResult(NamedTuple):
    decoded: DecodedSlice
    points: Array
    digest: bytes
    attributes: dict[str, Array]


def _refuse(loss: Loss) -> None:
    raise loss.cause


def decode_frames(
    stream: Stream,
    own_prior: Path | None = None,
    threads: int | None = None,
    numbers: range | None = None,
    on_loss: Callable[[Loss], None] = _refuse,
    geometry_only: bool = False,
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
            frames = decode_group(group, own_prior, workers, geometry_only)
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


def decode_group(
    group: Group, own_prior: Path | None, workers: Workers, geometry_only: bool = False
) -> Iterator[Frame]:
    with located(group.offsets):
        decoder = BY_IDC[group.header.profile_idc].slice_decoder(group, own_prior)
    previous: list[DecodedSlice] = []
    for number, coded in zip(group.numbers, group.frames, strict=True):  # pragma: no branch (callers count the frames)
        decode = functools.partial(_decode_slice, decoder, group.header.level, previous, geometry_only, workers)
        wanted = replace(coded, attribute_hash=None) if geometry_only else coded
        with located({**group.offsets, **coded.offsets}):
            previous, frame = _frame(number, wanted, group, workers.side_by_side(decode, coded.slices))
        yield frame


def _decode_slice(
    decoder: SliceDecoder,
    level: int,
    previous: Sequence[DecodedSlice],
    geometry_only: bool,
    workers: Workers,
    coded: CodedSlice,
) -> _SliceResult:
    with located(coded.offsets):
        decoded = decoder(coded, previous, workers)
        output = slice_output(coded, decoded.voxels, level)
        hold_to_level(level, "attribute_coding", Demand(attribute_values=len(output.points) * len(coded.attributes)))
        attributes = {} if geometry_only else decode_attributes(coded, output.nodes, workers)
        return _SliceResult(decoded, output.points, output.digest, attributes)


def _frame(
    number: int, coded: CodedFrame, group: Group, results: Iterator[_SliceResult]
) -> tuple[list[DecodedSlice], Frame]:
    """Join the slices' points. The slices themselves are kept only if another frame may be predicted from them."""
    slices = []
    digests = []
    points = []
    attributes = []
    total = 0
    for result in results:
        total += max(len(result.decoded.voxels), len(result.points))
        hold_to_level(group.header.level, "reconstruction_hash", Demand(points=total))
        slices += [result.decoded] * (number < group.numbers[-1])
        digests.append(result.digest)
        points.append(result.points)
        attributes.append(result.attributes)
    digest = frame_digest(digests)
    if int.from_bytes(digest[:4]) != coded.hash.reconstruction_hash:
        raise Violation("reconstruction_hash", "4.9", "the decoded points are not those that the encoder had")
    if not any(map(len, points)):
        raise Violation("reconstruction_hash", "8.13", "the frame has no point")
    if (
        coded.attribute_hash
        and attribute_hash(map(attribute_digest, attributes)) != coded.attribute_hash.attribute_hash
    ):
        raise Violation("attribute_hash", "13.4", "the decoded attributes are not those that the encoder had")
    columns = _joined_columns([each for each, own in zip(attributes, points, strict=True) if len(own)])
    las_header = coded.las_header.las_header_bytes if coded.las_header else None
    return slices, Frame(number, _joined(points), digest, las_header, columns)


def _joined(parts: Sequence[Array]) -> Array:
    return np.concatenate(parts) if len(parts) > 1 else parts[0]


def _joined_columns(slices: Sequence[dict[str, Array]]) -> dict[str, Array]:
    if len({tuple((name, values.dtype) for name, values in columns.items()) for columns in slices}) > 1:
        raise Violation("attribute_hash", "13.1", "the frame's slices differ in their attributes")
    return {name: _joined([columns[name] for columns in slices]) for name in slices[0]}
