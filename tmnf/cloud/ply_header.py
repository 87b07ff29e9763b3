"""The header of a PLY file: its format, its elements and their properties."""

import re
from dataclasses import dataclass, replace

from tmnf.cloud.cloud import FormatError, Notes

# Numpy's code for each type, and its names. The first name is written: it is the one that tmc3 and pc_error both know.
TYPE_NAMES = {
    "i1": ("char", "int8"),
    "u1": ("uchar", "uint8", "bool"),
    "i2": ("int16", "short"),
    "u2": ("uint16", "ushort"),
    "i4": ("int32", "int"),
    "u4": ("uint32", "uint"),
    "i8": ("int64",),
    "u8": ("uint64",),
    "f4": ("float", "float32"),
    "f8": ("float64", "double"),
}
MAX_HEADER_BYTES = 1 << 20

_CODES = {name: code for code, names in TYPE_NAMES.items() for name in names}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_END = re.compile(rb"[\r\n][ \t]*end_header[ \t]*(?:\r*\n|\r|\Z)", re.IGNORECASE)


@dataclass(frozen=True)
class Property:
    """A column. Types are numpy codes with the file's byte order; only a list has a `length_type`."""

    name: str
    value_type: str
    length_type: str | None = None


@dataclass(frozen=True)
class Element:
    """A table of the file, such as its vertices or its faces."""

    name: str
    count: int
    properties: tuple[Property, ...] = ()

    @property
    def has_lists(self) -> bool:
        return any(column.length_type for column in self.properties)


@dataclass(frozen=True)
class Header:
    """What a file declares. Its data start `size` bytes in."""

    is_ascii: bool
    elements: tuple[Element, ...]
    size: int
    notes: Notes = ()

    def element(self, name: str) -> Element:
        """The element called `name`, which must have rows."""
        for element in self.elements:
            if element.name == name and element.count:
                return element
        raise FormatError("the cloud is empty" if name == "vertex" else f"it has no {name} element, or an empty one")

    def after(self, element: Element) -> Element | None:
        """The element whose data come next. One that declares no rows counts only if all the later ones do."""
        later = [other for other in self.elements[self.elements.index(element) + 1 :] if other.properties]
        return next((other for other in later if other.count), later[0] if later else None)


def parse_header(data: bytes) -> Header:
    """Parse the header that `data` starts with."""
    if not data:
        raise FormatError("the file is empty")
    end = _END.search(data, 0, MAX_HEADER_BYTES)
    text = data[: end.start() if end else 64].decode("utf-8-sig", errors="replace")
    if text.lower().split()[:1] != ["ply"]:
        raise FormatError("not a PLY file: it does not start with the ASCII word 'ply'")
    if end is None:
        raise FormatError("truncated or damaged: the header has no 'end_header' line")

    order = None
    elements: list[Element] = []
    notes = []
    # Not str.splitlines, which would also break a comment at Unicode separators.
    for number, line in enumerate(re.split(r"\r*\n|\r", text), 1):
        match line.lower().split():
            case [] | ["ply"] | ["comment" | "obj_info", *_]:
                pass
            case ["format", name, _] if name in _BYTE_ORDERS and order is None:
                order = _BYTE_ORDERS[name]
            case ["element", name, count] if count.isdecimal() and len(count) < 20:
                if name == "vertex" and any(other.name == name for other in elements):
                    raise FormatError("the header declares the element 'vertex' twice")
                elements.append(Element(name, int(count)))
            case ["property", kind, _, *_] if order and elements and kind in _CODES:
                elements[-1] = _extended(elements[-1], Property(" ".join(line.split()[2:]), order + _CODES[kind]))
            case ["property", "list", length, kind, _] if order and elements and kind in _CODES and _is_integer(length):
                column = Property(line.split()[-1], order + _CODES[kind], order + _CODES[length])
                elements[-1] = _extended(elements[-1], column)
            case words if _is_prose(words, bool(elements)):
                notes.append(f"took header line {number} for a comment")
            case _:
                raise FormatError(f"header line {number} is not valid PLY here: {line.strip()[:60]!r}")
    return Header(order == "=", tuple(elements), end.end(), tuple(notes))


def _is_prose(words: list[str], follows_an_element: bool) -> bool:
    """Some exporters leave out the word "comment". Skipping a misspelt declaration, though, would shift the data."""
    is_like_a_declaration = len(words) > 2 and (words[1] in (*_CODES, "list") or words[2].isdecimal())
    return words[0] not in ("format", "element", "property") and not (follows_an_element and is_like_a_declaration)


def _is_integer(type_name: str) -> bool:
    return _CODES.get(type_name, "f")[0] != "f"


def _extended(element: Element, column: Property) -> Element:
    if any(column.name == other.name for other in element.properties):
        raise FormatError(f"the header declares the {element.name} property '{column.name}' twice")
    return replace(element, properties=(*element.properties, column))
