"""The symbols of the exact attribute coder, and their range coding (docs/attributes-exact.md, clauses 2.3 and 6.3).

constriction adds 1 to each weight and scales the rest to the total. Given frequencies less one, it rounds nothing.
"""

from dataclasses import dataclass
from typing import Any

import constriction
import numpy as np
from numpy.typing import ArrayLike

from tmnf.adaptive.arithmetic import MAX_LOGIT, MAX_SHARPNESS, clipped, tables
from tmnf.arrays import Array, Ints
from tmnf.attributes.exact.cells import Cells
from tmnf.bitstream.tables import TOTAL
from tmnf.errors import Violation

LOGISTICS = 3
"""A mixture begins with this many logistics. Any further components are as sharp as can be."""

_CATEGORICAL = constriction.stream.model.Categorical(perfect=False)
_UNIFORM = constriction.stream.model.Uniform()

_SPANS = np.array([0, 4, 8, 12, 17, 23, 30, 39, 51, 70, 110])
"""How far the bins on one side reach beyond the central one, in units of 1/8 of the scale. One more takes the rest."""
_EDGES = 2 * (len(_SPANS) + 1)


def _edge_offsets() -> Ints:
    """Return the edges relative to the central index, one column for each half octave of the scale."""
    widths = np.arange(MAX_SHARPNESS // 8 + 1)
    reach = _SPANS[:, None] * (2 + (widths & 1) << (widths >> 1)) >> 9
    reach = np.maximum(reach, np.arange(len(_SPANS))[:, None])
    reach = np.pad(reach, ((0, 1), (0, 0)), constant_values=1 << 16)
    return np.vstack([-reach[::-1], reach + 1]).astype(np.int32)


_OFFSETS = _edge_offsets()


@dataclass(frozen=True, eq=False)
class Distribution:
    """A mixture of logistics on the indices of a channel, with a row for each component and a column for each point.

    A table of all indices would be too slow, so an index is coded as one of 25 bins and then as a uniform place in
    it. The likeliest index, the first and the last have bins of their own.
    """

    weights: Ints
    """They are in units of 2^-16."""
    means: Ints
    sharpness: Ints
    cells: Cells

    def edges(self) -> Ints:
        """Return the first index of each bin, and then the number of indices."""
        columns = np.arange(self.weights.shape[1])
        centres = self.cells.index_at.take(self.means[self.weights.argmax(axis=0), columns], mode="clip")
        shares = self.weights[:LOGISTICS] + 1
        widths = (shares * (MAX_SHARPNESS - self.sharpness[:LOGISTICS])).sum(axis=0) // shares.sum(axis=0) >> 3
        edges = np.zeros((_EDGES + 2, len(columns)), np.int32)
        np.add(_OFFSETS.take(widths, axis=1), centres, out=edges[1:-1])
        edges.clip(np.int32(1), np.int32(self.cells.top), out=edges)
        edges[0] = 0
        edges[-1] = self.cells.top + 1
        return edges

    def mass_below(self, edges: Ints) -> Ints:
        """Return the probability of the indices below each edge but the outer two, in units of about 2^-24."""
        inverse_scales = tables().inverse_scale.take(self.sharpness)
        logits = self.cells.starts.take(edges) * inverse_scales[:, None]
        logits -= (self.means * inverse_scales - (MAX_LOGIT << 20))[:, None]
        logits >>= 20
        masses: Ints = np.einsum("men,mn->en", tables().sigmoid.take(logits, mode="clip"), self.weights)
        return masses >> 16


_SPARE = TOTAL - (_EDGES + 3)
"""The total, less 1 for each bin and for the unused symbols before and after them."""


def violation(element: str, clause: str, cause: str) -> Violation:
    """Return the error for a payload that breaks a clause of this coder's own specification."""
    return Violation(element, f"{clause} of attributes-exact", cause)


class Writer:
    """The range encoder of one payload."""

    def __init__(self) -> None:
        self._coder = constriction.stream.queue.RangeEncoder()

    def uniform(self, values: ArrayLike, size: int) -> None:
        """Write numbers below `size`, all equally likely."""
        if size > 1:
            self._coder.encode(np.ravel(values).astype(np.int32), constriction.stream.model.Uniform(size))

    def flags(self, flags: Array, ones: int) -> None:
        """Write flags of which `ones` are set."""
        self._coder.encode(flags.astype(np.int32), _flag_model(ones, len(flags)))

    def indices(self, indices: Ints, distribution: Distribution) -> None:
        """Write one index for each column of the distribution."""
        edges = distribution.edges()
        bins = (edges[1:] <= indices.astype(np.int32)).view(np.uint8).sum(axis=0, dtype=np.uint8)
        bounds = edges[bins + np.arange(2)[:, None], np.arange(len(bins))]
        below, through = distribution.mass_below(bounds)
        below[bins == 0] = 0
        through[bins == _EDGES] = _SPARE
        # Only a bin's own interval matters, so those before it and after it can be one symbol each. The unused
        # symbols ensure that neither is empty.
        models = np.empty((len(bins), 3))
        models[:, 0] = below + bins
        models[:, 1] = through - below
        models[:, 2] = TOTAL - 3 - through - bins
        self._coder.encode(np.ones(len(bins), np.int32), _CATEGORICAL, models)
        sizes = bounds[1] - bounds[0]
        wide = np.flatnonzero(sizes > 1)
        self._coder.encode((indices - bounds[0])[wide].astype(np.int32), _UNIFORM, sizes[wide])

    def finish(self) -> bytes:
        """Return the payload. Zeros at the end are left out, since a decoder reads zeros there."""
        data: bytes = self._coder.get_compressed().astype(">u4").tobytes()
        return data.rstrip(b"\0")


class Reader:
    """The range decoder of one payload. Each method is the inverse of the writer's."""

    def __init__(self, payload: bytes) -> None:
        words = np.frombuffer(payload + bytes(-len(payload) % 4), ">u4").astype(np.uint32)
        self._coder = constriction.stream.queue.RangeDecoder(words)

    def uniform(self, size: int, count: int) -> Ints:
        if size == 1:
            return np.zeros(count, np.int32)
        return self._decode(constriction.stream.model.Uniform(size), count)

    def number(self, size: int) -> int:
        return int(self.uniform(size, 1)[0])

    def flags(self, count: int, ones: int) -> Ints:
        return self._decode(_flag_model(ones, count), count)

    def indices(self, distribution: Distribution) -> Ints:
        edges = distribution.edges()
        masses = distribution.mass_below(edges[1:-1])
        models = np.zeros((edges.shape[1], _EDGES + 3))
        models[:, 1] = masses[0]
        models[:, 2:-2] = (masses[1:] - masses[:-1]).T
        models[:, -2] = _SPARE - masses[-1]
        symbols = self._decode(_CATEGORICAL, models)
        # An unused symbol gets the same edge twice, like a bin that is empty.
        bounds = edges[clipped(symbols + np.arange(-1, 1)[:, None], 0, _EDGES + 1), np.arange(len(symbols))]
        indices: Ints = bounds[0]
        sizes = bounds[1] - indices
        if not sizes.all():
            raise violation("index_bin", "6.3", "the bin holds no index")
        wide = np.flatnonzero(sizes > 1)
        indices[wide] += self._decode(_UNIFORM, sizes[wide])
        return indices

    def _decode(self, *arguments: Any) -> Ints:
        try:
            symbols: Ints = self._coder.decode(*arguments)
        except AssertionError as error:
            raise violation("exact_attributes", "2.3", "the range-coded data are invalid") from error
        return symbols


def _flag_model(ones: int, count: int) -> Any:
    frequency = ones * (TOTAL - 2) // count
    return constriction.stream.model.Categorical(np.array([TOTAL - 2.0 - frequency, frequency]), perfect=False)
