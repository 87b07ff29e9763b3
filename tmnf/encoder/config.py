"""The encoder's settings. Each one's name, range and default stand here; docs/codec.md explains them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta

from tmnf.bitstream.syntax import MAX_CHANNELS, MAX_DEPTH, MAX_FRAME_NUMBER, MAX_FRAMES, MAX_STRETCH
from tmnf.errors import TmnfError
from tmnf.parallel import DEVICE_PATTERN
from tmnf.settings import convert, merge_layers

_Steps = Annotated[int, Meta(ge=1, le=10**8)]


class Effort(NamedTuple):
    threshold_trials: int
    search_rounds: int
    refinement_steps: int
    weight_update_rows: int
    """How many of the octree's decisions the weight update is fitted to."""
    fitting_steps: float
    """A factor on the paper profile's steps."""


PRESETS = {
    "fast": Effort(4, 0, 0, 0, 0.25),
    "medium": Effort(8, 8, 32, 200_000, 1),
    "slow": Effort(12, 30, 200, 1_000_000, 4),
}


class Config(msgspec.Struct, frozen=True, kw_only=True):
    """The defaults are rate point r03."""

    input: str | None = None
    first_frame: Annotated[int, Meta(ge=0, le=MAX_FRAME_NUMBER)] | None = None
    frames: Annotated[int, Meta(ge=1, le=MAX_FRAMES)] = 1
    gop: Annotated[int, Meta(ge=1, le=MAX_FRAMES)] = 16
    voxel_size: Annotated[float, Meta(ge=1e-280, le=1e280)] | None = None
    bit_depth: Annotated[int, Meta(ge=1, le=MAX_DEPTH)] | None = None
    profile: Literal["main", "paper"] = "main"
    leaf_size_log2: Annotated[int, Meta(ge=0, le=6)] = 2
    stretch: Annotated[int, Meta(ge=0, le=MAX_STRETCH)] = 0
    latents: bool = False
    latent_quality: Annotated[int, Meta(ge=0, le=255)] = 128
    lagrangian: Annotated[float, Meta(gt=0, le=1e6)] = 20.0
    target_bpp: Annotated[float, Meta(gt=0, le=100)] | None = None
    target_psnr: Annotated[float, Meta(gt=0, le=200)] | None = None
    octree_search: bool = True
    latent_refinement: bool = True
    weight_update: bool = True
    quantise_sparse: bool = True
    max_point_ratio: Annotated[float, Meta(ge=1, le=64)] = 1.25
    prior: str | None = None
    latent_size_log2: Annotated[int, Meta(ge=0, le=3)] = 1
    latent_channels: Annotated[int, Meta(ge=1, le=MAX_CHANNELS)] = 3
    channels: tuple[Annotated[int, Meta(ge=1, le=MAX_CHANNELS)], ...] = (8, 16, 8, 8)
    distortion_weight: Annotated[float, Meta(gt=0, le=1e6)] = 1.0
    steps: tuple[_Steps, _Steps, _Steps] = (2000, 2000, 2000)
    distance_weighting: bool = True
    rate_loss: bool = True
    init_separation: bool = True
    checkpoint: str | None = None
    preset: Literal["fast", "medium", "slow"] = "medium"
    device: Annotated[str, Meta(pattern=DEVICE_PATTERN)] = "cpu"
    threads: Annotated[int, Meta(ge=1, le=1024)] | None = None

    @property
    def frame_numbers(self) -> range | None:
        """None for a single cloud whose file name is taken as it is."""
        if self.first_frame is None and self.frames == 1:
            return None
        return range(self.first_frame or 0, (self.first_frame or 0) + self.frames)

    @property
    def groups(self) -> list[range]:
        """The frames' indices, in runs that are coded without the others."""
        return [range(start, min(start + self.gop, self.frames)) for start in range(0, self.frames, self.gop)]

    @property
    def effort(self) -> Effort:
        return PRESETS[self.preset]


def load_config(files: Iterable[str | Path] = (), overrides: Mapping[str, Any] | None = None) -> Config:
    """Later files win over earlier ones, and `overrides` over all."""
    merged = merge_layers(Config, "cfg", files, overrides or {})
    if merged.get("profile") == "paper":
        merged = {"leaf_size_log2": 5, "max_point_ratio": 4} | merged
    config = convert(merged, Config, "settings")
    if config.target_bpp and config.target_psnr:
        raise TmnfError("target_bpp and target_psnr are both set; a stream can meet only one")
    adapts = config.profile == "main" and config.preset != "fast" and config.octree_search and config.latent_refinement
    if (config.target_bpp or config.target_psnr) and not adapts:
        raise TmnfError("a target needs the main profile with search and refinement, so the medium or slow preset")
    doublings = config.leaf_size_log2 - config.latent_size_log2
    if config.profile == "paper" and not 3 <= doublings == len(config.channels):
        raise TmnfError(
            f"channels has {len(config.channels)} widths and leaf_size_log2 - latent_size_log2 is {doublings}; "
            "the paper profile needs them equal, and at least 3"
        )
    return config
