"""The settings of the paper profile. docs/codec.md explains them."""

from typing import Annotated

from msgspec import Meta

from tmnf.bitstream.syntax import MAX_CHANNELS
from tmnf.errors import TmnfError
from tmnf.profiles.shared.settings import LeafSizeLog2, PointRatio, Settings

_Steps = Annotated[int, Meta(ge=1, le=10**8)]
_Channels = Annotated[int, Meta(ge=1, le=MAX_CHANNELS)]


class PaperSettings(Settings, frozen=True, kw_only=True):
    """The defaults are the authors' network."""

    profile: str = "paper"
    leaf_size_log2: LeafSizeLog2 = 5
    latent_size_log2: Annotated[int, Meta(ge=0, le=3)] = 1
    latent_channels: _Channels = 3
    channels: tuple[_Channels, ...] = (8, 16, 8, 8)

    distortion_weight: Annotated[float, Meta(gt=0, le=1e6)] = 1.0
    distance_weighting: bool = True
    rate_loss: bool = True
    init_separation: bool = True
    steps: tuple[_Steps, _Steps, _Steps] = (2000, 2000, 2000)
    checkpoint: str | None = None

    max_point_ratio: PointRatio = 4.0

    @property
    def step_factor(self) -> float:
        return {"fast": 0.25, "medium": 1, "slow": 4}[self.preset]

    @property
    def threshold_trials(self) -> int:
        return {"fast": 6, "medium": 10, "slow": 14}[self.preset]

    def check(self) -> None:
        doublings = self.leaf_size_log2 - self.latent_size_log2
        if not 3 <= doublings == len(self.channels):
            raise TmnfError(
                f"channels has {len(self.channels)} widths and leaf_size_log2 - latent_size_log2 is {doublings}; "
                "the paper profile needs them equal, and at least 3"
            )
