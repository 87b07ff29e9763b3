"""The frames that the encoder is given, checked and read one at a time."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tmnf.arrays import Array
from tmnf.cloud.cloud import Cloud
from tmnf.errors import CloudError
from tmnf.geometry.points import as_vectors
from tmnf.geometry.voxelise import MAX_COORDINATE, check_point_count


class Sources:
    """`read` gives a frame by its index. Only the last one is kept, so memory does not grow with the frames."""

    def __init__(self, read: Callable[[int], Cloud]) -> None:
        self._read = read
        self._last: dict[int, Cloud] = {}

    def __getitem__(self, index: int) -> Cloud:
        if index not in self._last:
            self._last.clear()
            cloud = self._read(index)
            points = as_vectors(cloud.points, "points")
            check_point_count(len(points))
            if (magnitude := max(-points.min(), points.max())) > MAX_COORDINATE:
                raise CloudError(f"a coordinate of magnitude {magnitude:g} is beyond the limit of {MAX_COORDINATE:g}")
            native = {
                name: each.astype(each.dtype.newbyteorder("="), copy=False) for name, each in cloud.attributes.items()
            }
            self._last[index] = replace(cloud, points=points, attributes=native)
        return self._last[index]


def as_cloud(points: Any, attributes: Mapping[str, Any] | None = None) -> Cloud:
    """Return the cloud of what a Python caller passes: arrays, masked arrays, tensors or nested lists."""
    points = _untracked(points)
    rows: Array | slice = slice(None)
    count = None
    if np.ma.isMaskedArray(points) and points.ndim == 2:
        count = len(points)
        rows = np.flatnonzero(~np.ma.getmaskarray(points).any(axis=1))
        points = points.data[rows]
    vectors = as_vectors(points, "points")
    if max(-vectors.min(), vectors.max()) >= 2**53 and np.asarray(points).dtype.kind in "iuO":
        raise CloudError("an integer coordinate is beyond the limit of 2^53, from which binary64 would round it")
    if not isinstance(attributes, Mapping | None):
        raise CloudError("attributes: expected a mapping from names, such as red, to a value for each point")
    columns = {str(name): np.asarray(_untracked(values)) for name, values in (attributes or {}).items()}
    for name, values in columns.items():
        if values.shape != (count or len(vectors),):
            raise CloudError(f"attribute {name}: expected one value for each point, not shape {values.shape}")
    return Cloud(vectors, {name: values[rows] for name, values in columns.items()})


def _untracked(values: Any) -> Any:
    """Return a torch tensor as an array, and anything else as it is. numpy has no bfloat16."""
    if not hasattr(values, "detach"):
        return values
    values = values.detach().cpu()
    return (values.float() if "bfloat" in str(values.dtype) else values).numpy()
