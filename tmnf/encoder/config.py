"""The encoder's settings. Each one's name, range and default stand here; docs/codec.md explains them."""

import difflib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta

from tmnf.bitstream.syntax import MAX_DEPTH
from tmnf.errors import TmnfError
from tmnf.files import shipped
from tmnf.parallel import DEVICE_PATTERN
from tmnf.settings import convert, read_yaml


class Effort(NamedTuple):
    threshold_trials: int
    search_rounds: int
    refinement_steps: int
    weight_update_rows: int
    """How many of the octree's decisions the weight update is fitted to."""


PRESETS = {"fast": Effort(4, 0, 0, 0), "medium": Effort(8, 8, 40, 200_000), "slow": Effort(12, 30, 200, 1_000_000)}


class Config(msgspec.Struct, frozen=True, kw_only=True):
    """The defaults are rate point r03."""

    input: str | None = None
    voxel_size: Annotated[float, Meta(ge=1e-280, le=1e280)] | None = None
    bit_depth: Annotated[int, Meta(ge=1, le=MAX_DEPTH)] | None = None
    leaf_size_log2: Annotated[int, Meta(ge=0, le=3)] = 2
    latents: bool = False
    latent_quality: Annotated[int, Meta(ge=0, le=255)] = 128
    lagrangian: Annotated[float, Meta(gt=0, le=1e6)] = 12.0
    octree_search: bool = True
    weight_update: bool = True
    prior: str | None = None
    preset: Literal["fast", "medium", "slow"] = "medium"
    device: Annotated[str, Meta(pattern=DEVICE_PATTERN)] = "cpu"
    threads: Annotated[int, Meta(ge=1, le=1024)] | None = None

    @property
    def effort(self) -> Effort:
        return PRESETS[self.preset]


def config_path(name: str | Path) -> Path:
    """A file of the user's, or else a shipped configuration such as `r03` or `sequences/loot`."""
    folder = shipped("cfg")
    known = {path.relative_to(folder).with_suffix("").as_posix(): path for path in sorted(folder.rglob("*.yaml"))}
    if Path(name).is_file() or (Path(name).exists() and str(name) not in known):
        return Path(name)
    if str(name) in known:
        return known[str(name)]
    close = difflib.get_close_matches(Path(name).stem, known, n=1)
    hint = f"did you mean '{close[0]}'?" if close else f"the shipped ones are {', '.join(known)}"
    raise TmnfError(f"{name}: no such configuration; {hint}")


def _plain(value: Any) -> Any:
    """Paths and numpy scalars, as Python callers pass them, in the types that YAML gives."""
    return str(value) if isinstance(value, Path) else value.item() if isinstance(value, np.generic) else value


def load_config(files: Iterable[str | Path] = (), overrides: Mapping[str, Any] | None = None) -> Config:
    """Later files win over earlier ones, and `overrides` over all."""
    plain = {key: _plain(value) for key, value in (overrides or {}).items()}
    layers = [(str(name), read_yaml(config_path(name))) for name in files] + [("settings", plain)]
    merged: dict[str, Any] = {}
    for source, layer in layers:
        convert(layer, Config, source)  # so that an error names the file that has it
        merged |= layer
    return convert(merged, Config, "settings")
