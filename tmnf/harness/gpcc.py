"""The settings of the G-PCC anchor that depend on the content, as in tmc3's common test conditions (release 23)."""

from collections.abc import Iterator
from typing import Literal

from tmnf.report.catalogue import MpegSequence, mpeg_table
from tmnf.report.points import LOSSLESS

Coding = Literal["octree", "exact octree", "trisoup"]

_OCTREE_RATES = ("r06", "r05", "r04", "r03", "r02", "r01")
_TRISOUP_NODE_SIZES_LOG2 = {"r01": 5, "r02": 4, "r03": 3, "r04": 2}
_CENTIMETRE_SCALES = (0.375, 0.3, 0.2, 0.125, 0.0625, 0.03125)
_EXACT_DIRECT_CODING = {"cat3-fused": 2, "cat3-frame": 3}
_DEEPEST_SOLID = 12
_DEEPEST_TRISOUP = 11


def unlisted(bit_depth: int, sequence_class: str = "") -> MpegSequence:
    """Content that MPEG does not list. Without a class, it is solid up to the depth of MPEG's deepest solid cloud."""
    sequence_class = sequence_class or ("solid" if bit_depth <= _DEEPEST_SOLID else "sparse")
    return MpegSequence(name="", sequence_class=sequence_class, bit_depth=bit_depth, peak=0, path="")


def anchor_options(coding: Coding, rate: str, content: MpegSequence) -> tuple[str, ...]:
    """tmc3's options for one rate point. A rate point that MPEG does not define gets no scale or node size."""
    is_surface = content.sequence_class == "solid" or content.sequence_class.startswith("cat2")
    settings: dict[str, object] = {"planarEnabled": int(not is_surface) if content.planar is None else content.planar}
    if coding == "trisoup":
        settings |= _trisoup(rate, content)
    else:
        settings |= _octree(rate, content, is_exact=coding == "exact octree" or rate == LOSSLESS)
    return tuple(f"--{name}={value}" for name, value in settings.items())


def octree_scale(bit_depth: int, steps_down: int) -> float:
    """The scale of the rate point that lies this many below r06.

    The scales are rungs of one series: ..., 7/8, 3/4, 1/2, 1/4, 1/8, .... Deeper content starts further along it, and
    from 14 bits on skips some. MPEG has no content below 10 bits, so that gets the 10-bit scales.
    """
    depth = max(bit_depth, 10)
    stride = max(1, (min(depth - 1, 14) - 7) / 5)
    rung = min(1, depth - 13) + round(steps_down * stride)
    return 0.5 ** (rung + 1) if rung >= 0 else 1 - 0.5 ** (1 - rung)


def _trisoup(rate: str, content: MpegSequence) -> Iterator[tuple[str, object]]:
    depth = content.trisoup_depth or min(content.bit_depth, _DEEPEST_TRISOUP)
    yield "planarModeIdcmUse", 0
    yield "positionQuantizationScale", f"{0.5 ** (content.bit_depth - depth):.12g}"
    if rate in _TRISOUP_NODE_SIZES_LOG2:
        yield "trisoupNodeSizeLog2", _TRISOUP_NODE_SIZES_LOG2[rate] + content.trisoup_offset


def _octree(rate: str, content: MpegSequence, is_exact: bool) -> Iterator[tuple[str, object]]:
    is_sweep = content.sequence_class == "cat3-frame"
    yield "planarModeIdcmUse", 32 if is_sweep else 0
    yield "maxNumQtBtBeforeOt", 6 if is_sweep else 4
    yield "inferredDirectCodingMode", _EXACT_DIRECT_CODING.get(content.sequence_class, 1) if is_exact else 1
    if is_sweep:
        yield "partitionMethod", 0
    if not is_exact and rate in _OCTREE_RATES:
        steps = _OCTREE_RATES.index(rate)
        scale = _CENTIMETRE_SCALES[steps] if content.unit_metres == 0.01 else octree_scale(content.bit_depth, steps)
        yield "positionQuantizationScale", scale
    if content.box_size:
        yield "autoSeqBbox", 0
        yield "seqOrigin", ",".join([str(content.box_origin)] * 3)
        yield "seqSizeWhd", ",".join([str(content.box_size)] * 3)
    if content.sensor:
        lasers = [row for row in mpeg_table("lasers.csv") if row["sensor"] == content.sensor]
        yield "angularEnabled", 1
        yield "numLasers", len(lasers)
        yield "lasersTheta", ",".join(row["elevation_tangent"] for row in lasers)
        yield "lasersZ", ",".join(row["height"] for row in lasers)
        yield "lasersNumPhiPerTurn", ",".join(row["samples_per_turn"] for row in lasers)
        yield "planarBufferDisabled", 1
        yield "zCompensationEnabled", int(not is_exact)
