"""Coders of generated attributes. Each takes a name, which is None for colour."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from suite.columns import CodedColumns, Coder
from suite.parts import noise
from tmnf.arrays import Array, Ints, Keys
from tmnf.attributes import byte_planes
from tmnf.attributes.decoding import values_of
from tmnf.attributes.exact import alphabet
from tmnf.attributes.exact.cells import WIDTH_CODES, Cells
from tmnf.attributes.exact.model import Model, code_indices
from tmnf.attributes.exact.neighbourhoods import neighbourhood_of
from tmnf.attributes.exact.sizes import MODEL_SIZES
from tmnf.attributes.exact.symbols import Distribution, Writer
from tmnf.attributes.lossy import decoder, encoder
from tmnf.attributes.lossy.prior import load_prior
from tmnf.attributes.lossy.syntax import LossyAttribute
from tmnf.bitstream import attribute_syntax as syntax
from tmnf.bitstream.elements import Reader, write
from tmnf.geometry import morton
from tmnf.parallel import Workers

RAW, LEVELS, PALETTE = range(3)
"""These are the exact model's methods."""
Edit = Callable[[Ints], Ints]


def shades(nodes: Keys, channels: int, bit_depth: int) -> Ints:
    """Return samples that rise and fall across space, with some noise, and that reach both ends of their range."""
    phases = morton.to_points(nodes).astype(np.int64) @ np.array([[3, 2, -1], [1, 2, 4], [-2, 1, 2]])[:, :channels]
    waves = np.abs(phases % 64 - 32) * 2304 - 4096 + noise(phases.shape, -1500, 1500)
    samples: Ints = waves.clip(0, 65535) >> 16 - bit_depth
    return samples


def unit_of(name: bytes | None, kind: str, coding: int, payload: bytes, **elements: Any) -> syntax.Attribute:
    defaults: dict[str, Any] = {"delta_flag": 0, "mapping_idc": syntax.IDENTITY, "bit_depth_minus1": 0}
    return syntax.Attribute(
        attribute_coding=coding,
        sample_type=syntax.SAMPLE_TYPES.index(kind),
        colour_flag=name is None,
        name_size=len(name) if name else None,
        attribute_name=name,
        attribute_bytes=payload,
        **(defaults | elements),
    )


def uncompressed(values: Array, delta: bool = False) -> bytes:
    """Return byte planes as one uncompressed chunk of LZMA2, which does not depend on the version of a library."""
    data = byte_planes.planes_of(values, delta)
    return b"\1" + (len(data) - 1).to_bytes(2) + data + b"\0"


def compressed(values: Array, delta: bool) -> bytes:
    return byte_planes.compress(values, delta, "slow")


def planes(
    name: bytes | None,
    kind: str = "u1",
    delta: bool = False,
    pack: Callable[[Array, bool], bytes] = uncompressed,
    values_for: Callable[[Keys], Array] | None = None,
) -> Coder:
    """Code values as byte planes. By default they are shades of 7 bits, which every type of number holds."""

    def code(nodes: Keys) -> CodedColumns:
        values = values_for(nodes) if values_for else shades(nodes, 1 if name else 3, 7).astype(kind)
        return CodedColumns(unit_of(name, kind, syntax.BYTE_PLANES, pack(values, delta), delta_flag=delta), values)

    return code


def ramp(low: float, step: float) -> dict[str, Any]:
    return {"mapping_idc": syntax.RAMP, "value_low": low, "value_step": step}


def table(entries: Array) -> dict[str, Any]:
    data = uncompressed(entries[:, None], delta=True)
    return {"mapping_idc": syntax.TABLE, "table_count": len(entries), "table_size": len(data), "table_bytes": data}


