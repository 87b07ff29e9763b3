"""Distortion of colour and reflectance."""

from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Array
from tmnf.metrics.distortion import Distortion
from tmnf.metrics.options import ColourSpace, ColourTies
from tmnf.metrics.ties import Ties

COLOUR_PEAK, REFLECTANCE_PEAK = 255, 65535

_PEAKS = {ColourSpace.RGB: (255, 255, 255), ColourSpace.BT709: (1, 1, 1), ColourSpace.YCOCG_R: (255, 511, 511)}
_BT709 = np.array([[0.2126, 0.7152, 0.0722], [-0.1146, -0.3854, 0.5], [0.5, -0.4542, -0.0458]])


@dataclass(frozen=True)
class ColourDistortion:
    """Each channel in the chosen colour space, and in RGB, where pc_error takes its Hausdorff errors."""

    channels: tuple[Distortion, ...]
    rgb: tuple[Distortion, ...]


def matched_colours(ties: Ties, own: Array, theirs: Array, weights: Array, rule: ColourTies) -> Array:
    """For each point, the colour to compare its `own` with. `weights` counts the points merged into each neighbour."""
    if rule == ColourTies.FIRST:
        return np.asarray(theirs[ties.first().neighbours])
    if rule in (ColourTies.MEAN, ColourTies.WEIGHTED_MEAN):
        weight = weights[ties.neighbours] if rule == ColourTies.WEIGHTED_MEAN else np.ones(len(ties.rows))
        sums = np.column_stack([np.bincount(ties.rows, weight * channel) for channel in theirs[ties.neighbours].T])
        return np.asarray(np.floor(sums / np.bincount(ties.rows, weight)[:, None] + 0.5), np.int64)
    ties = ties.in_visit_order(ties.counts > 1)
    difference = ((own[ties.rows] - theirs[ties.neighbours]) ** 2).sum(axis=1)
    order = np.lexsort((difference if rule == ColourTies.CLOSEST else -difference, ties.rows))
    return np.asarray(theirs[ties.neighbours[order[ties.starts]]])


def colour_distortion(a: Array, matched_a: Array, b: Array, matched_b: Array, space: ColourSpace) -> ColourDistortion:
    """Compare the 8-bit RGB colours of each cloud with those matched to them in the other."""

    def channels(space: ColourSpace) -> tuple[Distortion, ...]:
        ab, ba = (
            (_convert(own, space) - _convert(other, space)) ** 2 for own, other in ((a, matched_a), (b, matched_b))
        )
        return tuple(Distortion.of(ab[:, c], ba[:, c], peak**2) for c, peak in enumerate(_PEAKS[space]))

    return ColourDistortion(channels(space), channels(ColourSpace.RGB))


def reflectance_distortion(ab: Ties, ba: Ties, a: Array, b: Array) -> Distortion:
    """Compare each point's reflectance with that of its first nearest neighbour."""
    squared_ab, squared_ba = (a - b[ab.first().neighbours]) ** 2, (b - a[ba.first().neighbours]) ** 2
    return Distortion.of(squared_ab, squared_ba, REFLECTANCE_PEAK**2)


def _convert(rgb: Array, space: ColourSpace) -> Array:
    if space == ColourSpace.BT709:
        # pc_error rounds to float32 here, which shows in the fifth decimal of a PSNR.
        return np.asarray(rgb @ _BT709.T / COLOUR_PEAK + (0, 0.5, 0.5), np.float32)
    if space == ColourSpace.YCOCG_R:
        red, green, blue = rgb.T
        orange = red - blue
        between = blue + (orange >> 1)
        return np.column_stack([between + ((green - between) >> 1), orange, green - between])
    return rgb
