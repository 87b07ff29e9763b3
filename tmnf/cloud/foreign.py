"""Files that are not read, and how to convert them, so that none is misread as another format."""

from pathlib import Path

from tmnf.cloud.cloud import FormatError

SPLATS = (
    "compressed Gaussian splats are not read: save them as an uncompressed PLY file, "
    "with SuperSplat or `splat-transform IN out.ply`"
)
_E57 = "E57 is not read: convert it with CloudCompare or `pdal translate IN.e57 out.laz`"
_ARCHIVE = "archives and compressed files are not read: unpack it first"

_ADVICE_BY_KIND = {
    ".e57": _E57,
    ".splat .spz .ksplat .sog": SPLATS,
    ".obj .stl .off .glb .gltf .fbx .dae .3ds .3mf .usd .usdz .vtk .vtp": (
        "this mesh format is not read: export a PLY file from MeshLab, Blender or ParaView"
    ),
    ".drc": "Draco is not read: convert it with `draco_decoder -i IN.drc -o out.ply`",
    ".ptx .ptg .fls .zfs .rcp .rcs .rxp .rdbx .zlas .bpf .sbf .pnts": (
        "this format is not read: export LAS or PLY from the program that made it"
    ),
    ".pcap .bag .mcap": "recordings are not read: export their frames as PCD or PLY with the sensor's or ROS's tools",
    ".npz .h5 .hdf5 .mat .pt .pth .pkl": "files of several arrays are not read: save the points with numpy.save",
    ".asc .xyzn .xyzrgb": "this extension is not read: if each line starts with x, y and z, name the file .xyz",
    ".gz .bz2 .xz .zst .zip .7z .tar": _ARCHIVE,
}
ADVICE = {extension: advice for extensions, advice in _ADVICE_BY_KIND.items() for extension in extensions.split()}

# For each signature: the extensions that may have it, and what to say about any other.
_SIGNATURES: dict[bytes | tuple[bytes, ...], tuple[tuple[str, ...], str]] = {
    (b"ply\n", b"ply\r"): ((".ply",), "it holds PLY: name it .ply"),
    b"LASF": ((".las", ".laz"), "it holds LAS or LAZ: name it .las or .laz"),
    (b"# .PCD", b"VERSION 0.7", b"VERSION .7"): ((".pcd",), "it holds PCD: name it .pcd"),
    b"\x93NUMPY": ((".npy",), "it holds a numpy array: name it .npy"),
    b"TMNF": ((), "it is a TMNF stream, not a cloud: decode it with `tmnf-dec -b IN -o out.ply`"),
    b"ASTM-E57": ((), _E57),
    b"CCB2": ((), "CloudCompare's own format is not read: save the cloud there as PLY or LAS"),
    (b"PK\x03\x04", b"\x1f\x8b\x08\x00", b"\x1f\x8b\x08\x08"): ((), _ARCHIVE),
    b"version https://git-lfs": ((), "it is a Git LFS pointer: fetch the file with `git lfs pull`"),
}


def check_signature(path: Path, extension: str) -> None:
    """Refuse a file whose first bytes are those of another format. Text and KITTI files have none of their own."""
    with path.open("rb") as file:
        start = file.read(32)
    if not start:
        raise FormatError("the file is empty")
    for signature, (extensions, advice) in _SIGNATURES.items():
        if start.startswith(signature) and extension not in extensions:
            raise FormatError(advice)
