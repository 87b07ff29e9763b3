"""The settings that every profile has. Each one's range and default stand here; docs/codec.md explains them."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from tmnf.bitstream.syntax import MAX_FRAME_NUMBER, MAX_GROUP_FRAMES
from tmnf.cloud.names import frame_numbers
from tmnf.geometry.morton import MAX_DEPTH
from tmnf.parallel import DEVICE_PATTERN

LeafSizeLog2 = Annotated[int, Meta(ge=0, le=6)]
PointRatio = Annotated[float, Meta(ge=1, le=64)]


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """A profile extends these with the settings of its tools."""

    input: str | None = None
    first_frame: Annotated[int, Meta(ge=0, le=MAX_FRAME_NUMBER)] | None = None
    frames: Annotated[int, Meta(ge=1, le=MAX_FRAME_NUMBER)] = 1
    gop: Annotated[int, Meta(ge=1, le=MAX_GROUP_FRAMES)] = 16
    voxel_size: Annotated[float, Meta(ge=1e-100, le=1e100)] | None = None
    bit_depth: Annotated[int, Meta(ge=1, le=MAX_DEPTH)] | None = None
    geometry_only: bool = False
    attribute_coding: Literal["none", "lossy", "exact"] = "lossy"
    attribute_qp: Annotated[float, Meta(ge=-44, le=63)] = 28.0
    slice_points: Annotated[int, Meta(ge=1000, le=1 << 24)] | None = None
    profile: str = "main"
    mode_decision: bool = True
    preset: Literal["fast", "medium", "slow"] = "medium"
    device: Annotated[str, Meta(pattern=DEVICE_PATTERN)] = "cpu"
    threads: Annotated[int, Meta(ge=1, le=1024)] | None = None

    @property
    def frame_numbers(self) -> range | None:
        return frame_numbers(self.first_frame, self.frames)

    @property
    def groups(self) -> list[range]:
        """These are the frames' indices, in runs that are coded without the others."""
        return [range(start, min(start + self.gop, self.frames)) for start in range(0, self.frames, self.gop)]

    @property
    def is_lossless(self) -> bool:
        return False

    def without_effect(self) -> dict[str, str]:
        """Return the settings that the others leave without effect, each with the reason."""
        if self.geometry_only:
            return dict.fromkeys(("attribute_coding", "attribute_qp"), "geometry_only drops the attributes")
        if self.attribute_coding != "lossy":
            return {"attribute_qp": f"attribute_coding is {self.attribute_coding}; add a config such as colour/r03"}
        return {}

    def check(self) -> None:
        """Refuse settings that contradict each other."""
