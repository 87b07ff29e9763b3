"""Hashes of files and settings."""

import functools
import hashlib
import json
from pathlib import Path


def file_hash(path: Path) -> str:
    """SHA-256. A file that many jobs name is read once, unless it changes."""
    status = path.stat()
    return _file_hash(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@functools.cache
def _file_hash(path: Path, *_state: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*values: object) -> str:
    """A short hash of values that JSON can hold, and of file names that are not UTF-8."""
    text = json.dumps(values, ensure_ascii=False, separators=(",", ":"))
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:16]
