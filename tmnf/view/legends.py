"""A view is one way of drawing clouds. This module names the views, and gives each its legend."""

from collections.abc import Mapping

import msgspec

from tmnf.render.pictures import as_bytes
from tmnf.view.colours import GREYS, Colouring
from tmnf.view.shading import View, palette

_OCTAVES = range(-5, 7)
"""A page can move a legend's top by these powers of two, all of which the errors' codes cover."""
_LEVELS = 256


class Bar(msgspec.Struct, frozen=True):
    """A bar shows the colours between two labelled values."""

    low: str
    high: str
    colours: list[list[int]]


class Legend(msgspec.Struct, frozen=True):
    """A legend has the name of its view in the page's menu, and says what the colours mean."""

    view: View
    name: str
    text: str
    bar: Bar | None = None
    top: float | None = None
    """An error of this size or more has the bar's last colour."""
    tops: list[float] = []
    """The page offers these in place of `top`."""


def legends_of(colouring: Colouring | None, tops: Mapping[View, float]) -> dict[View, Legend]:
    """Return the legends of the views that can be drawn. The first of them is the default."""
    legends = []
    if colouring and colouring.usual_range:
        low, high = colouring.usual_range
        bar = Bar(f"{low:.5g}", f"{high:.5g}", [[grey] * 3 for grey in range(GREYS[0], GREYS[1] + 1)])
        legends.append(Legend("colour", "reflectance", colouring.attribute.name, bar))
    elif colouring:
        legends.append(Legend("colour", "colours", "the points' own colours, without shading"))
    if top := tops.get("geometry-error"):
        text = "distance to the other cloud, in voxels"
        legends.append(Legend("geometry-error", "geometry error", text, _error_bar(top), top, _octaves_of(top)))
    if colouring and (top := tops.get("colour-error")):
        differing = "grey" if colouring.usual_range else "RGB"
        text = f"{differing} difference from the other cloud, in levels of 255"
        name = f"{colouring.attribute.kind} error"
        choices = [each for each in _octaves_of(top) if 1 <= each <= _LEVELS]
        legends.append(Legend("colour-error", name, text, _error_bar(top), top, choices))
    legends.append(Legend("plain", "plain shading", "the shape alone, lit from the camera"))
    return {legend.view: legend for legend in legends}


def _octaves_of(top: float) -> list[float]:
    return [top * 2.0**octave for octave in _OCTAVES]


def _error_bar(top: float) -> Bar:
    return Bar("0", f"{top:g}+", as_bytes(palette()).tolist())
