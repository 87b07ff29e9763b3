"""The limits of levels (clause 11)."""

from independent_decoder.conventions import require
from independent_decoder.syntax import Header

LIMITS = {
    "depth": (10, 12, 18, 21),
    "frames": (8, 64, 1024, 1024),
    "nodes": (2**14, 2**21, 2**24, 50000000),
    "points": (2**17, 2**21, 2**24, 50000000),
    "leaf voxels": (2**20, 2**26, 2**29, 2**30),
    "weights": (2**19, 2**20, 2**22, 2**24),
}


def check_limit(header: Header, name: str, value: int) -> None:
    """Check one row of the table."""
    limit = LIMITS[name][header.level - 1]
    require(value <= limit, "11", f"{value} exceeds the limit on {name} of level {header.level}, {limit}")


def check_leaves(header: Header, leaf_count: int) -> None:
    """Check the two limits on the leaves of a frame."""
    check_limit(header, "nodes", leaf_count)
    check_limit(header, "leaf voxels", leaf_count * 8**header.leaf_size_log2)
