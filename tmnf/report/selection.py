"""Choosing which results to compare and to draw."""

from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tmnf.errors import TmnfError
from tmnf.report.names import unknown_name
from tmnf.report.points import Point, codec_names, of_codec
from tmnf.report.results import read_results, shipped_results

DEFAULT_ANCHORS = ("gpcc-trisoup", "gpcc-octree", "gpcc-lidar")


class Selection(msgspec.Struct, frozen=True):
    pairs: list[tuple[list[Point], list[Point]]]  # (anchor, test)
    curves: list[Point]  # the tested codecs first
    sequences: list[str]
    tested: list[Point]


def matching_sequences(classes: Mapping[str, str], patterns: Sequence[str]) -> list[str]:
    """The sequences, given with their classes, that `patterns` choose; all if there is none.

    A pattern is a class, or else a part of a name. One that finds nothing is an error.
    """
    found: set[str] = set()
    for pattern in patterns:
        hits = [name for name in classes if classes[name] == pattern] or [
            name for name in classes if pattern in name or fnmatchcase(name, f"*{pattern}*")
        ]
        if not hits:
            raise TmnfError(unknown_name("sequence", pattern, classes))
        found.update(hits)
    return [name for name in classes if name in found or not patterns]


def classes_of(points: Sequence[Point]) -> dict[str, str]:
    """Each sequence's class, which is empty where no point states one."""
    stated = {point.sequence: point.sequence_class for point in points if point.sequence_class}
    return {point.sequence: stated.get(point.sequence, "") for point in points}


def narrowed(points: Sequence[Point], codecs: Sequence[str], sequence_patterns: Sequence[str]) -> list[Point]:
    """The points of these codecs on these sequences. An empty choice stands for all."""
    chosen = [point for name in codecs or codec_names(points) for point in of_codec(points, name)]
    return _on(chosen, matching_sequences(classes_of(chosen), sequence_patterns))


def select(
    anchor_paths: Sequence[Path],
    test_paths: Sequence[Path],
    anchor_codecs: Sequence[str] = (),
    test_codecs: Sequence[str] = (),
    further_codecs: Sequence[str] = (),
    sequence_patterns: Sequence[str] = (),
) -> Selection:
    """A codec comes from the files if they have it, and else from the shipped results."""
    tests = read_results(test_paths)
    known = with_shipped(tests)
    anchors = read_results(anchor_paths) if anchor_paths else known
    if not anchor_codecs:
        anchor_codecs = codec_names(anchors) if anchor_paths else _default_anchors(tests)
        if anchor_paths and len(anchor_codecs) > 1:
            raise TmnfError(f"choose the anchor with --anchor-codec: {', '.join(anchor_codecs)}")
    own = codec_names(tests)
    test_codecs = test_codecs or [name for name in own if name not in anchor_codecs] or own

    tested = [of_codec(tests if name in own else known, name) for name in test_codecs]
    references = [of_codec(anchors, name) for name in anchor_codecs]
    given = [point for codec in (*tested, *references) for point in codec if not point.is_shipped]
    sequences = matching_sequences(classes_of(given or tests), sequence_patterns)
    tested = [kept for codec in tested if (kept := _on(codec, sequences))]
    references = [kept for codec in references if (kept := _on(codec, sequences))]
    pairs = [
        (anchor, test)
        for test in tested
        for anchor in references
        if anchor_paths or anchor[0].codec != test[0].codec or len(references) == 1
    ]
    tested_points = [point for codec in tested for point in codec]
    curves = list(tested_points)
    for anchor in references:
        # Two runs of one codec are a common comparison, and need a curve each.
        if anchor[0].codec not in test_codecs:
            curves += anchor
        elif anchor_paths:
            curves += [replace(point, codec=f"{point.codec} (anchor)") for point in anchor]
    for name in further_codecs:
        curves += of_codec(with_shipped([*tests, *anchors]), name)
    return Selection(pairs, curves, sequences, tested_points)


def relabelled(selection: Selection, labels: Mapping[str, str]) -> Selection:
    """The selection with other names for some codecs and sequences."""
    for names in (codec_names(selection.curves), selection.sequences):
        if len({labels.get(name, name) for name in names}) < len(names):
            raise TmnfError("--label would give two codecs or two sequences one name")
    names = [*codec_names(selection.curves), *selection.sequences]
    if unknown := [name for name in labels if name not in names]:
        raise TmnfError(f"--label: {unknown_name('codec or sequence', unknown[0], names)}")

    def renamed(points: list[Point]) -> list[Point]:
        return [
            replace(p, codec=labels.get(p.codec, p.codec), sequence=labels.get(p.sequence, p.sequence)) for p in points
        ]

    return Selection(
        [(renamed(anchor), renamed(test)) for anchor, test in selection.pairs],
        renamed(selection.curves),
        [labels.get(name, name) for name in selection.sequences],
        renamed(selection.tested),
    )


def with_shipped(points: Sequence[Point]) -> list[Point]:
    """`points`, and the shipped results for each curve and lossless point that they lack.

    An absent point counts as being there, so shipped results never hide an anchor that failed.
    """
    present = {(point.curve, point.lossless) for point in points}
    return [*points, *(point for point in shipped_results() if (point.curve, point.lossless) not in present)]


def _on(points: Sequence[Point], sequences: Collection[str]) -> list[Point]:
    return [point for point in points if point.sequence in sequences]


def _default_anchors(tests: Sequence[Point]) -> list[str]:
    """G-PCC for geometry, and for colour under the conditions that `tests` have."""
    exact = {point.exact_geometry for point in tests if point.colour_bpp or point.y_psnr}
    on_exact_geometry = ["gpcc-raht", "gpcc-predicting"] if True in exact else []
    on_lossy_geometry = ["gpcc-trisoup-raht"] if False in exact else []
    return [*on_exact_geometry, *on_lossy_geometry, *DEFAULT_ANCHORS]
