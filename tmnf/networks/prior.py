"""Prior files: the trained networks that streams name by hash (specification, clause 9)."""

import functools
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tmnf.bitstream import prior_syntax as syntax
from tmnf.bitstream.elements import Reader, write
from tmnf.bitstream.signature import read_signature
from tmnf.bitstream.syntax import Signature
from tmnf.errors import BitstreamError, TmnfError, Violation
from tmnf.networks.network import (
    CONTEXT,
    LARGEST_FIELD,
    Layer,
    Network,
    Networks,
    Stage,
    Tap,
    Tensor,
    depends_on,
)
from tmnf.networks.reference import CHANNELS

SHIPPED = Path(__file__).parent.parent / "priors"
DEFAULT_PRIOR = SHIPPED / "surfaces2.tmnp"
LOSSY_CONTEXT = 4
"""This is the network_idc of the context network that serves any field. Adding a leaf_size_log2 gives that of one
field's own context network, and a lower network_idc is a leaf_size_log2."""


@dataclass(frozen=True, eq=False)
class Prior:
    """A prior holds the trained weights p of the main profile's networks."""

    prior_id: int
    networks: Mapping[tuple[bool, int], Network]
    """The keys are network_predicted_flag and network_idc."""

    def of_a_slice(self, predicted: bool, leaf_size_log2: int) -> Networks:
        """Return the networks that such a slice needs, or none at all if the prior lacks one of them."""
        if leaf_size_log2 > LARGEST_FIELD:
            first = self.of_a_slice(predicted, LARGEST_FIELD)
            steps = leaf_size_log2 - LARGEST_FIELD
            second = self.networks.get((False, steps)) if steps < LARGEST_FIELD else None
            return {**first, steps: second} if first and second else {}
        has_its_own = (predicted, LOSSY_CONTEXT + leaf_size_log2) in self.networks
        idcs = {CONTEXT: LOSSY_CONTEXT + has_its_own * leaf_size_log2, leaf_size_log2: leaf_size_log2}
        if any((predicted, idc) not in self.networks for idc in idcs.values()):
            return {}
        return {which: self.networks[predicted, idc] for which, idc in idcs.items()}


def networks_of_a_slice(networks: Networks, predicted: bool, leaf_size_log2: int) -> dict[tuple[bool, int], Network]:
    """Return a slice's networks under their keys in a prior, with a context network for this leaf size alone."""
    context_idc = leaf_size_log2 and LOSSY_CONTEXT + leaf_size_log2
    return {(predicted, context_idc if which == CONTEXT else which): network for which, network in networks.items()}


def prior_id_of(data: bytes) -> int:
    """Return the prior_id of a prior file, which is the first four bytes of its SHA-256."""
    return int.from_bytes(hashlib.sha256(data).digest()[:4])


def prior_path(name: str | Path | None) -> Path:
    """Return the file that a user means: their own, a shipped prior by its name, or else the default one."""
    if name is None:
        return DEFAULT_PRIOR
    shipped = {path.stem: path for path in SHIPPED.glob("*.tmnp")}
    return Path(name) if Path(name).is_file() else shipped.get(str(name), Path(name))


def load_prior(path: Path) -> Prior:
    """Read a prior file. An error names the file."""
    try:
        return parse_prior(path.read_bytes())
    except BitstreamError as error:
        raise TmnfError(f"{path}: {error}") from error


def find_prior(prior_id: int, own: Path | None = None) -> Prior:
    """Return the prior that a stream names: the user's own if it is that one, or else a shipped one."""
    own = own and prior_path(own)
    for path in [own] * (own is not None) + sorted(SHIPPED.glob("*.tmnp")):
        if path and prior_id_of(path.read_bytes()) == prior_id:
            return load_prior(path)
    remedy = f"{own} is {prior_id_of(own.read_bytes()):08x}" if own else "name its file with --prior"
    raise Violation(
        "prior_id", "4.2", f"the stream needs the prior {prior_id:08x}, which this TMNF does not ship; {remedy}"
    )


@functools.lru_cache(maxsize=2)
def parse_prior(data: bytes) -> Prior:
    """Return the prior in a file's bytes. The last ones are kept, since each group of a stream names its prior."""
    reader = Reader(data)
    read_signature(reader, syntax.PRIOR_MAGIC, syntax.PRIOR_VERSION, "prior")
    coded = reader.structure(syntax.PriorBody).networks
    _require(reader.position == 8 * len(data), "bytes follow its last network")
    networks = {(bool(each.network_predicted_flag), each.network_idc): _network(each) for each in coded}
    _require(len(networks) == len(coded), "it has a network twice")
    return Prior(prior_id_of(data), networks)


def _require(condition: object, cause: str) -> None:
    if not condition:
        raise BitstreamError(f"the prior is invalid: {cause}")


