"""Names in messages, cells and paths."""

import difflib
import re
from collections.abc import Iterable
from urllib.parse import quote

_MOST_LISTED = 30


def unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that is not among `known`."""
    names = {option.lower(): option for option in known}
    if close := difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.8):
        return f"no {kind} '{name}'; did you mean '{names[close[0]]}'?"
    return f"no {kind} '{name}'; choose from {listed(names.values(), _MOST_LISTED)}"


def listed(names: Iterable[str], most: int = 6) -> str:
    """The distinct names for a sentence or a cell, with a count in place of those beyond `most`."""
    distinct = list(dict.fromkeys(names))
    if len(distinct) <= most:
        return ", ".join(distinct)
    return f"{', '.join(distinct[: most - 1])} and {len(distinct) - most + 1} more"


def file_name(name: str) -> str:
    """`name` as one visible path component; different names stay different."""
    return re.sub(r'^\.|[/\\:*?"<>|%]', lambda match: quote(match[0], safe="").replace(".", "%2E"), name)
