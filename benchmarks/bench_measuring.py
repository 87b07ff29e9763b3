import numpy as np
import pytest

from tmnf.cloud.ply import read_ply, write_ply
from tmnf.metrics.distortion import d1, measure
from tmnf.metrics.normals import estimate_normals


@pytest.fixture(scope="session")
def with_normals(cloud):
    path = cloud.folder / "normals.ply"
    write_ply(path, cloud.points, dict(zip(("nx", "ny", "nz"), estimate_normals(cloud.points).T, strict=True)))
    return path


def pair(cloud):
    return "-a", cloud.ply, "-b", cloud.coded("r03")[1], "-r", cloud.peak


@pytest.mark.large
def bench_pc_error_d1(timed, cloud, program):
    timed(program("--pc-error"), *pair(cloud))


@pytest.mark.large
def bench_pcerror_d1(timed, cloud):
    timed("tmnf-pcerror", *pair(cloud), peer="pc_error_d1")


@pytest.mark.long
def bench_pc_error_d2(timed, cloud, program, with_normals):
    timed(program("--pc-error"), *pair(cloud), "-n", with_normals)


@pytest.mark.long
def bench_pcerror_d2(timed, cloud, with_normals):
    timed("tmnf-pcerror", *pair(cloud), "-n", with_normals, peer="pc_error_d2")


def bench_python_d1(timed, cloud):
    timed(d1, cloud.points, read_ply(cloud.coded("r03")[1]).points, cloud.peak, peer="pc_error_d1")


@pytest.mark.long
def bench_python_d2(timed, cloud, with_normals):
    normals = np.column_stack(list(read_ply(with_normals).attributes.values()))
    timed(measure, cloud.points, read_ply(cloud.coded("r03")[1]).points, cloud.peak, normals, peer="pc_error_d2")


@pytest.mark.long
def bench_normals(timed, cloud):
    timed(estimate_normals, cloud.points)


def bench_write_ply(timed, cloud, tmp_path):
    timed(write_ply, tmp_path / "written.ply", cloud.points)


def bench_read_binary_ply(timed, cloud):
    timed(read_ply, cloud.ply)


def bench_read_ascii_ply(timed, cloud, tmp_path):
    lines = ["ply", "format ascii 1.0", f"element vertex {len(cloud.points)}", *(f"property float {a}" for a in "xyz")]
    np.savetxt(tmp_path / "text.ply", cloud.points, "%d", header="\n".join([*lines, "end_header"]), comments="")
    timed(read_ply, tmp_path / "text.ply")
