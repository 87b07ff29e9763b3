"""A fingerprint names checkpoints, so that a changed loss, network or file never resumes an old one."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from tmnf.training.content import TrainingFile

_PACKAGE = Path(__file__).parent.parent
_SHARED = ("training", "fitting", "networks", "geometry", "cloud")


def fingerprint(codec: str, files: Iterable[TrainingFile], *options: object) -> str:
    """Return a hash of the files' contents, the options, and the source of the training and of the package `codec`."""
    code = [path.read_bytes() for folder in (*_SHARED, codec) for path in sorted((_PACKAGE / folder).rglob("*.py"))]
    inputs = (code, [(file.sha256, file.weight) for file in files], options)
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]
