"""The payload of exact attributes: its syntax, and the encoder's choices (docs/attributes-exact.md, clause 3)."""

import enum

import numpy as np

from tmnf.arrays import Array, Ints, Keys
from tmnf.attributes.exact import alphabet
from tmnf.attributes.exact.cells import WIDTH_CODES, Cells, fitted_width_codes
from tmnf.attributes.exact.model import Model, code_indices
from tmnf.attributes.exact.neighbourhoods import MAX_POINTS, neighbourhood_of
from tmnf.attributes.exact.sizes import MODEL_SIZES
from tmnf.attributes.exact.symbols import Distribution, Reader, Writer
from tmnf.errors import CloudError, TmnfError
from tmnf.parallel import Workers


class _Method(enum.IntEnum):
    RAW = 0
    LEVELS = 1
    PALETTE = 2


def _check_form(points: Keys, channels: int, bit_depth: int) -> None:
    if not 1 <= len(points) <= MAX_POINTS:
        raise CloudError(f"exact attributes need from 1 to {MAX_POINTS} points, not {len(points)}")
    if channels not in (1, 3) or not 1 <= bit_depth <= 16:
        raise CloudError(f"exact attributes have 1 or 3 channels of 1 to 16 bits, not {channels} of {bit_depth}")
    if points[0] < 0 or (points[1:] < points[:-1]).any():
        raise CloudError("exact attributes need their points in Morton order")


def _copies_pay(indices: Ints) -> bool:
    """Return whether neighbours are equal more often than a smooth distribution explains.

    That is so for labels, and where one pixel coloured several points. One channel is quick to code in any case.
    """
    steps = np.abs(np.diff(indices)).max(axis=0)
    return len(indices) == 1 or bool((steps == 0).sum() > max((steps == 1).sum() // 2, len(steps) // 50))


def _write_indices(writer: Writer, points: Keys, indices: Ints, effort: str, workers: Workers) -> None:
    top = int(indices.max())
    if not top:
        return
    copying = _copies_pay(indices)
    writer.uniform(list(MODEL_SIZES).index(effort), len(MODEL_SIZES))
    writer.uniform(copying, 2)
    cells = []
    for channel_indices in indices:
        codes = fitted_width_codes(channel_indices, top)
        writer.uniform(codes is not None, 2)
        if codes is not None:
            writer.uniform(codes, WIDTH_CODES)
        cells.append(Cells(top, codes))

    def write(channel: int, rows: Ints, distribution: Distribution) -> Ints:
        coded: Ints = indices[channel].take(rows)
        writer.indices(coded, distribution)
        return coded

    model = Model(MODEL_SIZES[effort], copying, tuple(cells))
    code_indices(model, neighbourhood_of(points, model.size), write, workers)


def _read_indices(reader: Reader, points: Keys, channels: int, top: int, workers: Workers) -> Ints:
    if not top:
        return np.zeros((channels, len(points)), np.int32)
    size = list(MODEL_SIZES.values())[reader.number(len(MODEL_SIZES))]
    copying = bool(reader.number(2))
    cells = [Cells(top, reader.uniform(WIDTH_CODES, top + 1) if reader.number(2) else None) for _ in range(channels)]

    def read(channel: int, rows: Ints, distribution: Distribution) -> Ints:
        return reader.indices(distribution)

    return code_indices(Model(size, copying, tuple(cells)), neighbourhood_of(points, size), read, workers)


def _payload(method: _Method, points: Keys, values: Array, bit_depth: int, effort: str, workers: Workers) -> bytes:
    writer = Writer()
    writer.uniform(method, len(_Method))
    if method == _Method.RAW:
        writer.uniform(values, 1 << bit_depth)
    else:
        write_alphabet = alphabet.write_levels if method == _Method.LEVELS else alphabet.write_palette
        _write_indices(writer, points, write_alphabet(writer, values, bit_depth), effort, workers)
    return writer.finish()


def encode(points: Keys, values: Array, bit_depth: int, effort: str, workers: Workers) -> bytes:
    """Return the payload for N x 3 or N x 1 unsigned values, one row for each sorted Morton key. Keys may repeat.

    `effort` is "fast", "medium" or "slow", and sets the decoder's time as well. The payload is never more than a few
    bytes larger than the values at `bit_depth` bits each.
    """
    if effort not in MODEL_SIZES:
        raise TmnfError(f"effort '{effort}': expected one of {', '.join(MODEL_SIZES)}")
    if values.ndim != 2 or len(values) != len(points) or values.dtype.kind not in "ui":
        raise CloudError(f"exact attributes need a row of integers for each point, not {values.dtype} {values.shape}")
    _check_form(points, values.shape[1], bit_depth)
    if values.min() < 0 or int(values.max()) >> bit_depth:
        raise CloudError(f"attribute values from {values.min()} to {values.max()} do not fit {bit_depth} unsigned bits")
    methods = [_Method.LEVELS, _Method.PALETTE] if alphabet.palette_may_pay(values) else [_Method.LEVELS]
    payloads = [_payload(method, points, values, bit_depth, effort, workers) for method in methods]
    if 8 * min(map(len, payloads)) > values.size * bit_depth:
        payloads.append(_payload(_Method.RAW, points, values, bit_depth, effort, workers))
    return min(payloads, key=len)


def decode(points: Keys, payload: bytes, channels: int, bit_depth: int, workers: Workers) -> Array:
    """Return the values, row for row, as uint8 up to 8 bits and as uint16 above.

    A damaged payload gives a Violation or wrong values of the right form: it has no checksum of its own.
    """
    _check_form(points, channels, bit_depth)
    reader = Reader(payload)
    method = reader.number(len(_Method))
    if method == _Method.RAW:
        values = reader.uniform(1 << bit_depth, len(points) * channels).reshape(-1, channels)
    else:
        read_alphabet = alphabet.read_levels if method == _Method.LEVELS else alphabet.read_palette
        mapping = read_alphabet(reader, channels, bit_depth)
        values = mapping.values(_read_indices(reader, points, mapping.coded_channels, mapping.top, workers))
    return values.astype(np.uint8 if bit_depth <= 8 else np.uint16)
