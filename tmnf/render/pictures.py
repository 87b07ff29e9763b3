"""This module turns colours into bytes, and writes pictures as PNG files."""

from pathlib import Path

import numpy as np
from PIL import Image

from tmnf.arrays import Array, Floats
from tmnf.files import atomic_write


def as_bytes(colours: Floats) -> Array:
    """Round colours from 0 to 1 to 8 bits."""
    return np.asarray(colours.clip(0, 1) * 255 + 0.5).astype(np.uint8)


def write_png(path: Path, picture: Array) -> None:
    with atomic_write(path) as file:
        Image.fromarray(picture).save(file, "PNG")
