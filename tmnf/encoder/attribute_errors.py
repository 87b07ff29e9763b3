"""The PSNR of colour and reflectance between a source and its decoded cloud, as pc_error measures it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Array, Floats
from tmnf.attributes.kinds import Attribute
from tmnf.attributes.samples import Ramp
from tmnf.cloud.cloud import COLOURS, Cloud
from tmnf.metrics.compare import compare
from tmnf.metrics.options import Options


class AttributeErrors(NamedTuple):
    """Each is a mean squared error as a share of the squared peak, or None if the cloud lacks that attribute."""

    y: float | None = None
    u: float | None = None
    v: float | None = None
    reflectance: float | None = None


def attribute_errors(
    source: Cloud, decoded: Cloud, ramps: Mapping[Attribute, Ramp], voxel_sizes: Floats, threads: int | None
) -> AttributeErrors:
    """Colour is measured in 8 bits. The peak of reflectance is pc_error's, 65535, in the samples that were coded."""
    by_kind = {attribute.kind: attribute for attribute in reversed(list(ramps))}
    if not by_kind:
        return AttributeErrors()
    # pc_error works in binary32, and takes distances below 1e-4 for ties.
    sample = source.points[:: len(source.points) // 1024 + 1]
    middle = sample[np.abs(sample - np.median(sample, axis=0)).max(axis=1).argmin()]

    def measured(cloud: Cloud) -> Cloud:
        columns: dict[str, Array] = {}
        for kind, attribute in by_kind.items():
            ramp = ramps[attribute]
            samples = ramp.rounded(ramp.samples(attribute.values(cloud.attributes)))
            if kind == "colour":
                columns.update(zip(COLOURS, (samples >> ramp.bit_depth - 8).T, strict=True))
            else:
                columns["reflectance"] = samples[:, 0]
        return Cloud(((cloud.points - middle) / voxel_sizes).clip(-1e15, 1e15), columns)

    options = Options(peak=1, colour="colour" in by_kind, reflectance="reflectance" in by_kind, threads=threads)
    result = compare(measured(source), measured(decoded), options)
    colour = [each.mse / each.peak_energy for each in result.colour.channels] if result.colour else [None] * 3
    reflectance = result.reflectance.mse / result.reflectance.peak_energy if result.reflectance else None
    return AttributeErrors(colour[0], colour[1], colour[2], reflectance)
