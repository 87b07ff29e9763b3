"""The loop of the sweep mode, and the lists that come before it (docs/sweep-mode.md, clause 3)."""

from collections.abc import Callable
from dataclasses import dataclass

from tmnf.arrays import Ints
from tmnf.bitstream.sweep_syntax import Sensor
from tmnf.errors import Violation
from tmnf.parallel import Workers
from tmnf.profiles.main.sweep.forecast import Forecast, Target
from tmnf.profiles.main.sweep.mixture import Channel, Mixture
from tmnf.profiles.main.sweep.pulses import PulseContext
from tmnf.profiles.main.sweep.rings import Lasers, RingContext

_EAGER_BATCHES = 16
"""The perceptrons learn from each of the first batches, whatever the learning period."""


@dataclass(frozen=True, eq=False)
class Layout:
    """A layout is all that a sweep unit says before its points."""

    sizes: Ints
    """Each lane has this many points."""
    batch_count: int
    learning_period: int
    scan_axis: int = 0
    sensor: Sensor | None = None
    lasers: Lasers | None = None

    def context(self, depth: int) -> RingContext | PulseContext:
        if self.sensor and self.lasers:
            return RingContext(self.sensor, self.lasers, self.sizes, self.batch_count)
        return PulseContext(self.scan_axis, self.sizes, depth)


def code_sweep(layout: Layout, depth: int, channel_of: Callable[[Target], Channel], workers: Workers) -> Ints:
    """Return the voxels, lane by lane. The encoder and the decoder differ only in their channels."""
    context = layout.context(depth)
    perceptrons = context.start.perceptrons()

    def code(stage: int, forecast: Forecast, target: Target) -> Ints:
        mixture = Mixture(forecast, perceptrons[stage].evaluate(forecast.inputs), 1 << depth)
        numbers, is_valid = mixture.code(channel_of(target))
        if not is_valid:
            raise Violation("sweep_data", "4.14", "a bin holds no number")
        if (numbers * target.signs >> depth).any():
            raise Violation("sweep_data", "4.14", "a point lies outside the slice's cube")
        if batch < _EAGER_BATCHES or batch % layout.learning_period == 0:
            perceptrons[stage].learn(mixture.errors(numbers))
        return numbers

    for batch in range(layout.batch_count):
        workers.check()
        context.code_batch(batch, code)
    return context.voxels