def _network(coded: syntax.PriorNetwork) -> Network:
    network: dict[int, Stage] = {}
    for stage in coded.stages:
        taps = tuple(Tap(tap.tap_tensor, tap.tap_channels, tap.tap_radius_squared) for tap in stage.taps)
        width = sum(tap.width for tap in taps)
        for layer in stage.layers:
            _require(width == layer.input_count, "a layer does not fit its input")
            width = layer.output_count
        _require(stage.stage_tensor not in network, f"two stages compute tensor {stage.stage_tensor}")
        layers = tuple(
            Layer(
                layer.weight.reshape(layer.input_count, -1),
                layer.bias,
                layer.shift,
                layer.output_low,
                layer.output_high,
            )
            for layer in stage.layers
        )
        network[stage.stage_tensor] = Stage(taps, layers)
    size_log2 = coded.network_idc if coded.network_idc < LOSSY_CONTEXT else 0
    inputs = _field_inputs(network, size_log2) if size_log2 else _context_inputs(network)
    if coded.network_predicted_flag:
        inputs[Tensor.REFERENCE] = CHANNELS
        if size_log2:
            inputs[Tensor.REFERENCE_PARTS] = 8 * CHANNELS
    _check_taps(network, inputs)
    return network


def _context_inputs(network: Network) -> dict[int, int]:
    """Check the stages that the octree needs, and give the channels of each input."""
    _require({Tensor.PARENT, Tensor.CHILD} <= network.keys(), "the context network lacks a stage")
    child = network[Tensor.CHILD]
    inherited = network[Tensor.PARENT].channels / 8
    _require(
        child.channels == 1
        and child.taps[0].tensor == Tensor.DECIDED
        and child.taps[0].radius_squared
        and child.taps[1:2] == ((Tensor.INHERITED, inherited, 0),)
        and all(tap.tensor == Tensor.REFERENCE for tap in child.taps[2:]),
        "the child stage has the wrong taps or channels",
    )
    _require(
        not any(depends_on(network, Tensor.PARENT, t) for t in (Tensor.DECIDED, Tensor.INHERITED)),
        "the parent stage depends on the children",
    )
    return {Tensor.OCCUPANCY: 1, Tensor.CONDITION: 8, Tensor.DECIDED: 1, Tensor.INHERITED: int(inherited)}


def _field_inputs(network: Network, size_log2: int) -> dict[int, int]:
    """Check the stages that a field needs, and give the channels of each input."""
    _require({Tensor.SCALES, Tensor.LOGITS, Tensor.ANALYSIS} <= network.keys(), "a field lacks a stage")
    latents = network[Tensor.SCALES].channels
    volume = 8**size_log2
    _require(
        network[Tensor.LOGITS].channels == volume and network[Tensor.ANALYSIS].channels == latents <= 128,
        "a field's stage has the wrong channels",
    )
    for name, unknown in [
        (Tensor.SCALES, Tensor.LATENTS),
        (Tensor.SCALES, Tensor.VOXELS),
        (Tensor.LOGITS, Tensor.VOXELS),
        (Tensor.ANALYSIS, Tensor.LATENTS),
    ]:
        _require(not depends_on(network, name, unknown), f"{name.name} depends on {unknown.name}")
    return {Tensor.OCCUPANCY: 1, Tensor.CONDITION: 2, Tensor.LATENTS: latents, Tensor.VOXELS: volume}


def _check_taps(network: Network, channels: dict[int, int]) -> None:
    """Check that each tap reads an input or an earlier stage. `channels` starts with the inputs, and is extended."""
    for name, stage in network.items():
        for tap in stage.taps:
            _require(tap.channels <= channels.get(tap.tensor, 0), f"tensor {name} taps what is not there yet")
            _require(tap.tensor != Tensor.CONDITION or not tap.radius_squared, "the condition has no window")
            _require(
                tap.tensor != Tensor.REFERENCE_PARTS or tap[1:] == (channels[tap.tensor], 0),
                "the reference's parts are tapped whole, and without a window",
            )
        channels[name] = stage.channels


def prior_bytes(networks: Mapping[tuple[bool, int], Network]) -> bytes:
    """Return the bytes of a prior file that holds these networks."""
    coded = tuple(
        syntax.PriorNetwork(
            network_predicted_flag=flag,
            network_idc=idc,
            stage_count=len(network),
            stages=tuple(_coded_stage(name, stage) for name, stage in network.items()),
        )
        for (flag, idc), network in sorted(networks.items())
    )
    signature = Signature(magic=syntax.PRIOR_MAGIC, format_version=syntax.PRIOR_VERSION)
    return write(signature) + write(syntax.PriorBody(network_count=len(coded), networks=coded))


def _coded_stage(name: int, stage: Stage) -> syntax.PriorStage:
    taps = tuple(
        syntax.PriorTap(tap_tensor=tap.tensor, tap_channels=tap.channels, tap_radius_squared=tap.radius_squared)
        for tap in stage.taps
    )
    layers = tuple(
        syntax.PriorLayer(
            input_count=len(layer.weights),
            output_count=len(layer.bias),
            output_low=layer.low,
            output_high=layer.high,
            shift=layer.shift.astype(np.uint8),
            bias=layer.bias.astype(np.int32),
            weight=layer.weights.astype(np.int16).ravel(),
        )
        for layer in stage.layers
    )
    return syntax.PriorStage(stage_tensor=name, tap_count=len(taps), taps=taps, layer_count=len(layers), layers=layers)
