"""Merging config files and overrides into the settings of one profile."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from tmnf.errors import TmnfError
from tmnf.profiles.registry import BY_NAME
from tmnf.profiles.shared.settings import Settings
from tmnf.settings import convert, read_layers

_TYPES = {name: profile.settings_type() for name, profile in BY_NAME.items()}
AnySettings = msgspec.defstruct(
    "AnySettings",
    {
        field.name: (field.name, field.type, field.default)
        for kind in reversed(_TYPES.values())  # where they differ, the main profile's types allow more
        for field in msgspec.structs.fields(kind)
    }.values(),
    kw_only=True,
)
"""This has the keys of all profiles, since a file need not say which profile it is meant for."""


def load_config(
    layers: Iterable[str | Path | Mapping[str, Any]] = (), overrides: Mapping[str, Any] | None = None
) -> Settings:
    """Return the settings of these files or mappings. Later ones win over earlier ones, and `overrides` over all.

    A setting without effect is an error, unless it had one until a later layer switched its tool off.
    """
    merged: dict[str, Any] = {}
    idle_when_given: dict[str, str] = {}
    settings: Settings = _TYPES["main"]()
    for source, layer in read_layers(AnySettings, "cfg", layers, overrides or {}):
        merged |= layer
        settings = _of_the_profile(merged, source)
        idle = _without_effect(settings)
        idle_when_given = {key: where for key, where in idle_when_given.items() if key in idle and key not in layer}
        idle_when_given |= {key: source for key, value in layer.items() if key in idle and value is not None}
    for key, source in idle_when_given.items():
        raise TmnfError(f"{source}: {key} would have no effect, since {_without_effect(settings)[key]}")
    settings = _of_the_profile(
        {key: merged[key] for key in merged.keys() - _without_effect(settings).keys()}, "settings"
    )
    settings.check()
    return settings


def effective(settings: Settings) -> dict[str, Any]:
    """Return the settings that have an effect, as a mapping that `load_config` takes."""
    idle = settings.without_effect()
    return {key: value for key, value in msgspec.structs.asdict(settings).items() if key not in idle}


def _of_the_profile(merged: Mapping[str, Any], source: str) -> Settings:
    name = merged.get("profile", "main")
    if name not in _TYPES:
        raise TmnfError(f"{source}: '{name}' is not one of {', '.join(_TYPES)}")
    kind = _TYPES[name]
    return convert({key: value for key, value in merged.items() if key in kind.__struct_fields__}, kind, source)


def _without_effect(settings: Settings) -> dict[str, str]:
    others = {
        key: f"it belongs to the {name} profile" for name, kind in _TYPES.items() for key in kind.__struct_fields__
    }
    return {
        key: why for key, why in others.items() if key not in settings.__struct_fields__
    } | settings.without_effect()
