"""This module gives each point a colour of 8 bits from its attributes, and compares the colours of two clouds."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Array, Floats
from tmnf.attributes.kinds import Attribute, attributes_of
from tmnf.attributes.samples import USUAL_RANGE, Ramp
from tmnf.cloud.cloud import COLOURS, Cloud
from tmnf.geometry.points import first_occurrences
from tmnf.metrics.attributes import colour_distortion, matched_colours
from tmnf.metrics.options import Options
from tmnf.metrics.prepare import prepare
from tmnf.metrics.ties import find_ties

_COLOUR = Attribute(COLOURS, "colour")
GREYS = (16, 224)
"""These are the darkest and the lightest grey of reflectance. A lighter one would vanish against the background."""
_SAME_SCALE = 4
"""Two clouds whose brightest values are within this factor are taken to have the same scale of colour."""
_LARGEST_VALUE = 1e100
_FURTHEST = 1e15
"""Squared distances up to this many voxels fit in the float32 that pc_error uses."""


class Colouring(NamedTuple):
    """A colouring says which attribute is drawn. The first frame sets it for all."""

    attribute: Attribute
    usual_range: tuple[float, float] | None = None
    """These reflectances get the darkest and the lightest grey. Colour has no such range."""

    @classmethod
    def of(cls, columns: Mapping[str, Array], reference: Mapping[str, Array]) -> Colouring | None:
        """Choose colour, or else reflectance. LAS files and mesh tools leave fields black, white or constant."""
        colours = _values(_COLOUR, columns)
        if colours is not None:
            drawn = _in_8_bits(colours, Ramp.of(_COLOUR, colours))
            if drawn.any() and drawn.min() < 255:
                return cls(_COLOUR)
        for attribute in attributes_of(columns):
            own = _values(attribute, columns) if attribute.kind == "reflectance" else None
            if own is not None and own.min() < own.max():
                source = _values(attribute, reference)
                values = (own if source is None or source.min() == source.max() else source).astype(np.float64)
                low, high = np.quantile(values, USUAL_RANGE)
                return cls(attribute, (low, high) if low < high else (values.min(), values.max()))
        return None

    def colours(self, clouds: Sequence[Cloud]) -> list[Array | None]:
        """Return the red, green and blue bytes of each cloud's points, or None if it lacks the attribute."""
        values = [_values(self.attribute, cloud.attributes) for cloud in clouds]
        if self.usual_range:
            greys = (
                each if each is None else np.interp(each.astype(float), self.usual_range, GREYS) for each in values
            )
            return [each if each is None else np.rint(each).astype(np.uint8).repeat(3, axis=1) for each in greys]
        return [each if each is None else _in_8_bits(each, _ramp(each, values[0])) for each in values]


def _values(attribute: Attribute, columns: Mapping[str, Array]) -> Array | None:
    """Return the attribute's rows, if the cloud has it. A value such as NaN becomes the lowest of the others."""
    if attribute not in attributes_of(columns):
        return None
    values = attribute.values(columns)
    is_usable = np.abs(values.astype(np.float64)) <= _LARGEST_VALUE
    return np.where(is_usable, values, values[is_usable].min()) if is_usable.any() else None


def _ramp(colours: Array, source: Array | None) -> Ramp:
    """Return the source's ramp if it suits, since coding errors can move colours across the bounds that choose one."""
    if source is not None and float(source.max()) / _SAME_SCALE <= colours.max() <= float(source.max()) * _SAME_SCALE:
        return Ramp.of(_COLOUR, source)
    return Ramp.of(_COLOUR, colours)


def _in_8_bits(colours: Array, ramp: Ramp) -> Array:
    return np.asarray(ramp.rounded(ramp.samples(colours)) >> ramp.bit_depth - 8, np.uint8)


class ColourErrors(NamedTuple):
    """These are the errors of a reference and a cloud, in which points are matched as pc_error matches them."""

    of_points: list[Floats]
    """For each point of each cloud, this is the root mean square of its errors in red, green and blue."""
    y_mse: float
    """This is the error of luma, as a share of the squared peak."""


def colour_errors(points: Sequence[Floats], colours: Sequence[Array], threads: int) -> ColourErrors:
    """Compare the colours of two clouds, whose points are in voxels."""
    options = Options(colour=True)
    middle = np.median(points[0], axis=0).round()
    narrow = [(each - middle).clip(-_FURTHEST, _FURTHEST).astype(np.float32).astype(np.float64) for each in points]
    merged = [
        prepare(Cloud(places, dict(zip(COLOURS, own.T, strict=True))), "cloud", options)
        for places, own in zip(narrow, colours, strict=True)
    ]
    compared = []
    of_points = []
    for places, own, other in zip(narrow, merged, merged[::-1], strict=True):
        assert own.colours is not None and other.colours is not None
        ties = find_ties(own.points.astype(np.float32), other.points.astype(np.float32), threads)
        matched = matched_colours(ties, own.colours, other.colours, other.weights, options.colour_ties)
        compared += [own.colours, matched]
        of_points.append(for_all_rows(np.sqrt(np.square(own.colours - matched).mean(axis=1)), places))
    luma = colour_distortion(compared[0], compared[1], compared[2], compared[3], options.colour_space).channels[0]
    return ColourErrors(of_points, luma.mse / luma.peak_energy)


def for_all_rows(values: Floats, points: Floats) -> Floats:
    """Given a value for each distinct point, return one for each row, duplicates included."""
    if len(values) == len(points):
        return values
    return values[np.unique(first_occurrences(points), return_inverse=True)[1]]
