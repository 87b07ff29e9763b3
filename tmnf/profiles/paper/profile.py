"""The paper profile behind the interface of all profiles."""

from typing import TYPE_CHECKING, Any

from tmnf.bitstream.syntax import PAPER_PROFILE

if TYPE_CHECKING:
    from pathlib import Path

    from tmnf.bitstream.stream import Group
    from tmnf.profiles.interface import GroupEncoder, SliceDecoder
    from tmnf.profiles.shared.settings import Settings


class PaperProfile:
    name = "paper"
    profile_idc = PAPER_PROFILE

    def settings_type(self) -> type[Settings]:
        from tmnf.profiles.paper.settings import PaperSettings

        return PaperSettings

    def slice_decoder(self, group: Group, own_prior: Path | None) -> SliceDecoder:
        from tmnf.profiles.paper.decoding.slices import PaperDecoder

        return PaperDecoder(group)

    def group_encoder(self, settings: Any) -> GroupEncoder:
        from tmnf.profiles.paper.encoding.group import PaperEncoder

        return PaperEncoder(settings)
