"""Choosing which results to compare and to draw."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from tmnf.errors import TmnfError
from tmnf.report.results import Point, anchor_files, codec_names, of_codec, read_results, unknown_name

DEFAULT_ANCHORS = ("gpcc-trisoup", "gpcc-octree")


class Selection(msgspec.Struct, frozen=True):
    pairs: list[tuple[list[Point], list[Point]]]  # (anchor, test)
    curves: list[Point]  # the tested codecs first
    sequences: list[str]


def matching_sequences(names: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """The names that contain one of `patterns`, or all if none is given. A pattern that finds nothing is an error."""
    found: set[str] = set()
    for pattern in patterns:
        if not (hits := [name for name in names if pattern in name or fnmatchcase(name, f"*{pattern}*")]):
            raise TmnfError(unknown_name("sequence", pattern, names))
        found.update(hits)
    return [name for name in dict.fromkeys(names) if name in found or not patterns]


def select(
    anchor_paths: Sequence[Path],
    test_paths: Sequence[Path],
    anchor_codecs: Sequence[str] = (),
    test_codecs: Sequence[str] = (),
    further_codecs: Sequence[str] = (),
    sequence_patterns: Sequence[str] = (),
) -> Selection:
    """Without `anchor_paths`, an anchor comes from the test files if they have it, and else from the shipped ones."""
    tests = read_results(test_paths)
    anchors = read_results(anchor_paths) if anchor_paths else with_shipped(tests)
    if not anchor_codecs:
        anchor_codecs = codec_names(anchors) if anchor_paths else _default_anchors(tests)
        if anchor_paths and len(anchor_codecs) > 1:
            raise TmnfError(f"choose the anchor with --anchor-codec: {', '.join(anchor_codecs)}")
    test_codecs = (
        test_codecs or [name for name in codec_names(tests) if name not in anchor_codecs] or codec_names(tests)
    )

    tested = [of_codec(tests, name) for name in test_codecs]
    sequences = matching_sequences([point.sequence for codec in tested for point in codec], sequence_patterns)
    tested = [kept for codec in tested if (kept := [point for point in codec if point.sequence in sequences])]
    references = [of_codec(anchors, name) for name in anchor_codecs]
    if sequence_patterns or not anchor_paths:
        # The anchor's other sequences were not asked for, so the notes should not list them as untested.
        references = [[point for point in codec if point.sequence in sequences] or codec for codec in references]
    pairs = [
        (anchor, test)
        for test in tested
        for anchor in references
        if anchor_paths or anchor[0].codec != test[0].codec or len(references) == 1
    ]
    curves = [point for codec in tested for point in codec]
    for anchor in references:
        # Two runs of one codec are a common comparison, and need a curve each.
        if anchor[0].codec not in test_codecs:
            curves += anchor
        elif anchor_paths:
            curves += [msgspec.structs.replace(point, codec=f"{point.codec} (anchor)") for point in anchor]
    for name in further_codecs:
        curves += of_codec(with_shipped([*tests, *anchors]), name)
    return Selection(pairs, curves, sequences)


def _default_anchors(tests: Sequence[Point]) -> list[str]:
    """G-PCC for geometry, and for colour under the conditions that `tests` have."""
    exact = {point.exact_geometry for point in tests if point.colour_bpp or point.y_psnr}
    on_exact_geometry = ["gpcc-raht", "gpcc-predicting"] if True in exact else []
    on_lossy_geometry = ["gpcc-trisoup-raht"] if False in exact else []
    return [*on_exact_geometry, *on_lossy_geometry, *DEFAULT_ANCHORS]


def with_shipped(points: Sequence[Point]) -> list[Point]:
    """`points`, and the shipped results for each curve and lossless point that they lack."""
    present = {(point.codec, point.sequence, point.lossless) for point in points}
    return [*points, *(p for p in read_results(anchor_files()) if (p.codec, p.sequence, p.lossless) not in present)]
