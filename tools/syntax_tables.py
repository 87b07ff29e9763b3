#!/usr/bin/env python3
"""Rewrite the syntax tables of docs/bitstream.md from the description in tmnf/bitstream."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

from tmnf.bitstream import attribute_syntax, prior_syntax, sweep_syntax, syntax
from tmnf.bitstream.elements import Element, elements_of
from tmnf.bitstream.units import FRAME_UNITS, UNITS
from tmnf.bitstream.version1 import Version1Header
from tmnf.files import atomic_write

SPECIFICATION = Path(__file__).parent.parent / "docs" / "bitstream.md"
_MODULES = (syntax, sweep_syntax, attribute_syntax, prior_syntax)
_DEFINED = (*(kind for module in _MODULES for kind in vars(module).values()), Version1Header)
STRUCTURES = [kind for kind in _DEFINED if isinstance(kind, type) and dataclasses.is_dataclass(kind)]
TABLE = re.compile(r"(?<=```syntax\n)(\w+)\( \).*?(?=\n```)", re.DOTALL)
UNIT_TABLE = re.compile(r"(?<=\| payload \| clause \|\n\|---\|---\|---\|---\|---\|\n).*?(?=\n\n)", re.DOTALL)


def name_of(structure: type) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", "_", structure.__name__).lower()


def _row(indent: int, text: str, descriptor: str = "", limits: str = "") -> str:
    return f"{'    ' * indent + text:<56}{descriptor:<12}{limits}".rstrip()


def _rows(name: str, element: Element) -> Iterator[str]:
    indent = 1
    count = " * ".join(map(str, element.count))
    if element.when:
        yield _row(indent, f"if( {element.when} )")
        indent += 1
    if element.descriptor == "b(n)":
        yield _row(indent, name, f"b({count})")
        return
    if count:
        yield _row(indent, f"for( i = 0; i < {count}; i++ )")
        indent += 1
    if not isinstance(element.descriptor, str):
        yield _row(indent, f"{name_of(element.descriptor)}( )")
        return
    limits = "" if element.low is None else " to ".join(dict.fromkeys(map(str, (element.low, element.high))))
    yield _row(indent, f"{name}[ i ]" if count else name, element.descriptor, limits)


def tables() -> dict[str, str]:
    """Return each syntax table's text, by its name."""
    found = {}
    for structure in STRUCTURES:
        rows = [row for name, element in elements_of(structure).items() for row in _rows(name, element)]
        found[name_of(structure)] = [_row(0, f"{name_of(structure)}( ) {{", "Descriptor", "Range"), *rows, "}"]
    return {name: "\n".join(rows) for name, rows in found.items()}


def unit_table() -> str:
    """Return the rows of the table of units."""
    rows = []
    for unit_type, unit in sorted(UNITS.items()):
        payloads = "; paper profile ".join(f"`{name_of(payload)}( )`" for payload in unit.payloads)
        owner = "frame" if unit in FRAME_UNITS else "slice"
        rows.append(f"| {unit_type} | {unit.name} | {owner} | {payloads} | {vars(unit.payloads[0])['clause']} |")
    return "\n".join(rows)


def main() -> None:
    current = tables()
    text = TABLE.sub(lambda match: current[match[1]], SPECIFICATION.read_text("utf-8"))
    with atomic_write(SPECIFICATION) as file:
        file.write(UNIT_TABLE.sub(unit_table(), text).encode())


if __name__ == "__main__":
    main()
