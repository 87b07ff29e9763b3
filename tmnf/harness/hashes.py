"""Hashes of files and settings."""

import functools
import hashlib
from pathlib import Path

import msgspec


def file_hash(path: Path) -> str:
    """SHA-256. A file that many jobs name is read once, unless it changes."""
    status = path.stat()
    return _file_hash(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@functools.cache
def _file_hash(path: Path, *_state: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*values: object) -> str:
    """A short hash of values that JSON can hold."""
    return hashlib.sha256(msgspec.json.encode(values)).hexdigest()[:16]
