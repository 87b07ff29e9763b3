"""Attribute units for the recipes, each with the values that it stands for (clause 13)."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from tmnf.arrays import Array, Keys
from tmnf.bitstream.attribute_syntax import Attribute
from tmnf.cloud.cloud import COLOURS


class CodedColumns(NamedTuple):
    unit: Attribute
    values: Array
    """They have a row for each point and a column for each channel."""


Coder = Callable[[Keys], CodedColumns]
"""A coder makes one attribute for the points that have these nodes."""


def with_elements(coder: Coder, **elements: Any) -> Coder:
    """Return a coder that sets these elements afterwards, and keeps the values."""

    def changed(nodes: Keys) -> CodedColumns:
        unit, values = coder(nodes)
        return CodedColumns(replace(unit, **elements), values)

    return changed


def digest_of(attributes: Iterable[CodedColumns]) -> bytes:
    """Return a slice's attribute digest. Unlike the codec's function, this takes names that are invalid or repeated."""
    digest = hashlib.sha256()
    for unit, values in attributes:
        names = [unit.attribute_name] if unit.attribute_name else [name.encode() for name in COLOURS]
        for name, column in zip(names, values.T, strict=True):
            digest.update(bytes([len(name), unit.sample_type]) + name)
            digest.update(column.astype(column.dtype.newbyteorder("<")).tobytes())
    return digest.digest()
