"""The profiles, by their name in the settings and by their profile_idc in a stream."""

from tmnf.profiles.interface import Profile
from tmnf.profiles.main.profile import MainProfile
from tmnf.profiles.paper.profile import PaperProfile

_PROFILES: tuple[Profile, ...] = (MainProfile(), PaperProfile())
BY_NAME = {profile.name: profile for profile in _PROFILES}
BY_IDC = {profile.profile_idc: profile for profile in _PROFILES}
