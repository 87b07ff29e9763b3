"""From a slice's columns to its attribute units."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from tmnf.arrays import Array, Floats, Keys
from tmnf.attributes import byte_planes
from tmnf.attributes.decoding import Columns, attribute_digest, values_of
from tmnf.attributes.kinds import Attribute, attributes_of
from tmnf.attributes.samples import MAX_BIT_DEPTH, Ramp
from tmnf.bitstream import attribute_syntax as syntax
from tmnf.bitstream.elements import write
from tmnf.errors import CloudError
from tmnf.geometry import morton
from tmnf.parallel import Workers

_FEW_VALUES = 1024
"""Exact coding can be the smaller only for an attribute with at most this many distinct values, in a sample of rows."""
_SAMPLE_ROWS = 1 << 14
_BYTES_BEAT_A_MODEL_BELOW = 32


class EncodedAttributes(NamedTuple):
    units: tuple[syntax.Attribute, ...]
    digest: bytes


@dataclass(frozen=True)
class AttributeCoder:
    coding: Literal["none", "lossy", "exact"]
    qp: float
    effort: str

    def kept(self, columns: Mapping[str, Array]) -> Columns:
        """Return the columns that are coded. Lossy coding leaves out those that are neither modelled nor labels."""
        if self.coding == "none":
            return {}
        attributes = [each for each in attributes_of(columns) if self.coding == "exact" or each.kind != "other"]
        kept = {name: columns[name] for each in attributes for name in each.columns}
        if len(attributes) > syntax.MAX_ATTRIBUTES:
            raise CloudError(f"it has {len(attributes):,} attributes; the limit is {syntax.MAX_ATTRIBUTES}")
        for name, values in kept.items():
            if not syntax.is_a_name(name):
                raise CloudError(
                    f"the attribute {name[:40]!r} needs a printable name of 1 to 255 bytes, other than x, y or z"
                )
            if values.dtype.str[1:] not in syntax.SAMPLE_TYPES:
                raise CloudError(f"the attribute {name} is of type {values.dtype}, and only plain numbers are coded")
        return kept

    def ramps(self, columns: Columns) -> dict[Attribute, Ramp]:
        """Return a ramp for each of a frame's attributes whose values can be blended."""
        modelled = ((each, each.values(columns)) for each in attributes_of(columns) if each.has_a_model)
        return {
            each: Ramp.of(each, values) for each, values in modelled if (np.abs(values.astype(float)) <= 1e100).all()
        }

    def encode(
        self,
        columns: Columns,
        ramps: Mapping[Attribute, Ramp],
        nodes: Keys,
        source_and_decoded: Callable[[], tuple[Floats, Floats]] | None,
        workers: Workers,
    ) -> EncodedAttributes:
        """Code the columns for the points whose coded voxels are `nodes`.

        Without `source_and_decoded`, the rows are those of these points. Otherwise they are the source's.
        """
        recolouring = None
        if source_and_decoded:
            from tmnf.attributes.recolouring import Recolouring  # scipy takes a while to import

            recolouring = Recolouring(*source_and_decoded(), workers.threads)
        units = []
        decoded: Columns = {}
        for attribute in attributes_of(columns):
            values = attribute.values(columns)
            ramp = ramps.get(attribute)
            if recolouring and ramp:
                samples = recolouring.blended(ramp.samples(values))
                values = values_of(
                    _unit(attribute, values, syntax.EXACT_MODEL, b"", **_ramp_elements(ramp, values)),
                    ramp.rounded(samples),
                )
            elif recolouring:
                values = recolouring.nearest(values)
            choices = []
            if self.coding == "exact" or not ramp or _has_few_values(values):
                choices.append((self._exact(attribute, values, nodes, workers), values))
            if self.coding == "lossy" and ramp and len(nodes) <= syntax.MAX_MODELLED_POINTS:
                choices.append(self._lossy(attribute, values, ramp, nodes, workers))
            choices = choices or [(self._exact(attribute, values, nodes, workers), values)]
            unit, values = min(choices, key=lambda choice: len(write(choice[0])))
            units.append(unit)
            decoded.update(zip(attribute.columns, values.T, strict=True))
        return EncodedAttributes(tuple(units), attribute_digest(decoded))

    def _exact(self, attribute: Attribute, values: Array, nodes: Keys, workers: Workers) -> syntax.Attribute:
        is_modelled = attribute.has_a_model and _BYTES_BEAT_A_MODEL_BELOW <= len(nodes) <= syntax.MAX_MODELLED_POINTS
        mapped = self._exact_samples(values) if is_modelled else None
        if mapped is None:
            delta = byte_planes.differences_pay(values)
            payload = byte_planes.compress(values, delta, self.effort)
            return _unit(attribute, values, syntax.BYTE_PLANES, payload, delta_flag=delta)
        from tmnf.attributes import exact

        samples, elements = mapped
        bit_depth = max(int(samples.max()).bit_length(), 1)
        payload = exact.encode(nodes, samples, bit_depth, self.effort, workers)
        return _unit(attribute, values, syntax.EXACT_MODEL, payload, bit_depth_minus1=bit_depth - 1, **elements)

    def _exact_samples(self, values: Array) -> tuple[Array, dict[str, Any]] | None:
        """Return the values as samples, if need be through a table, or None if too many are distinct."""
        if values.dtype.kind in "iu" and values.min() >= 0 and values.max() < 1 << MAX_BIT_DEPTH:
            return values.astype(np.uint16), {}
        bits, places = np.unique(np.ascontiguousarray(values).view(f"u{values.itemsize}"), return_inverse=True)
        if len(bits) > min(1 << MAX_BIT_DEPTH, values.size // 2):
            return None
        table = bits.view(values.dtype)
        order = np.argsort(table, kind="stable")
        data = byte_planes.compress(table[order, None], True, self.effort)
        elements = {
            "mapping_idc": syntax.TABLE,
            "table_count": len(table),
            "table_size": len(data),
            "table_bytes": data,
        }
        return np.argsort(order).astype(np.uint16)[places].reshape(values.shape), elements

    def _lossy(
        self, attribute: Attribute, values: Array, ramp: Ramp, nodes: Keys, workers: Workers
    ) -> tuple[syntax.Attribute, Array]:
        from tmnf.attributes.lossy import encoder, prior

        starts = np.flatnonzero(morton.run_starts(nodes))
        counts = np.diff(starts, append=len(nodes))
        samples = ramp.rounded(np.add.reduceat(ramp.samples(values), starts) / counts[:, None])
        qp = max(self.qp + ramp.qp_offset, encoder.MIN_QP)
        trained = prior.load_prior()
        payload, decoded = encoder.encode(nodes[starts], samples, ramp.bit_depth, qp, trained, self.effort, workers)
        elements = _ramp_elements(ramp, values)
        unit = _unit(attribute, values, syntax.LOSSY_MODEL, payload, attribute_prior_id=trained.prior_id, **elements)
        return unit, values_of(unit, decoded.repeat(counts, axis=0))


NO_ATTRIBUTES = AttributeCoder("none", 0, "fast")


def _has_few_values(values: Array) -> bool:
    return len(np.unique(values[:: len(values) // _SAMPLE_ROWS + 1], axis=0)) <= _FEW_VALUES


def _ramp_elements(ramp: Ramp, values: Array) -> dict[str, Any]:
    """The decoder rounds down to an integer type, so the ramp of one is sent half a unit higher."""
    elements: dict[str, Any] = {"bit_depth_minus1": ramp.bit_depth - 1}
    if ramp.is_identity:
        return elements
    low = ramp.low + 0.5 * (values.dtype.kind != "f")
    return elements | {"mapping_idc": syntax.RAMP, "value_low": low, "value_step": ramp.step}


def _unit(attribute: Attribute, values: Array, coding: int, payload: bytes, **elements: Any) -> syntax.Attribute:
    name = None if attribute.kind == "colour" else attribute.name.encode()
    unit = syntax.Attribute(
        attribute_coding=coding,
        sample_type=syntax.sample_type_of(values.dtype),
        colour_flag=name is None,
        mapping_idc=0,
        delta_flag=0,
        bit_depth_minus1=0,
        name_size=(name and len(name)) or None,
        attribute_name=name,
        attribute_bytes=payload,
    )
    return replace(unit, **elements)
