"""What a cloud's columns mean: colour, reflectance, a label, or something without a model."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from tmnf.arrays import Array
from tmnf.cloud.cloud import COLOURS

_REFLECTANCE = re.compile(r"(scalar_)?(reflectance|reflectivity|refc|intensity|remission)", re.IGNORECASE)
_LABEL = re.compile(r"(.*_)?(labels?|class|classification|category|semantic|instance|segment)(_.*)?", re.IGNORECASE)


class Attribute(NamedTuple):
    """An attribute is the columns that are coded together: red, green and blue, or any other one alone."""

    columns: tuple[str, ...]
    kind: Literal["colour", "reflectance", "label", "other"]

    @property
    def name(self) -> str:
        return "colour" if self.kind == "colour" else self.columns[0]

    @property
    def has_a_model(self) -> bool:
        return self.kind in ("colour", "reflectance")

    def values(self, columns: Mapping[str, Array]) -> Array:
        """Return a row for each point and a column for each channel."""
        return np.column_stack([columns[name] for name in self.columns])


def attributes_of(columns: Mapping[str, Array]) -> list[Attribute]:
    """Return the attributes in the order of their first columns."""
    has_colour = columns.keys() >= set(COLOURS) and len({columns[name].dtype for name in COLOURS}) == 1
    attributes = []
    for name in columns:
        if has_colour and name in COLOURS:
            attributes.append(Attribute(COLOURS, "colour"))
        elif _REFLECTANCE.fullmatch(name):
            attributes.append(Attribute((name,), "reflectance"))
        else:
            attributes.append(Attribute((name,), "label" if _LABEL.fullmatch(name) else "other"))
    return list(dict.fromkeys(attributes))
