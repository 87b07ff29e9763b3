"""Where two runs differ."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from tmnf.errors import TmnfError
from tmnf.harness.jobs import changes
from tmnf.harness.records import RUN_FILE, JobResult, Outcome, Run, read_record
from tmnf.harness.totals import attribute_psnrs

TOLERANCE_DB = 1e-4


class CrossCheck(msgspec.Struct, frozen=True):
    jobs: int  # that both runs have
    differences: list[str]  # a line for each of those that differs
    unchecked: list[str]  # a line for each job that only one run has


def cross_check(a: Path, b: Path) -> CrossCheck:
    """Compare the jobs that two runs share. Each is given as its folder or its `run.json`. Times are not compared."""
    first, second = _jobs(a), _jobs(b)
    if not (shared := [key for key in first if key in second]):
        raise TmnfError(f"{a} and {b} have no job in common, so nothing was checked")
    lines = []
    for key in shared:
        if (ours := first[key].outcome) and (theirs := second[key].outcome):
            found = list(_differences(ours, theirs, first[key].normals == second[key].normals))
            if found and (changed := changes(first[key].fingerprint, second[key].fingerprint)):
                found.append(f"run with different {' and '.join(changed)}")
        else:
            found = [f"failed in {path}" for path, run in ((a, first), (b, second)) if run[key].failure]
        if found:
            lines.append(f"{first[key].label}: {'; '.join(found)}")
    alone = ((key, job) for key, job in (first | second).items() if key not in first or key not in second)
    return CrossCheck(len(shared), lines, [f"{job.label}: only in {a if key in first else b}" for key, job in alone])


def _jobs(path: Path) -> dict[str, JobResult]:
    run = read_record(path / RUN_FILE if path.is_dir() else path, Run)
    if not run.jobs:
        raise TmnfError(f"{path}: this run has not finished")
    return {job.folder: job for job in run.jobs}


def _differences(a: Outcome, b: Outcome, same_normals: bool) -> Iterator[str]:
    if len(a.frames) != len(b.frames):
        yield f"{len(a.frames)} and {len(b.frames)} frames in the stream"
        return
    if a.bitstream_sha256 != b.bitstream_sha256:
        yield f"bitstreams differ ({a.bytes} and {b.bytes} bytes)"
    for ours, theirs in zip(a.frames, b.frames, strict=True):
        where = f" in frame {ours.number}" if len(a.frames) > 1 else ""
        if ours.score.decoded_sha256 != theirs.score.decoded_sha256:
            yield f"decoded clouds differ{where}"
        for metric in ("d1", "d2") if same_normals else ("d1",):
            x, y = (getattr(frame.score, f"{metric}_psnr") or float("inf") for frame in (ours, theirs))
            if x != y and abs(x - y) > TOLERANCE_DB:
                yield f"{metric.upper()} {x:.4f} and {y:.4f} dB{where}"
        first, second = attribute_psnrs([ours.score]), attribute_psnrs([theirs.score])
        for name in first:
            if name in second and abs(first[name] - second[name]) > TOLERANCE_DB:
                yield f"{name.capitalize()} {first[name]:.4f} and {second[name]:.4f} dB{where}"
