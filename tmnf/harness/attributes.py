"""The checks and the measurement of a decoded cloud's attributes."""

from collections.abc import Collection

import numpy as np

from tmnf.arrays import Array
from tmnf.attributes.kinds import attributes_of
from tmnf.cloud.cloud import Cloud
from tmnf.errors import TmnfError
from tmnf.metrics.compare import compare
from tmnf.metrics.options import Options


def check_present(source: Cloud, decoded: Cloud, kinds: Collection[str]) -> None:
    """Refuse a decoded cloud that lacks one of the source's attributes of these `kinds`."""
    missing = set(kinds) & (_kinds(source) - _kinds(decoded))
    if missing:
        raise TmnfError(f"the decoded cloud lacks the source's {' and '.join(sorted(missing))}")


def same_records(a: Cloud, b: Cloud) -> bool:
    """Whether two clouds hold the same points in any order, with the same values of the attributes that both have."""
    ours, theirs = _columns(a), _columns(b)
    names = [name for name in ours if name in theirs]
    first = _sorted([*a.points.T, *(ours[name] for name in names)])
    second = _sorted([*b.points.T, *(theirs[name] for name in names)])
    return all(np.array_equal(x, y, equal_nan=True) for x, y in zip(first, second, strict=True))


def attribute_errors(source: Cloud, decoded: Cloud, threads: int) -> dict[str, float]:
    """pc_error's symmetric errors over the squared peak, for those of y, u, v and reflectance that it can measure."""
    shared = _kinds(source) & _kinds(decoded)
    options = Options(peak=1, colour="colour" in shared, reflectance="reflectance" in shared, threads=threads)
    if not (options.colour or options.reflectance):
        return {}
    # Without normals, `compare` spends no time on D2.
    wanted = ("red", "green", "blue", "reflectance")
    a, b = (
        Cloud(cloud.points, {name: column for name, column in _columns(cloud).items() if name in wanted})
        for cloud in (source, decoded)
    )
    result = compare(a, b, options)
    errors = dict(zip("yuv", result.colour.channels, strict=True)) if result.colour else {}
    if result.reflectance:
        errors["reflectance"] = result.reflectance
    return {name: error.mse / error.peak_energy for name, error in errors.items()}


def _kinds(cloud: Cloud) -> set[str]:
    return {attribute.kind for attribute in attributes_of(cloud.attributes)}


def _columns(cloud: Cloud) -> dict[str, Array]:
    """The attributes, with the first reflectance under that name. tmc3, for one, writes it as `refc`."""
    found = (attribute.name for attribute in attributes_of(cloud.attributes) if attribute.kind == "reflectance")
    first = "reflectance" if "reflectance" in cloud.attributes else next(found, None)
    return {"reflectance" if name == first else name: column for name, column in cloud.attributes.items()}


def _sorted(columns: list[Array]) -> list[Array]:
    order = np.lexsort(columns)
    return [column[order] for column in columns]
