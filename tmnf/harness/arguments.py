"""What a command's arguments refer to: files, the files that those name in turn, and settings."""

import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tmnf.errors import TmnfError
from tmnf.harness.hashes import by_content
from tmnf.settings import parse_yaml, read_yaml

_LARGEST_CONFIG_BYTES = 1 << 16


def named_files(words: Sequence[str], cwd: Path) -> list[Path]:
    """The files that arguments name, and those that a YAML or JSON file among them names, such as a prior."""
    files = _direct(words, cwd)
    for config in list(files):
        names = _texts(_settings_in(config))
        files += [path for name in names for folder in (cwd, config.parent) if _is_file(path := folder / name)]
    return files


def setting(name: str, words: Sequence[str], cwd: Path) -> str | None:
    """The value that tmnf-enc takes for a setting: its flag's, or else that of `--set`, or else the last file's."""
    flag = f"--{name.replace('_', '-')}"
    parts = [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]
    options = list(itertools.pairwise(parts))
    assignments = [value.partition("=") for option, value in options if option == "--set"]
    values = [
        *(_settings_in(path)[name] for path in _direct(words, cwd) if name in _settings_in(path)),
        *(parse_yaml(value, f"--set {name}") for key, _, value in assignments if key.strip() == name),
        *(value for option, value in options if option == flag),
    ]
    return str(values[-1]) if values and values[-1] is not None else None


def _direct(words: Sequence[str], cwd: Path) -> list[Path]:
    """A name is a whole argument, or follows an equals sign or a short option."""
    names: list[str] = []
    for word in words:
        after_short_option = word[2:] if word.startswith("-") else word
        names += dict.fromkeys((word, word.partition("=")[2], word.rpartition("=")[2], after_short_option))
    return [cwd / name for name in names if _is_file(cwd / name)]


def _is_file(path: Path) -> bool:
    """Unlike Path.is_file, this takes an argument too long to be a path for what it is."""
    return os.path.isfile(path)  # noqa: PTH113


@by_content
def _settings_in(path: Path) -> dict[str, Any]:
    try:
        return read_yaml(path) if path.stat().st_size <= _LARGEST_CONFIG_BYTES else {}
    except TmnfError, ValueError:
        return {}  # It is some other kind of file.


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