def exact(
    name: bytes | None,
    bit_depth: int = 8,
    kind: str = "u1",
    *,
    method: int = LEVELS,
    effort: str = "fast",
    copies: bool = False,
    cells: bool = False,
    edit: Edit = np.asarray,
    **mapping: Any,
) -> Coder:
    """Code shades, or what `edit` makes of them, with the exact model. The recipe makes the encoder's choices."""

    def code(nodes: Keys) -> CodedColumns:
        samples = edit(shades(nodes, 1 if name else 3, bit_depth))
        writer = Writer()
        writer.uniform(method, 3)
        if method == RAW:
            writer.uniform(samples, 1 << bit_depth)
        else:
            write_alphabet = alphabet.write_levels if method == LEVELS else alphabet.write_palette
            _write_indices(writer, nodes, write_alphabet(writer, samples, bit_depth), effort, copies, cells)
        unit = unit_of(name, kind, syntax.EXACT_MODEL, writer.finish(), bit_depth_minus1=bit_depth - 1, **mapping)
        return CodedColumns(unit, values_of(unit, samples))

    return code


def _write_indices(writer: Writer, nodes: Keys, indices: Ints, effort: str, copies: bool, cells: bool) -> None:
    top = int(indices.max())
    if not top:
        return
    writer.uniform(list(MODEL_SIZES).index(effort), len(MODEL_SIZES))
    writer.uniform(copies, 2)
    widths = noise((len(indices), top + 1), 0, WIDTH_CODES - 1)
    for codes in widths:
        writer.uniform(cells, 2)
        if cells:
            writer.uniform(codes, WIDTH_CODES)

    def write_batch(channel: int, rows: Ints, distribution: Distribution) -> Ints:
        batch: Ints = indices[channel, rows]
        writer.indices(batch, distribution)
        return batch

    model = Model(MODEL_SIZES[effort], copies, tuple(Cells(top, codes if cells else None) for codes in widths))
    code_indices(model, neighbourhood_of(nodes, model.size), write_batch, Workers())


def lossy(
    name: bytes | None,
    qp: float = 28,
    bit_depth: int = 8,
    kind: str = "u1",
    *,
    header: dict[str, Any] | None = None,
    **mapping: Any,
) -> Coder:
    """Code shades with the lossy model's encoder, and then set elements of the payload's header."""

    def payload(voxels: Keys) -> bytes:
        samples = shades(voxels, 1 if name else 3, bit_depth)
        data, _ = encoder.encode(voxels, samples, bit_depth, qp, load_prior(), "fast", Workers())
        return write(replace(Reader(data).structure(LossyAttribute), **header or {}))

    return lossy_payload(name, payload, bit_depth, kind, **mapping)


def lossy_payload(
    name: bytes | None, payload_for: Callable[[Keys], bytes], bit_depth: int = 8, kind: str = "u1", **mapping: Any
) -> Coder:
    """Send any payload of the lossy model. Its values are what it decodes to."""

    def code(nodes: Keys) -> CodedColumns:
        voxels, rows = np.unique(nodes, return_inverse=True)
        prior = load_prior()
        payload = payload_for(voxels)
        elements = {"bit_depth_minus1": bit_depth - 1, "attribute_prior_id": prior.prior_id, **mapping}
        unit = unit_of(name, kind, syntax.LOSSY_MODEL, payload, **elements)
        samples = decoder.decode(voxels, payload, 1 if name else 3, bit_depth, prior, Workers())
        return CodedColumns(unit, values_of(unit, samples[rows]))

    return code


def random_bytes(count: int) -> bytes:
    return noise((count,), 0, 255).astype(np.uint8).tobytes()


def random_blocks(name: bytes | None, bit_depth: int = 8, kind: str = "u1", **header: Any) -> Coder:
    """Send random block_data, which draws symbols from the lossy model's own tables and needs no encoder."""
    usual = LossyAttribute(700, 13, (8, 8, 8), (8, 8, 8), (0, 0, 0), random_bytes(200))
    return lossy_payload(name, lambda _: write(replace(usual, **header)), bit_depth, kind)
