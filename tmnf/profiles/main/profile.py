"""The main profile behind the interface of all profiles."""

from typing import TYPE_CHECKING, Any

from tmnf.bitstream.syntax import MAIN_PROFILE

if TYPE_CHECKING:
    from pathlib import Path

    from tmnf.bitstream.stream import Group
    from tmnf.profiles.interface import GroupEncoder, SliceDecoder
    from tmnf.profiles.shared.settings import Settings


class MainProfile:
    name = "main"
    profile_idc = MAIN_PROFILE

    def settings_type(self) -> type[Settings]:
        from tmnf.profiles.main.settings import MainSettings

        return MainSettings

    def slice_decoder(self, group: Group, own_prior: Path | None) -> SliceDecoder:
        from tmnf.profiles.main.decoding.slices import MainDecoder

        return MainDecoder(group, own_prior)

    def group_encoder(self, settings: Any) -> GroupEncoder:
        from tmnf.profiles.main.encoding.group import MainEncoder

        return MainEncoder(settings)
