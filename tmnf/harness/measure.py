"""The last step of a job, in a process of its own: check that encoder and decoder agree, and measure."""

import fcntl
import hashlib
import math
import sys
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from tmnf.arrays import Floats
from tmnf.cloud.cloud import Cloud
from tmnf.cloud.formats import read_cloud
from tmnf.errors import TmnfError
from tmnf.files import atomic_write
from tmnf.geometry.points import distinct_rows, sorted_order
from tmnf.harness.attributes import attribute_errors, check_present, same_records
from tmnf.harness.hashes import file_hash
from tmnf.harness.records import Score, from_json, to_json
from tmnf.metrics.compare import see_through_of_voxels
from tmnf.metrics.distortion import d1, measure
from tmnf.report.points import ESTIMATED

# D2 is compared only under equal names, so this number must rise whenever the estimator's output changes.
ESTIMATED_NORMALS = f"{ESTIMATED}-v1"

_LEGEND_VOXELS = 4
"""The same for all stills, so that they can be compared."""
_HEADING_PIXELS = 32
_Array = Floats


class FrameFiles(msgspec.Struct, frozen=True, kw_only=True):
    source: str
    source_sha256: str
    normals: str | None
    reconstruction: str | None
    decoded: str


class Still(msgspec.Struct, frozen=True):
    path: str
    label: str
    bytes: int  # of the whole stream


class Request(msgspec.Struct, frozen=True, kw_only=True):
    frames: list[FrameFiles]
    peak: float
    d2: bool
    lossless: bool
    attributes: tuple[str, ...]  # the kinds that the codec must return
    threads: int
    cache: str  # the folder of estimated normals
    still: Still | None  # of the first frame


def score(files: FrameFiles, request: Request) -> Score:
    if file_hash(Path(files.source)) != files.source_sha256:
        raise TmnfError(f"{files.source} changed during the run")
    source = read_cloud(Path(files.source))
    decoded = read_cloud(Path(files.decoded))
    decoded_hash = file_hash(Path(files.decoded))
    other = files.reconstruction and Path(files.reconstruction)
    if other and file_hash(other) != decoded_hash and not same_records(read_cloud(other), decoded):
        raise TmnfError(f"encoder and decoder disagree: {other.name} and {Path(files.decoded).name} differ")
    check_present(source, decoded, request.attributes)

    d2 = None
    if request.d2 and not request.lossless:
        points, normals = _normals(files, source.points, request)
        both = measure(points, decoded.points, request.peak, normals, request.threads)
        error, d2 = both.d1, both.d2
    else:
        error = d1(source.points, decoded.points, request.peak, request.threads)
    if request.lossless and error.mse:
        raise TmnfError(f"the decoded cloud is not the source: D1 is {error.psnr:.2f} dB at a lossless rate point")
    if request.lossless and request.attributes and not same_records(source, decoded):
        raise TmnfError("the decoded cloud is not the source: attributes or duplicates differ at a lossless rate point")
    return Score(
        points=len(source.points),
        decoded_points=len(decoded.points),
        decoded_sha256=decoded_hash,
        d1_mse=error.mse,
        d1_psnr=error.psnr if math.isfinite(error.psnr) else None,
        d2_mse=d2.mse if d2 else None,
        d2_psnr=d2.psnr if d2 and math.isfinite(d2.psnr) else None,
        attribute_mse=attribute_errors(source, decoded, request.threads),
        see_through=see_through_of_voxels(source.points, decoded.points) if error.mse else None,
        positions_hash=_positions_hash(source.points),
    )


def _positions_hash(points: _Array) -> str:
    distinct = points[distinct_rows(points)] + 0.0  # Adding zero turns -0.0 into 0.0.
    return hashlib.sha256(np.ascontiguousarray(distinct[sorted_order(distinct)], "<f8").data).hexdigest()[:16]


def _normals(files: FrameFiles, source: _Array, request: Request) -> tuple[_Array, _Array]:
    return _supplied_normals(files.normals, source) if files.normals else _own(files, source, request)


def _supplied_normals(path: str, source: _Array) -> tuple[_Array, _Array]:
    """The file's own order of points comes with its normals."""
    cloud = read_cloud(Path(path))
    if not {"nx", "ny", "nz"} <= cloud.attributes.keys():
        raise TmnfError(f"{path}: has no normals (nx, ny, nz)")
    if not same_records(cloud, Cloud(source)):
        raise TmnfError(f"{path}: its points are not those of the frame")
    return cloud.points, np.stack([cloud.attributes[name] for name in ("nx", "ny", "nz")], axis=1, dtype=np.float64)


def _own(files: FrameFiles, source: _Array, request: Request) -> tuple[_Array, _Array]:
    """Estimated normals, computed by the first job that needs them."""
    path = Path(request.cache, f"{files.source_sha256[:32]}-{ESTIMATED_NORMALS}.npy")
    path.parent.mkdir(exist_ok=True)
    with path.with_suffix(".lock").open("w") as lock:
        # Some cluster file systems have no locks. Two jobs may then do the same work, with the same result.
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            from tmnf.metrics.normals import estimate_normals  # Importing scipy takes longer than most measurements.

            normals = estimate_normals(source, threads=request.threads)
            with atomic_write(path) as file:
                np.save(file, normals.astype(np.float32))
    return source, np.load(path).astype(np.float64)


def _draw(files: FrameFiles, still: Still, points: int, request: Request) -> None:
    """The picture gets a heading, so that it names its codec and its rate wherever it is copied."""
    from PIL import Image, ImageDraw, ImageFont, ImageOps

    from tmnf.view import show  # numba takes a while to import

    show.show(
        show.Request(
            input=Path(files.decoded),
            reference=Path(files.source),
            png=Path(still.path),
            peak=request.peak,
            max_error=_LEGEND_VOXELS,
            threads=request.threads,
        )
    )
    heading = f"{still.label}: {8 * still.bytes / points:.4f} bpp"
    with Image.open(still.path) as drawn:
        picture = ImageOps.expand(drawn, (0, 2 * _HEADING_PIXELS, 0, 0), "white")
    size = _HEADING_PIXELS * min(1, 0.95 * picture.width / ImageFont.load_default(_HEADING_PIXELS).getlength(heading))
    ImageDraw.Draw(picture).text(
        (picture.width / 2, _HEADING_PIXELS), heading, "black", ImageFont.load_default(size), "mm"
    )
    picture.save(still.path)


def main() -> None:
    request = from_json(Path(sys.argv[1]).read_bytes(), Request)
    try:
        scores = [score(files, request) for files in request.frames]
        if request.still:
            _draw(request.frames[0], request.still, sum(each.points for each in scores), request)
    except TmnfError as error:
        sys.exit(str(error))
    sys.stdout.buffer.write(to_json(scores))


if __name__ == "__main__":
    main()
