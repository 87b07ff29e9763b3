"""How a stream's bytes divide, as its encoder reports it."""

import re
from collections import Counter
from typing import Any

import msgspec
import numpy as np

from tmnf.attributes.kinds import attributes_of
from tmnf.errors import TmnfError
from tmnf.harness.records import AttributeBytes, from_json

_COLOUR_NAMES = ("colour", "color")


class Report(msgspec.Struct, frozen=True):
    """The keys of an encoder's JSON object that the harness reads."""

    parts: dict[str, int] = {}
    attribute_bytes: dict[str, int] = {}


def read_summary(text: str, size: int) -> tuple[dict[str, Any], Report]:
    """An encoder's JSON object, whole and as a report, for a stream of `size` bytes."""
    try:
        summary = from_json(text, dict[str, Any])
        report = msgspec.convert(summary, Report)
    except (ValueError, msgspec.ValidationError) as error:
        raise TmnfError(f"the encoder did not print the expected JSON object: {error}") from error
    if report.parts and (total := sum(report.parts.values())) != size:
        raise TmnfError(f"the encoder's parts add up to {total} bytes, its file to {size}")
    return summary, report


def attribute_bytes(report: Report, pattern: str, log: str, size: int) -> AttributeBytes | None:
    """The attributes' bytes, from the report and from the names and sizes that `pattern` finds in the log.

    Bytes of the part `attributes` that belong to no one attribute, such as a hash, are charged to each.
    """
    named = Counter(report.attribute_bytes)
    for name, number in re.findall(pattern, log) if pattern else ():
        if not number.isdecimal():
            raise TmnfError(f"attribute_bytes found '{number}' in the encoder's output, which is not a size")
        named[name] += int(number)
    total = report.parts.get("attributes", named.total())
    if not named.total() <= total < size:
        raise TmnfError(
            f"the encoder's attributes take {max(total, named.total())} bytes, which its stream cannot hold"
        )
    shared = total - named.total()
    colour = sum(named[name] for name in _COLOUR_NAMES)
    kinds = attributes_of(dict.fromkeys(named, np.empty(0)))
    reflectance = sum(named[attribute.name] for attribute in kinds if attribute.kind == "reflectance")
    return AttributeBytes(total, colour and colour + shared, reflectance and reflectance + shared) if total else None
