"""The settings of the main profile, tool by tool. docs/codec.md explains them."""

import functools
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, structs

from tmnf.bitstream.syntax import MAX_STRETCH
from tmnf.errors import TmnfError
from tmnf.files import shipped
from tmnf.profiles.shared.settings import LeafSizeLog2, PointRatio, Settings
from tmnf.settings import read_yaml

_RATE_POINT = ("leaf_size_log2", "stretch", "latents", "latent_quality", "lagrangian", "simplify")
_GOALS = ("target_bpp", "target_psnr", "max_error")
"""Each of these replaces the rate point."""


class Effort(NamedTuple):
    threshold_trials: int
    search_rounds: int
    """Leaves of 4^3 voxels and more are few, and get twice as many."""
    refinement_steps: int
    weight_update_rows: int
    """The weight update is fitted to this many of the octree's decisions."""


PRESETS = {"fast": Effort(4, 0, 0, 0), "medium": Effort(8, 8, 32, 200_000), "slow": Effort(12, 24, 200, 1_000_000)}


class MainSettings(Settings, frozen=True, kw_only=True):
    """The defaults are rate point r03."""

    leaf_size_log2: LeafSizeLog2 = 2
    stretch: Annotated[int, Meta(ge=0, le=MAX_STRETCH)] = 0
    lagrangian: Annotated[float, Meta(gt=0, le=1e6)] = 20.0
    target_bpp: Annotated[float, Meta(gt=0, le=100)] | None = None
    target_psnr: Annotated[float, Meta(gt=0, le=200)] | None = None
    max_error: Annotated[float, Meta(gt=0, le=1e100)] | None = None

    latents: bool = False
    latent_quality: Annotated[int, Meta(ge=0, le=255)] = 0
    latent_refinement: bool = True

    octree_search: bool = True
    simplify: bool = False
    weight_update: bool = True
    quantise_sparse: bool = True
    centroids: bool = True
    sweep_mode: bool = True
    max_point_ratio: PointRatio | None = None
    prior: str | None = None

    @property
    def effort(self) -> Effort:
        return PRESETS[self.preset]

    @property
    def goals(self) -> list[str]:
        return [name for name in _GOALS if getattr(self, name)]

    @property
    def is_lossless(self) -> bool:
        return not (self.leaf_size_log2 or self.simplify or self.goals)

    def without_field(self, stretch: int = 0) -> MainSettings:
        """Return the settings that code the octree down to single voxels, on a grid with this stretch."""
        return structs.replace(self, leaf_size_log2=0, stretch=stretch, latents=False, simplify=False)

    def lower_rate_points(self) -> list[MainSettings]:
        """Return the shipped rate points below this one, from the lowest. Other settings have none."""
        lower: list[MainSettings] = []
        for rate_point in _shipped_rate_points():
            if (settings := structs.replace(self, **rate_point)) == self:
                return lower
            lower.append(settings)
        return []

    def without_effect(self) -> dict[str, str]:
        unused = super().without_effect()
        if not self.latents and not (self.target_bpp or self.target_psnr):
            unused |= dict.fromkeys(("latent_quality", "latent_refinement"), "no latents are sent")
        if self.preset == "fast":
            tools = ("simplify", "latent_refinement", "weight_update")
            unused |= dict.fromkeys(tools, "the fast preset does not use this tool")
        if self.simplify and (self.leaf_size_log2 or not self.octree_search):
            unused["simplify"] = "it is the octree search with leaves of one voxel"
        if self.is_lossless:
            lossy = ["lagrangian", "octree_search", "quantise_sparse", "centroids", "max_point_ratio", "mode_decision"]
            # Saying that one of these two is off is how a file undoes an earlier rate point.
            lossy += [name for name in ("stretch", "latents") if getattr(self, name)]
            unused |= dict.fromkeys(lossy, "the coding is lossless")
        if self.goals:
            unused |= dict.fromkeys(_RATE_POINT, f"{self.goals[0]} replaces it")
        if self.max_error:
            unused |= dict.fromkeys(("voxel_size", "quantise_sparse"), "max_error chooses the grid")
        return unused

    def check(self) -> None:
        if len(self.goals) > 1:
            raise TmnfError(f"{' and '.join(self.goals)} are set; a stream can meet only one")
        adapts = self.preset != "fast" and self.octree_search and self.latent_refinement
        if (self.target_bpp or self.target_psnr) and not adapts:
            raise TmnfError("a target needs search and refinement, so the medium or slow preset")


@functools.cache
def _shipped_rate_points() -> list[dict[str, Any]]:
    files = [read_yaml(path) for path in sorted(shipped("cfg").glob("r[0-9][0-9].yaml"))]
    return [{key: value for key, value in settings.items() if key in _RATE_POINT} for settings in files]
