"""This module defines the settings of a fit, which docs/nerf.md explains."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from tmnf.parallel import DEVICE_PATTERN
from tmnf.settings import convert, merge_layers

FOLDER = "cfg/nerf"
_Fraction = Annotated[float, Meta(ge=0, le=1)]
_Coordinate = Annotated[float, Meta(ge=-1e15, le=1e15)]
_Layers = Annotated[int, Meta(ge=1, le=16)]
_Width = Annotated[int, Meta(ge=2, le=1024)]
_Rank = Annotated[int, Meta(ge=0, le=64)]
_Samples = Annotated[int, Meta(ge=4, le=1024)]


class NerfConfig(msgspec.Struct, frozen=True, kw_only=True):
    """These are a fit's settings. The defaults are sized for two CPU cores."""

    downscale: Annotated[int, Meta(ge=1, le=64)] = 1
    held_out_views: Annotated[int, Meta(ge=1)] = 25
    background: tuple[_Fraction, _Fraction, _Fraction] | None = None
    surroundings: bool | None = None
    centre: tuple[_Coordinate, _Coordinate, _Coordinate] | None = None
    radius: Annotated[float, Meta(ge=1e-15, le=1e15)] | None = None
    deferred: bool = True
    layers: _Layers = 2
    width: _Width = 64
    rank: _Rank = 24
    coarse_layers: _Layers = 1
    coarse_width: _Width = 16
    coarse_rank: _Rank = 8
    skip_layer: _Layers | None = None
    position_frequencies: Annotated[int, Meta(ge=1, le=16)] = 2
    direction_frequencies: Annotated[int, Meta(ge=1, le=16)] = 4
    resolution: Annotated[int, Meta(ge=16, le=1024)] | None = None
    coarse_samples: _Samples = 128
    fine_samples: _Samples | None = None
    skip_empty: bool = True
    sparsity: _Fraction = 1e-6
    rays: Annotated[int, Meta(ge=16, le=1 << 16)] = 4096
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 0.015
    steps: Annotated[int, Meta(ge=1, le=10**8)] = 10000
    minutes: Annotated[float, Meta(gt=0, le=1e6)] | None = 18.0
    device: Annotated[str, Meta(pattern=DEVICE_PATTERN)] = "cpu"
    threads: Annotated[int, Meta(ge=1, le=1024)] | None = None

    @property
    def background_colour(self) -> tuple[float, float, float]:
        """This is the background colour, which is white until a fit has chosen it."""
        return self.background or (1.0, 1.0, 1.0)

    @property
    def fine_sample_count(self) -> int:
        """With surroundings every ray meets a surface, and the time is better spent on more rays."""
        return self.fine_samples or (16 if self.surroundings else 32)


def load_config(files: Iterable[str | Path] = (), overrides: Mapping[str, Any] | None = None) -> NerfConfig:
    """Load the settings. Later files win over earlier ones, and `overrides` over all."""
    return convert(merge_layers(NerfConfig, FOLDER, files, overrides or {}), NerfConfig, "settings")
