"""The invalid streams whose fault lies in their attributes (clause 13).

Where a decoder that overlooks the fault would still get values, the attribute hash is that of those values.
"""

import lzma
from collections.abc import Callable

import numpy as np

from suite.changes import added, bytes_at, units
from suite.coders import LEVELS, RAW, exact, planes, ramp, random_blocks, random_bytes, table, uncompressed, unit_of
from suite.columns import CodedColumns, Coder, with_elements
from suite.invalid import Fault
from suite.parts import block, duplicates, one_frame, removal, slice_of
from suite.raw import RawUnit
from suite.recipes import Recipe
from tmnf.arrays import Array, Ints, Keys
from tmnf.attributes import byte_planes
from tmnf.attributes.exact.cells import Cells
from tmnf.attributes.exact.model import Model, code_indices
from tmnf.attributes.exact.neighbourhoods import neighbourhood_of
from tmnf.attributes.exact.sizes import MODEL_SIZES
from tmnf.attributes.exact.symbols import Distribution, Writer
from tmnf.attributes.lossy.syntax import LossyAttribute
from tmnf.bitstream import attribute_syntax as syntax
from tmnf.bitstream.elements import write
from tmnf.bitstream.tables import TOTAL
from tmnf.parallel import Workers

_DOTS = slice_of(block(3, 2, 2))
_ONE_VOXEL = slice_of(block(1, 1, 1))
_PLAIN = planes(b"a")
_RAMP = exact(b"a", 8, "f4", method=RAW, **ramp(0.0, 1.0))
_TABLE = exact(b"a", 1, method=RAW, edit=lambda samples: samples * 0 + 1, **table(np.array([5, 9], "u1")))
_LOSSY = random_blocks(b"a")
_UNDECODABLE = b"\xff" * 8


def _with(*coders: Coder) -> Recipe:
    return lambda: one_frame(_DOTS.with_attributes(*coders))


def _two_slices(first: list[Coder], second: list[Coder]) -> Recipe:
    return lambda: one_frame(_DOTS.with_attributes(*first), _DOTS.with_attributes(*second))


def _on_no_point() -> bytes:
    unit = unit_of(b"a", "u1", syntax.BYTE_PLANES, b"\0")
    empty = _ONE_VOXEL.with_units(removal=removal([0]))
    no_values = CodedColumns(unit, np.zeros((0, 1), "u1"))
    return one_frame(empty.with_attributes(lambda _: no_values), _DOTS.with_attributes(_PLAIN))


def _too_many_points() -> bytes:
    constant = exact(b"a", edit=lambda samples: samples * 0)

    def code(nodes: Keys) -> CodedColumns:
        return CodedColumns(constant(nodes[:1]).unit, np.zeros((len(nodes), 1), "u1"))

    return one_frame(_ONE_VOXEL.with_units(duplicates=duplicates([syntax.MAX_MODELLED_POINTS])).with_attributes(code))


def _too_many_values() -> bytes:
    def zeros(name: bytes) -> Coder:
        def code(nodes: Keys) -> CodedColumns:
            values = np.zeros((len(nodes), 1), "u1")
            return CodedColumns(
                unit_of(name, "u1", syntax.BYTE_PLANES, byte_planes.compress(values, False, "fast")), values
            )

        return code

    crowded = _ONE_VOXEL.with_units(duplicates=duplicates([2**16]))
    return one_frame(crowded.with_attributes(*map(zeros, (b"a", b"b", b"c", b"d"))))


def _name(purpose: str, name: bytes) -> Fault:
    return Fault(purpose, "attribute_name", "13.1", _with(planes(name)))


def _overwritten(purpose: str, element: str, coder: Coder, new: bytes, clause: str = "13.1") -> Fault:
    return Fault(purpose, element, clause, _with(coder), bytes_at(element, new))


