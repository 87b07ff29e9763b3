"""Reading the fitted states in bitstreams/states/, which an encoder of format version 1 reached."""

import json
from pathlib import Path
from typing import Any
from unittest.mock import patch

import msgspec
import numpy as np

from suite.states import MainState, PaperState, SliceState, stream_of
from tmnf.bitstream.syntax import SliceHeader
from tmnf.bitstream.version1 import Version1Header
from tmnf.profiles.main import sparse_version1
from tmnf.profiles.main.encoding import octree
from tmnf.profiles.main.encoding.slices import Fitted
from tmnf.profiles.paper.encoding.writer import FittedGroup

_RENAMED = {"group_flag": "numbered_flag", "sparse_levels": "sparse_lods"}
"""The files keep the names that these elements had when they were written."""


def replayed(path: Path) -> bytes:
    """Return the units of the state's version 1 stream, with that version's sparse mode, in groups of version 2."""
    stored = json.loads(path.read_bytes(), object_hook=_with_current_names)
    header = _converted(stored["header"], Version1Header)
    slice_header = header.as_structure(SliceHeader)
    if header.prior_id is not None:
        frames = [[SliceState(slice_header, _converted(fitted, Fitted))] for fitted in stored["frames"]]
        with patch.object(octree, "new_mixer", sparse_version1.new_mixer):
            return stream_of(MainState(header.prior_id, frames), first_frame=header.first_frame)
    assert header.generator
    group = _converted(stored["group"], FittedGroup)
    (cubes,) = group.cubes
    (threshold,) = stored["thresholds"]
    only = SliceState(slice_header, Fitted(cubes, latents=group.z, threshold=threshold))
    return stream_of(PaperState(header.generator, group.y, group.q, [[only]]), first_frame=header.first_frame)


def _with_current_names(values: dict[str, Any]) -> dict[str, Any]:
    return {_RENAMED.get(name, name): value for name, value in values.items()}


def _converted[T](value: Any, kind: type[T]) -> T:
    return msgspec.convert(value, kind, dec_hook=lambda _, values: np.array(values, np.int64))
