"""A comparison as pc_error's lines, or as JSON."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass

from tmnf.metrics.compare import Comparison
from tmnf.metrics.distortion import Distortion
from tmnf.version import __version__


@dataclass(frozen=True)
class _Block:
    """One of the three parts of the output."""

    mark: str
    suffix: str
    title: str

    def mse(self, distortion: Distortion) -> float:
        return float(getattr(distortion, "mse" + self.suffix))

    def hausdorff(self, distortion: Distortion) -> float:
        return float(getattr(distortion, "hausdorff" + self.suffix))


_BLOCKS = (
    _Block("1", "_ab", "1. Use infile1 (A) as reference, loop over A, use normals on B. (A->B)."),
    _Block("2", "_ba", "2. Use infile2 (B) as reference, loop over B, use normals on A. (B->A)."),
    _Block("F", "", "3. Final (symmetric)."),
)
_NORMALS = {
    None: "No normals, so no D2: see -n and --estimateNormals.",
    "source": "Normals are those of infile1.",
    "file": "Normals are those of the normals file.",
    "estimated": "Normals are ESTIMATED by TMNF: compare this D2 only with others from the same normals.",
}


def as_text(result: Comparison, seconds: float, single_pass: bool = False, hausdorff: bool = False) -> str:
    """The lines that scripts look for in pc_error's output."""
    lines = [f"PCC quality measurement software, version tmnf-{__version__}", ""]
    if result.spacing:
        least, greatest = result.spacing
        lines.append(f"Minimum and maximum NN distances (intrinsic resolutions): {least:.9g}, {greatest:.9g}")
    lines += [
        f"Peak distance for PSNR: {result.peak:.9g}",
        "Point cloud sizes for org version, dec version, and the scaling ratio: "
        f"{result.source_points}, {result.decoded_points}, {result.decoded_points / result.source_points:.9g}",
        _NORMALS[result.normals],
        *([] if result.is_float32 else ["Positions are in DOUBLE precision, since float32 would distort them."]),
        "",
    ]
    for block in _BLOCKS[: 1 if single_pass else None]:
        lines.append(block.title)
        lines += [f"{label:<22}: {value:.9g}" for label, value in _values(result, block, hausdorff)]
    if result.see_through is not None:
        lines.append(f"See-through (share of the surface): {result.see_through:.9g}")
    lines.append(f"Job done! {seconds:.3f} seconds elapsed (including the time to load the point clouds).")
    return "\n".join(lines)


def _values(result: Comparison, block: _Block, hausdorff: bool) -> Iterator[tuple[str, float]]:
    mark = block.mark
    geometry = [(kind, found) for kind, found in (("p2point", result.d1), ("p2plane", result.d2)) if found]
    for kind, distortion in geometry:
        yield f"   mse{mark}      ({kind})", block.mse(distortion)
        yield f"   mse{mark},PSNR ({kind})", distortion.decibels(block.mse(distortion))
    for kind, distortion in geometry if hausdorff else ():
        yield f"   h.       {mark.replace('F', ' ')}({kind})", block.hausdorff(distortion)
        yield f"   h.,PSNR  {mark.replace('F', ' ')}({kind})", distortion.decibels(block.hausdorff(distortion))

    groups = []
    if result.colour:
        names = ["c[0]", "c[1]", "c[2]"]
        groups += [
            ("   ", names, result.colour.channels, block.mse),
            (" h.", names, result.colour.rgb, block.hausdorff),
        ]
    if result.reflectance:
        only = (result.reflectance,)
        groups += [("   ", ["r"], only, block.mse), (" h.", ["r"], only, block.hausdorff)]
    for indent, names, distortions, error in groups[:: 1 if hausdorff else 2]:
        for name, distortion in zip(names, distortions, strict=True):
            yield f"{indent}{name + ',':<9}{mark}", error(distortion)
        for name, distortion in zip(names, distortions, strict=True):
            yield f"{indent}{name + ',PSNR':<9}{mark}", distortion.decibels(error(distortion))


def as_json(result: Comparison, single_pass: bool = False) -> str:
    """Every value, in full precision. An infinite PSNR is null, since JSON has no infinity."""

    def errors(mean: Distortion | None, worst: Distortion | None = None) -> dict[str, float | None] | None:
        if mean is None:
            return None
        worst = worst or mean
        values = {}
        for block in _BLOCKS[: 1 if single_pass else None]:
            values["mse" + block.suffix] = block.mse(mean)
            values["psnr" + block.suffix] = mean.decibels(block.mse(mean))
            values["hausdorff" + block.suffix] = block.hausdorff(worst)
            values["hausdorff_psnr" + block.suffix] = worst.decibels(block.hausdorff(worst))
        return {key: value if math.isfinite(value) else None for key, value in values.items()}

    document = {
        "version": __version__,
        "source_points": result.source_points,
        "decoded_points": result.decoded_points,
        "peak": result.peak,
        "peak_is_derived": result.spacing is not None,
        "normals": result.normals,
        "d1": errors(result.d1),
        "d2": errors(result.d2),
        "colour": list(map(errors, result.colour.channels, result.colour.rgb, strict=True)) if result.colour else None,
        "reflectance": errors(result.reflectance),
        "see_through": result.see_through,
        "precision": "float32" if result.is_float32 else "float64",
        "notes": result.notes,
    }
    return json.dumps(document, indent=2)
