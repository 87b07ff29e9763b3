"""A view is one way of drawing clouds. This module names the views, and gives each its legend."""

import msgspec

from tmnf.render.pictures import as_bytes
from tmnf.view.clouds import View, palette
from tmnf.view.colours import GREYS, Colouring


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


def legends_of(
    colouring: Colouring | None, largest_error: float | None, largest_colour_error: float | None
) -> dict[View, Legend]:
    """Return the legends of the views that can be drawn. The first of them is the default."""
    legends = []
    if colouring and colouring.usual_range:
        low, high = colouring.usual_range
        bar = Bar(f"{low:.5g}", f"{high:.5g}", [[grey] * 3 for grey in range(GREYS[0], GREYS[1] + 1)])
        legends.append(Legend("colour", "reflectance", colouring.attribute.name, bar))
    elif colouring:
        legends.append(Legend("colour", "colours", "the points' own colours, without shading"))
    if largest_error:
        text = "distance to the other cloud, in voxels"
        legends.append(Legend("geometry-error", "geometry error", text, _error_bar(largest_error)))
    if colouring and largest_colour_error:
        differing = "grey" if colouring.usual_range else "RGB"
        text = f"{differing} difference from the other cloud, in levels of 255"
        name = f"{colouring.attribute.kind} error"
        legends.append(Legend("colour-error", name, text, _error_bar(largest_colour_error)))
    legends.append(Legend("plain", "plain shading", "the shape alone, lit from the camera"))
    return {legend.view: legend for legend in legends}


def _error_bar(largest: float) -> Bar:
    return Bar("0", f"{largest:g}+", as_bytes(palette()[1:]).tolist())