_TWO = np.full((12, 1), 2, "u1")
_UNITS = {
    "attribute_coding": _overwritten("attribute_coding 3.", "attribute_coding", _PLAIN, b"\x30"),
    "sample_type": _overwritten("sample_type 12.", "sample_type", _PLAIN, b"\x0c"),
    "mapping_idc": _overwritten("mapping_idc 3.", "mapping_idc", exact(b"a", method=RAW), b"\x37"),
    "name_size": _overwritten("A name of no bytes.", "name_size", _PLAIN, b"\0"),
    "value_low": _overwritten("value_low is NaN.", "value_low", _RAMP, b"\x7f\xf8"),
    "value_step": _overwritten("value_step is -1.", "value_step", _RAMP, b"\xbf"),
    "table_count": _overwritten("A table of no entries.", "table_count", _TABLE, b"\0"),
    "table_size": Fault(
        "The table ends after its unit.", "table_bytes", "3", _with(_TABLE), bytes_at("table_size", b"\x7f")
    ),
    "name_not_utf8": _name("A name in Latin-1.", "Höhe".encode("latin-1")),
    "name_control": _name("A name with a line feed.", b"a\nb"),
    "name_separator": _name("A name with a no-break space.", "a\N{NO-BREAK SPACE}b".encode()),
    "name_of_an_axis": _name("An attribute is called z.", b"z"),
    "name_twice": Fault("Two attributes have one name.", "attribute_name", "13.1", _with(_PLAIN, _PLAIN)),
    "name_in_colour": Fault(
        "Colour follows an attribute that is called green.",
        "colour_flag",
        "13.1",
        _with(planes(b"green"), planes(None)),
    ),
    "too_many_attributes": Fault(
        "A slice has 256 attributes.",
        "unit_type",
        "13.1",
        lambda: one_frame(_ONE_VOXEL.with_attributes(*(planes(b"a%d" % index) for index in range(256)))),
    ),
    "attribute_without_points": Fault("A slice without a point has one.", "attribute_coding", "13.1", _on_no_point),
    "slice_without_attributes": Fault(
        "The second slice lacks the attribute.", "attribute_hash", "13.1", _two_slices([_PLAIN], [])
    ),
    "slices_differ_in_type": Fault(
        "A column has another type in the second slice.",
        "attribute_hash",
        "13.1",
        _two_slices([_PLAIN], [planes(b"a", "i1")]),
    ),
    "slices_differ_in_order": Fault(
        "The second slice has the columns in another order.",
        "attribute_hash",
        "13.1",
        _two_slices([_PLAIN, planes(b"b")], [planes(b"b"), _PLAIN]),
    ),
    "truth_value": Fault(
        "A truth value is 2.", "sample_type", "13.1", _with(planes(b"a", "b1", values_for=lambda _: _TWO))
    ),
    "truth_value_in_a_table": Fault(
        "A table's truth value is 2.",
        "sample_type",
        "13.1",
        _with(with_elements(exact(b"a", 1, method=RAW, **table(_TWO[:2, 0])), sample_type=11)),
    ),
    "mapped_planes": Fault(
        "Byte planes have a ramp.", "mapping_idc", "13.1", _with(with_elements(_PLAIN, **ramp(0.0, 1.0)))
    ),
    "level_attribute_values": Fault(
        "Four attributes of 2^16 + 1 points at level 1, and no other fault.", "attribute_coding", "11", _too_many_values
    ),
    "modelled_points": Fault("The exact model has 2^24 + 1 points.", "attribute_coding", "13.1", _too_many_points),
    "attribute_prior": Fault(
        "An unknown prior.", "attribute_prior_id", "13.1", _with(with_elements(_LOSSY, attribute_prior_id=0))
    ),
    "beyond_the_table": Fault(
        "A sample equals table_count.", "table_count", "13.3", _with(with_elements(_TABLE, **table(np.ones(1, "u1"))))
    ),
    "short_table": Fault(
        "A table has fewer entries than table_count.",
        "table_bytes",
        "13.2",
        _with(with_elements(_TABLE, table_count=3)),
    ),
    "attribute_hash": _overwritten("A wrong attribute hash.", "attribute_hash", _PLAIN, b"\0", "13.4"),
    "no_attribute_hash": Fault(
        "An attribute, and no attribute hash.",
        "unit_type",
        "13.4",
        _with(_PLAIN),
        units(lambda old: [*old[:-2], old[-1]]),
    ),
    "needless_attribute_hash": Fault(
        "An attribute hash, which is that of no column, and no attribute.",
        "unit_type",
        "13.4",
        _with(),
        added(RawUnit.of(syntax.AttributeHash(attribute_hash=0x5DF6E0E2))),
    ),
    "attribute_hash_twice": Fault(
        "Two attribute hashes.", "unit_type", "4.1", _with(_PLAIN), units(lambda old: [*old[:-1], *old[-2:]])
    ),
}


def _packed(purpose: str, pack: Callable[[Array], bytes]) -> Fault:
    return Fault(purpose, "attribute_bytes", "13.2", _with(planes(b"a", pack=lambda values, _: pack(values))))


def _large_dictionary() -> bytes:
    """The first plane begins as the last one ends, with zeros between them."""
    count = 540_000
    values = np.zeros((count, 8), "u1")
    values[:64, 0] = values[-64:, 7] = list(random_bytes(64))

    def pack(values: Array, delta: bool) -> bytes:
        options = {"id": lzma.FILTER_LZMA2, "preset": 1, "dict_size": 1 << 23}
        return lzma.compress(byte_planes.planes_of(values, delta), lzma.FORMAT_RAW, filters=[options])

    coder = planes(b"a", "u8", pack=pack, values_for=lambda _: values.view("<u8"))
    return one_frame(_ONE_VOXEL.with_units(duplicates=duplicates([count - 1])).with_attributes(coder))


