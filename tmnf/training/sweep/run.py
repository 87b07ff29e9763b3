"""The recipe of the three starts."""

import math
from collections.abc import Sequence

import numpy as np

from tmnf.adaptive.starts import start_bytes
from tmnf.arrays import Floats
from tmnf.profiles.main.sweep import pulses, rings
from tmnf.training.sweep.sparse import sparse_clouds, train_sparse_start
from tmnf.training.sweep.sweeps import survey_lanes, sweep_lanes, train_start

_SCANS_AND_STEPS = {"rings": (200, 9000), "pulses": (60, 3000), "sparse": (48, 6000)}


def trained_start(
    name: str, sweeps: Sequence[Floats], surveys: Sequence[Floats], meshes: Sequence[Floats], effort: float
) -> bytes:
    """Return the file of the start with this name."""
    random = np.random.default_rng(0)
    scans, steps = (math.ceil(count * effort) for count in _SCANS_AND_STEPS[name])
    if name == "rings":
        return start_bytes(train_start(rings.START, sweep_lanes(sweeps, scans, random), steps, random))
    if name == "pulses":
        return start_bytes(train_start(pulses.START, survey_lanes(surveys, scans, random), steps, random))
    return start_bytes(train_sparse_start(sparse_clouds(sweeps, surveys, meshes, scans, random), steps, random))
