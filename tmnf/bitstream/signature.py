"""The first five bytes of a stream or a prior, which tell its kind and its version."""

from tmnf.bitstream import syntax
from tmnf.bitstream.elements import Reader
from tmnf.errors import Violation


def read_signature(reader: Reader, magic: int, newest: int, kind: str) -> int:
    """Return the format version. Another kind of file is refused, and so is a version above `newest`."""
    start = reader.position // 8
    if reader.data[start : start + 4] != magic.to_bytes(4):
        raise Violation("magic", "4.1", f"not a TMNF {kind}" + "; it is empty" * (not reader.data), 8 * start)
    version = reader.structure(syntax.Signature).format_version
    if version > newest:
        reader.fail(f"the {kind} has version {version}, and this TMNF reads up to {newest}; a newer TMNF is needed")
    if not version:
        reader.fail(f"no {kind} has version 0")
    return version
