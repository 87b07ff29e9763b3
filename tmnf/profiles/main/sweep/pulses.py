"""The context of a scanner that moves, as in an aircraft (docs/sweep-mode.md, clause 5).

A lane is a run of points in the order of their pulses. z comes first. A change of height moves a point along the beam,
whose lean each lane learns; what is left of the horizontal move is a whole number of strides along the scan line.
"""

import numpy as np

from tmnf.adaptive.arithmetic import clipped, companded, log_of
from tmnf.adaptive.starts import Shape, Start
from tmnf.arrays import Ints
from tmnf.profiles.main.sweep.forecast import FRACTION_BITS, VOXEL, Code, Target, forecast, log_size

START = Start("pulses", (Shape(34, (64, 48), 26), Shape(35, (64, 48), 27), Shape(38, (48, 32), 24)), 2500)
_HISTORY = 9
_ONE = 1 << 16
"""This is a slope of 1."""


class PulseContext:
    """Each lane has its last points, newest first, with the axis along the scan lines before the other."""

    start = START

    def __init__(self, scan_axis: int, sizes: Ints, depth: int) -> None:
        self._axes = [scan_axis, 1 - scan_axis, 2]
        self._sizes = sizes
        self._firsts = np.cumsum(sizes) - sizes
        self.voxels = np.zeros((int(sizes.sum()), 3), np.int64)
        self._history = np.zeros((3, _HISTORY, len(sizes)), np.int64)
        self._log_cube = 16 * (depth + FRACTION_BITS - 4)
        self._lean = np.zeros((2, len(sizes)), np.int64)
        """This is the horizontal move for each unit of height."""
        self._drift = np.zeros(len(sizes), np.int64)
        """This is the move across the scan axis for each unit along it."""
        self._energies = np.zeros((2, len(sizes)), np.int64)

    def code_batch(self, batch: int, code: Code) -> None:
        lanes = np.flatnonzero(self._sizes > batch)
        if not len(lanes):
            return
        points = self._firsts[lanes] + batch
        history = self._history.take(lanes, axis=2)
        lean = self._lean[:, lanes]
        drift = self._drift[lanes]
        moves = history[:, :-1] - history[:, 1:]
        level = moves[:2] - (lean[:, None] * moves[2] >> 16)
        sign = np.where(np.sign(level[0, :5]).sum(axis=0) < 0, -1, 1)
        along = level[0] * sign
        aside = level[1] - (drift * level[0] >> 16)
        stride = np.maximum(np.sort(along, axis=0)[5], VOXEL)
        general = [
            companded(along[:6] - stride, stride),
            log_of(stride) - 200,
            np.full(len(lanes), 8 * max(8 - batch, 0)),
        ]

        def log_spread(lengths: Ints) -> Ints:
            return log_size(lengths, VOXEL // 2) if batch else np.full(len(lanes), self._log_cube)

        heights = history[2]
        ordered = np.sort(heights, axis=0)
        anchors = [heights[0]] * 3 + [ordered[0], ordered[-1], heights[1]]
        inputs = [*general, companded(moves[2], stride), companded(ordered[::2] - heights[0], stride)]
        inputs.append(companded(aside[:2] * sign, stride))
        view = forecast(log_spread(moves[2]), heights[1:] - heights[0], anchors, inputs)
        z = code(0, view, Target(points, 2)) << FRACTION_BITS

        rise = z - heights[0]
        general += [companded(np.vstack([z - ordered[0], rise, moves[2, :3]]), stride)]
        general += [log_of(self._energies[:, lanes] + 1) - 2 * log_of(stride) + 256 >> 1]
        on_beam = history[:2, 0] + (lean * rise >> 16)
        same = on_beam[0] * sign
        terms = np.vstack([along - stride, lean[0] * sign * rise >> 16])
        anchors = [same + stride] * 3 + [same, same + 2 * stride, same - stride]
        inputs = [*general, companded(along, stride)]
        view = forecast(log_spread(along - stride), terms, anchors, inputs)
        first = code(1, view, Target(points, self._axes[0], sign)) * sign << FRACTION_BITS

        advance = first - on_beam[0]
        base = on_beam[1] + (drift * advance >> 16)
        terms = np.vstack([-aside.cumsum(axis=0), base - on_beam[1], on_beam[1] - history[1, 0], aside[:2]])
        inputs = [*general, companded(np.array([advance * sign - stride, advance * sign]), stride)]
        inputs += [log_of(np.abs(aside[:5]) + VOXEL // 2) - log_spread(aside), 32 * sign]
        view = forecast(log_spread(aside), terms, [base, base, base, history[1, 0]], inputs)
        second = code(2, view, Target(points, self._axes[1])) << FRACTION_BITS

        point = np.array([first, second, z])
        self.voxels[points[:, None], self._axes] = point.T >> FRACTION_BITS
        history[:, 1:] = history[:, :-1] if batch else point[:, None]
        history[:, 0] = point
        self._history[:, :, lanes] = history
        if batch:
            strides = clipped((advance * sign + stride // 2) // stride, 0, 2)
            self._learn_slopes(
                lanes, np.array([rise, advance]), advance - strides * stride * sign, second - base, stride
            )

    def _learn_slopes(self, lanes: Ints, causes: Ints, along: Ints, aside: Ints, stride: Ints) -> None:
        """Take a step of normalised least squares, given each point's rise and advance, and its errors on both axes."""
        # A jump to another scan line teaches nothing.
        causes = causes * (np.abs(causes[1]) <= 8 * stride) >> FRACTION_BITS
        self._energies[:, lanes] = energies = (self._energies[:, lanes] * 7 >> 3) + np.square(causes)
        energies = energies + np.square(stride >> FRACTION_BITS) * np.array([[8], [1]])
        errors = np.minimum(np.maximum([along, aside], -stride), stride)
        by_rise = (errors * causes[0] << 8) // energies[0]
        by_rise[1] += self._drift[lanes] * by_rise[0] >> 16
        by_advance = (errors[1] * causes[1] << 8) // (energies[1] + np.square(causes[0]))
        self._lean[:, lanes] = clipped(self._lean[:, lanes] + by_rise, -_ONE, _ONE)
        self._drift[lanes] = clipped(self._drift[lanes] + by_advance, -4 * _ONE, 4 * _ONE)
