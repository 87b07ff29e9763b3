"""MPEG's test content of categories 1 to 3, with the facts that tmc3's configuration gives for each sequence."""

import csv
import functools
from collections.abc import Mapping

import msgspec

from tmnf.files import shipped


class MpegSequence(msgspec.Struct, frozen=True, kw_only=True):
    """One row of `ctc/mpeg/content.csv`. The fields from `planar` on are settings of the G-PCC anchor."""

    name: str
    sequence_class: str = msgspec.field(name="class")
    bit_depth: int
    peak: float
    points: int | None = None  # of all frames together
    frames: str = ""
    path: str
    normals: str = ""
    planar: int | None = None
    trisoup_depth: int | None = None
    trisoup_offset: int = 0
    unit_metres: float | None = None
    box_origin: int | None = None
    box_size: int | None = None
    sensor: str = ""


def mpeg_table(name: str) -> list[dict[str, str]]:
    """The filled cells of each row of a file in `ctc/mpeg`."""
    lines = (shipped("ctc") / "mpeg" / name).read_text("utf-8").splitlines()
    return [{column: cell for column, cell in row.items() if cell} for row in csv.DictReader(lines)]


@functools.cache
def mpeg_sequences() -> Mapping[str, MpegSequence]:
    return {row["name"]: msgspec.convert(row, MpegSequence, strict=False) for row in mpeg_table("content.csv")}
