"""The limits of levels (clause 11)."""

from independent_decoder.conventions import require

LIMITS = {
    "depth": (10, 12, 18, 21),
    "frames": (8, 64, 2147483647, 2147483647),
    "slices": (8, 64, 2**10, 2**16),
    "nodes": (2**14, 2**21, 2**24, 50000000),
    "points": (2**17, 2**21, 2**24, 2**27),
    "leaf voxels": (2**20, 2**26, 2**29, 2**30),
    "weights": (2**19, 2**20, 2**22, 2**24),
    "attribute values": (2**18, 2**23, 2**28, 2**32),
}


def check_limit(level: int, name: str, value: int) -> None:
    """Check one row of the table."""
    limit = LIMITS[name][level - 1]
    require(value <= limit, "11", f"{value} exceeds the limit on {name} of level {level}, {limit}")


def check_leaves(level: int, leaf_count: int, n: int) -> None:
    """Check the two limits on the leaves of a slice."""
    check_limit(level, "nodes", leaf_count)
    check_limit(level, "leaf voxels", leaf_count * 8**n)
