"""The context of a moving scanner (clause 5)."""

import numpy as np
from numpy.typing import ArrayLike

from independent_decoder.conventions import Integers, clip, zeros
from independent_decoder.exact.conventions import log
from independent_decoder.starts import squash
from independent_decoder.sweep.conventions import DecodeStage, Forecast, size
from independent_decoder.syntax import Sweep


class Pulses:
    """The state of all lanes."""

    def __init__(self, sweep: Sweep, count: Integers, depth: int) -> None:
        self._scan_axis = sweep.scan_axis
        self._count = count
        self._depth = depth
        self._history = zeros(3, 9, len(count))
        self._slopes = zeros(5, len(count))

    def decode_batch(self, b: int, decode: DecodeStage) -> Integers:
        """The points of batch b."""
        lanes = np.flatnonzero(self._count > b)
        if not len(lanes):
            return zeros(0, 3)
        u, v, z = self._history[:, :, lanes]
        lean_u, lean_v, drift, rise_energy, advance_energy = self._slopes[:, lanes]
        climb = z[:-1] - z[1:]
        level = u[:-1] - u[1:] - ((lean_u * climb) >> 16)
        aside = v[:-1] - v[1:] - ((lean_v * climb) >> 16) - ((drift * level) >> 16)
        sign = np.where(np.sign(level[:5]).sum(axis=0) < 0, -1, 1)
        along = sign * level
        stride = np.maximum(np.sort(along, axis=0)[5], 256)
        ordered = np.sort(z, axis=0)

        def relative(*values: Integers) -> list[ArrayLike]:
            return [squash(value, stride) for value in values]

        def extent(values: Integers) -> Integers:
            return size(list(values), 128) if b else np.full(len(lanes), 16 * (self._depth + 4))

        common = [*relative(*(along[:6] - stride)), log(stride) - 200, 8 * max(8 - b, 0)]
        others = common + relative(*climb, *(ordered[::2] - z[0]), *(sign * aside[:2]))
        anchors = [z[0], z[0], z[0], ordered[0], ordered[8], z[1]]
        new_z = 256 * decode(0, Forecast(extent(climb), list(z[1:] - z[0]), anchors, others), 1)

        rise = new_z - z[0]
        common += relative(new_z - ordered[0], rise, *climb[:3])
        common += [(log(energy + 1) - 2 * log(stride) + 256) >> 1 for energy in (rise_energy, advance_energy)]
        beam_u, beam_v = u[0] + ((lean_u * rise) >> 16), v[0] + ((lean_v * rise) >> 16)
        terms = [*(along - stride), (sign * lean_u * rise) >> 16]
        anchors = [sign * beam_u + n * stride for n in (1, 1, 1, 0, 2, -1)]
        new_u = (
            256 * sign * decode(1, Forecast(extent(along - stride), terms, anchors, common + relative(*along)), sign)
        )

        advance = new_u - beam_u
        base = beam_v + ((drift * advance) >> 16)
        terms = [*(-np.cumsum(aside, axis=0)), base - beam_v, beam_v - v[0], *aside[:2]]
        others = common + relative(sign * advance - stride, sign * advance)
        others += [*(log(abs(aside[:5]) + 128) - extent(aside)), 32 * sign]
        new_v = 256 * decode(2, Forecast(extent(aside), terms, [base, base, base, v[0]], others), 1)

        new = np.array([new_u, new_v, new_z])[:, None]
        self._history[:, :, lanes] = np.concatenate([new, self._history[:, :8, lanes]], axis=1) if b else new
        if b:
            strides = clip(0, 2, (sign * advance + stride // 2) // stride)
            self._learn(lanes, stride, rise, advance, [advance - sign * strides * stride, new_v - base])
        return np.column_stack([new_v, new_u, new_z] if self._scan_axis else [new_u, new_v, new_z]) >> 8

    def _learn(
        self, lanes: Integers, stride: Integers, rise: Integers, advance: Integers, misses: list[Integers]
    ) -> None:
        lean_u, lean_v, drift, rise_energy, advance_energy = self._slopes[:, lanes]
        p, q = ((abs(advance) <= 8 * stride) * value >> 8 for value in (rise, advance))
        miss_u, miss_v = np.clip(misses, -stride, stride)
        rise_energy = ((7 * rise_energy) >> 3) + p * p
        advance_energy = ((7 * advance_energy) >> 3) + q * q
        ridge = (stride >> 8) ** 2
        change_u, change_v = ((256 * miss * p) // (rise_energy + 8 * ridge) for miss in (miss_u, miss_v))
        self._slopes[:, lanes] = [
            clip(-(2**16), 2**16, lean_u + change_u),
            clip(-(2**16), 2**16, lean_v + change_v + ((drift * change_u) >> 16)),
            clip(-(2**18), 2**18, drift + (256 * miss_v * q) // (advance_energy + ridge + p * p)),
            rise_energy,
            advance_energy,
        ]
