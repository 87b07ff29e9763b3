#!/usr/bin/env python3
"""Rewrite the syntax tables of docs/bitstream.md from the description in tmnf/bitstream."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

from tmnf.bitstream import syntax
from tmnf.bitstream.container import CHECKSUM_UNIT, FRAME_UNITS, HEADER_UNIT, Unit
from tmnf.bitstream.elements import Element, elements_of
from tmnf.files import atomic_write

SPECIFICATION = Path(__file__).parent.parent / "docs" / "bitstream.md"
STRUCTURES = [kind for kind in vars(syntax).values() if isinstance(kind, type) and dataclasses.is_dataclass(kind)]
TABLE = re.compile(r"(?<=```syntax\n)(\w+)\( \).*?(?=\n```)", re.DOTALL)


def name_of(structure: type) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", "_", structure.__name__).lower()


def _row(indent: int, text: str, descriptor: str = "", limits: str = "") -> str:
    return f"{'    ' * indent + text:<56}{descriptor:<12}{limits}".rstrip()


def _rows(name: str, element: Element) -> Iterator[str]:
    indent, count = 1, " * ".join(map(str, element.count))
    if element.when:
        yield _row(indent, f"if( {element.when} )")
        indent += 1
    if count:
        yield _row(indent, f"for( i = 0; i < {count}; i++ )")
        indent += 1
    if not isinstance(element.descriptor, str):
        yield _row(indent, f"{name_of(element.descriptor)}( )")
        return
    limits = "" if element.low is None else " to ".join(dict.fromkeys(map(str, (element.low, element.high))))
    yield _row(indent, f"{name}[ i ]" if count else name, element.descriptor, limits)


def _unit_rows(indent: int, unit: Unit) -> Iterator[str]:
    conditions = [unit.when] * bool(unit.when) + [f"next_byte( ) == {unit.unit_type}"] * unit.optional
    if conditions:
        yield _row(indent, f"if( {' && '.join(map(str, conditions))} )")
    payload = " : ".join(f"{name_of(payload)}( )" for payload in unit.payloads)
    choice = f"profile_idc == {syntax.MAIN_PROFILE} ? " * (len(unit.payloads) > 1)
    yield _row(indent + bool(conditions), f"unit( {unit.unit_type}, {choice}{payload} )")


def _stream_rows() -> Iterator[str]:
    yield _row(1, "signature( )")
    yield from _unit_rows(1, HEADER_UNIT)
    yield _row(1, "for( i = 0; i < frame_count; i++ ) {")
    yield from (row for unit in FRAME_UNITS for row in _unit_rows(2, unit))
    yield _row(1, "}")
    yield from _unit_rows(1, CHECKSUM_UNIT)


def tables() -> dict[str, str]:
    """Each table's text, by its name."""
    found = {"stream": ["stream( ) {", *_stream_rows(), "}"]}
    for structure in STRUCTURES:
        rows = [row for name, element in elements_of(structure).items() for row in _rows(name, element)]
        found[name_of(structure)] = [_row(0, f"{name_of(structure)}( ) {{", "Descriptor", "Range"), *rows, "}"]
    return {name: "\n".join(rows) for name, rows in found.items()}


def main() -> None:
    current = tables()
    text = TABLE.sub(lambda match: current[match[1]], SPECIFICATION.read_text("utf-8"))
    with atomic_write(SPECIFICATION) as file:
        file.write(text.encode())


if __name__ == "__main__":
    main()
