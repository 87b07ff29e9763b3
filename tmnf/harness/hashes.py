"""Hashes of files and settings."""

import functools
import hashlib
import json
from collections.abc import Callable
from pathlib import Path

from tmnf.files import file_sha256


def by_content[Value](read: Callable[[Path], Value]) -> Callable[[Path], Value]:
    """Make `read` open a file that many jobs name only once, unless it changes."""
    cached = functools.cache(lambda path, *_state: read(path))

    @functools.wraps(read)
    def lookup(path: Path) -> Value:
        status = path.stat()
        return cached(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    return lookup


file_hash = by_content(file_sha256)


def digest(*values: object) -> str:
    """A short hash of values that JSON can hold, and of file names that are not UTF-8."""
    text = json.dumps(values, ensure_ascii=False, separators=(",", ":"))
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:16]
