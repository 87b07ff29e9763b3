"""The syntax structures of attributes (specification, clause 13)."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tmnf.bitstream.elements import element

BYTE_PLANES, EXACT_MODEL, LOSSY_MODEL = range(3)
IDENTITY, RAMP, TABLE = range(3)
SAMPLE_TYPES = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", "b1")
MAX_ATTRIBUTES = 255
MAX_MODELLED_POINTS = 1 << 24
_IS_RAMP = f"mapping_idc == {RAMP}"
_IS_TABLE = f"mapping_idc == {TABLE}"


def is_a_name(name: str) -> bool:
    """Tell whether an attribute may have this name. Surrogates have no UTF-8."""
    is_printed = not re.search("[\x00-\x1f\x7f-\xa0\ud800-\udfff]", name)
    return is_printed and 0 < len(name.encode()) <= 255 and name not in ("x", "y", "z")


def sample_type_of(kind: np.dtype[Any]) -> int:
    return SAMPLE_TYPES.index(kind.str[1:])


@dataclass(frozen=True, kw_only=True)
class Attribute:
    clause: ClassVar = "13.1"
    attribute_coding: int = element("u(4)", BYTE_PLANES, LOSSY_MODEL)
    sample_type: int = element("u(4)", 0, len(SAMPLE_TYPES) - 1)
    colour_flag: int = element("u(1)")
    delta_flag: int = element("u(1)")
    mapping_idc: int = element("u(2)", IDENTITY, TABLE)
    bit_depth_minus1: int = element("u(4)")
    name_size: int | None = element("u(8)", 1, 255, when="colour_flag == 0")
    attribute_name: bytes | None = element("b(n)", when="colour_flag == 0", count=("name_size",))
    attribute_prior_id: int | None = element("u(32)", when=f"attribute_coding == {LOSSY_MODEL}")
    value_low: float | None = element("f(64)", -1e101, 1e101, when=_IS_RAMP)
    value_step: float | None = element("f(64)", 0, 1e101, when=_IS_RAMP)
    table_count: int | None = element("u(v)", 1, 65536, when=_IS_TABLE)
    table_size: int | None = element("u(v)", when=_IS_TABLE)
    table_bytes: bytes | None = element("b(n)", when=_IS_TABLE, count=("table_size",))
    attribute_bytes: bytes = element("b(v)")


@dataclass(frozen=True, kw_only=True)
class AttributeHash:
    clause: ClassVar = "13.4"
    attribute_hash: int = element("u(32)")