_PLANES = {
    "planes_not_lzma": _packed("A chunk has the control byte 3.", lambda values: b"\3" + uncompressed(values)[1:]),
    "planes_no_end": _packed("The end marker is missing.", lambda values: uncompressed(values)[:-1]),
    "planes_trailing_byte": _packed("A byte follows the end marker.", lambda values: uncompressed(values) + b"\0"),
    "planes_short": _packed("The planes lack a byte.", lambda values: uncompressed(values[:-1])),
    "planes_long": _packed(
        "The planes have a byte too many.", lambda values: uncompressed(np.pad(values, ((0, 1), (0, 0))))
    ),
    "planes_dictionary": Fault("A match lies more than 2^22 bytes back.", "attribute_bytes", "13.2", _large_dictionary),
}
FROM_A_LIBRARY = {"planes_dictionary"}
"""Another version of the LZMA library may make other bytes for these."""


def _payload(purpose: str, coder: Coder, payload: Callable[[], bytes]) -> Fault:
    def base() -> bytes:
        return one_frame(_ONE_VOXEL.with_attributes(with_elements(coder, attribute_bytes=payload())))

    return Fault(purpose, "attribute_bytes", "13.3", base)


def _levels(count: int, unused: int) -> Writer:
    """Begin the payload of one channel of 8 bits whose levels count from 0."""
    writer = Writer()
    for value, size in [(LEVELS, 3), (1, 2), (0, 256), (0, 256), (count - 1, 256), (unused, count)]:
        writer.uniform(value, size)
    return writer


def _wrong_level_flags() -> bytes:
    writer = _levels(3, unused=2)
    writer.flags(np.array([1, 0, 1]), 1)
    return writer.finish()


def _first_bin_at(place: Callable[[int], int]) -> bytes:
    """Return a payload for one point and two levels. `place` is given Mass[1], and picks one of the T places."""
    masses = []

    def note(channel: int, rows: Ints, distribution: Distribution) -> Ints:
        masses.append(int(distribution.mass_below(distribution.edges()[1:2])[0, 0]))
        return np.zeros(1, np.int32)

    model = Model(MODEL_SIZES["fast"], False, (Cells(1, None),))
    code_indices(model, neighbourhood_of(np.zeros(1, np.int64), model.size), note, Workers())
    writer = _levels(2, unused=0)
    for size in (3, 2, 2):  # model_size, copy_flag and cell_flag
        writer.uniform(0, size)
    # The third digit is the middle of the place, clear of the range coder's rounding.
    writer.uniform([*divmod(place(masses[0]), 4096), 2048], 4096)
    return writer.finish()


def _lossy_header(first: bytes = b"", rest: bytes | None = None) -> bytes:
    """Return a payload with other first bytes, or with other bytes after its gains."""
    usual = write(LossyAttribute(700, 13, (8, 8, 8), (8, 8, 8), (0, 0, 0), b""))
    return first + usual[len(first) : 5] + (usual[5:] if rest is None else rest)


_EXACT = exact(b"a", edit=lambda samples: samples * 0)
_PAYLOADS = {
    "exact_range_data": _payload("The exact model's data hold no symbol.", _EXACT, lambda: _UNDECODABLE),
    "exact_level_flags": _payload("Two level flags are 1, and one level is used.", _EXACT, _wrong_level_flags),
    "exact_symbol_0": _payload("The symbol before the bins.", _EXACT, lambda: _first_bin_at(lambda _: 0)),
    "exact_symbol_26": _payload("The symbol after the bins.", _EXACT, lambda: _first_bin_at(lambda _: TOTAL - 1)),
    "exact_empty_bin": _payload("A bin without an index.", _EXACT, lambda: _first_bin_at(lambda mass: mass + 12)),
    "lossy_step_index": _payload("step_index 1152.", _LOSSY, lambda: _lossy_header((1152 << 5 | 13).to_bytes(2))),
    "lossy_chroma_gain": _payload("chroma_gain 0.", _LOSSY, lambda: _lossy_header((700 << 5).to_bytes(2))),
    "lossy_root_mean": _payload(
        "A root_mean, of an unused channel, is 2^20 + 1.", _LOSSY, lambda: _lossy_header(rest=b"\0\0\x82\x80\x80\x01")
    ),
    "lossy_cut_header": _payload("The payload lacks its last root_mean.", _LOSSY, lambda: _lossy_header(rest=b"\0\0")),
    "lossy_range_data": Fault(
        "block_data holds no symbol.",
        "attribute_bytes",
        "13.3",
        _with(with_elements(_LOSSY, attribute_bytes=_lossy_header() + _UNDECODABLE)),
    ),
}
INVALID_ATTRIBUTES = _UNITS | _PLANES | _PAYLOADS
