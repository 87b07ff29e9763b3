"""The prior file (clause 9), and the tensors that it names (clause 7.1)."""

import hashlib
from dataclasses import dataclass

from independent_decoder.conventions import Integers, causal_window, clip, products, require, window
from independent_decoder.descriptors import Reader, read_signature

OCCUPANCY, CONDITION, DECIDED, INHERITED, LATENTS, VOXELS, REFERENCE, REFERENCE_PARTS = range(8)
PARENT, CHILD, SCALES, LOGITS, ANALYSIS = range(8, 13)


@dataclass(frozen=True)
class Tap:
    """prior_tap( )."""

    tensor: int
    channels: int
    radius_squared: int

    @property
    def offsets(self) -> Integers:
        """The tap's window (clause 7.2)."""
        return causal_window(self.radius_squared) if self.tensor == DECIDED else window(self.radius_squared)


@dataclass(frozen=True)
class Layer:
    """prior_layer( ). weight has input_count rows and output_count columns."""

    output_low: int
    output_high: int
    shift: Integers
    bias: Integers
    weight: Integers

    def outputs(self, x: Integers) -> Integers:
        """The layer's outputs for each input x (clause 7.2)."""
        sums = self.bias + products(x, self.weight)
        return clip(self.output_low, self.output_high, sums >> self.shift)


@dataclass(frozen=True)
class Stage:
    """prior_stage( )."""

    taps: list[Tap]
    layers: list[Layer]
    channels: int


# A network has its stages by stage_tensor, in the order of the file.
Network = dict[int, Stage]
# A prior has its networks by (network_predicted_flag, network_idc).
Prior = dict[tuple[int, int], Network]


def prior_id(data: bytes) -> int:
    """The prior_id of a prior file (clause 4.2)."""
    return int.from_bytes(hashlib.sha256(data).digest()[:4], "big")


def dependencies(network: Network) -> dict[int, set[int]]:
    """For each computed tensor, those that it depends on."""
    found: dict[int, set[int]] = {}
    for tensor, stage in network.items():
        found[tensor] = {other for tap in stage.taps for other in (tap.tensor, *found.get(tap.tensor, ()))}
    return found


def read_prior(data: bytes) -> Prior:
    """Parse a prior file, and check all requirements of clause 9."""
    r = Reader(data, "the prior", "9", "9")
    read_signature(r, b"TMNP", (1, 2))
    prior: Prior = {}
    for _ in range(r.u("network_count", 8, (1, 16))):
        predicted = r.u("network_predicted_flag", 1)
        n = r.u("network_idc", 7, (0, 7))
        require((predicted, n) not in prior, "9", "a network occurs twice")
        network: Network = {}
        for _ in range(r.u("stage_count", 8, (1, 32))):
            tensor = r.u("stage_tensor", 8, (8, 255))
            require(tensor not in network, "9", f"stage_tensor {tensor} occurs twice")
            network[tensor] = _stage(r)
        if 1 <= n <= 3:
            _check_field(network, predicted, n)
        else:
            _check_context(network, predicted)
        prior[predicted, n] = network
    require(not r.bytes_left(), "9", "a byte follows prior_body( )")
    return prior


def _stage(r: Reader) -> Stage:
    taps = [
        Tap(r.u("tap_tensor", 8), r.u("tap_channels", 16, (1, 4096)), r.u("tap_radius_squared", 8, (0, 24)))
        for _ in range(r.u("tap_count", 8, (1, 16)))
    ]
    size = sum(tap.channels * len(tap.offsets) for tap in taps)
    layers = []
    for _ in range(r.u("layer_count", 8, (1, 16))):
        input_count = r.u("input_count", 16, (1, 4096))
        require(size == input_count, "9", f"input_count is {input_count}, for {size} values")
        output_count = r.u("output_count", 16, (1, 4096))
        size = output_count
        output_low = r.sv("output_low", (-32767, 0))
        output_high = r.sv("output_high", (0, 32767))
        layers.append(read_layer_arrays(r, input_count, output_count, output_low, output_high))
    return Stage(taps, layers, size)


def read_layer_arrays(r: Reader, input_count: int, output_count: int, low: int, high: int) -> Layer:
    """Read the three arrays with which a layer ends, in both kinds of prior."""
    return Layer(
        output_low=low,
        output_high=high,
        shift=r.a("shift", "u8", output_count, (0, 31)),
        bias=r.a("bias", "s32", output_count),
        weight=r.a("weight", "s16", input_count * output_count).reshape(input_count, output_count),
    )


def _check_taps(network: Network, inputs: dict[int, int]) -> None:
    channels = dict(inputs)
    for tensor, stage in network.items():
        for tap in stage.taps:
            require(tap.tensor in channels, "9", f"tap_tensor {tap.tensor} is no input and no earlier stage")
            require(tap.channels <= channels[tap.tensor], "9", f"tap_channels exceeds those of tensor {tap.tensor}")
            require(tap.tensor != CONDITION or not tap.radius_squared, "9", "a tap of CONDITION has a radius")
            if tap.tensor == REFERENCE_PARTS:
                whole = Tap(REFERENCE_PARTS, channels[REFERENCE_PARTS], 0)
                require(tap == whole, "9", "a tap of REFERENCE_PARTS is partial or has a radius")
        channels[tensor] = stage.channels


def _check_context(network: Network, predicted: int) -> None:
    require(PARENT in network and CHILD in network, "9", "a context network lacks PARENT or CHILD")
    f, rest = divmod(network[PARENT].channels, 8)
    require(not rest, "9", "the channels of PARENT are no multiple of 8")
    require(network[CHILD].channels == 1, "9", "CHILD has more than one channel")
    _check_taps(network, {OCCUPANCY: 1, CONDITION: 8, DECIDED: 1, INHERITED: f} | ({REFERENCE: 4} if predicted else {}))
    taps = network[CHILD].taps
    require(taps[0].tensor == DECIDED and taps[0].radius_squared, "9", "CHILD's first tap is no window of DECIDED")
    require(taps[1:2] == [Tap(INHERITED, f, 0)], "9", "CHILD's second tap is not all of INHERITED, with a radius of 0")
    require(all(tap.tensor == REFERENCE for tap in taps[2:]), "9", "a further tap of CHILD is not of REFERENCE")
    require(not dependencies(network)[PARENT] & {DECIDED, INHERITED}, "9", "PARENT depends on DECIDED or INHERITED")


def _check_field(network: Network, predicted: int, n: int) -> None:
    require({SCALES, LOGITS, ANALYSIS} <= network.keys(), "9", "a field lacks SCALES, LOGITS or ANALYSIS")
    c = network[SCALES].channels
    require(c <= 128, "9", "C exceeds 128")
    require(network[LOGITS].channels == 8**n, "9", "LOGITS does not have 8^N channels")
    require(network[ANALYSIS].channels == c, "9", "ANALYSIS does not have C channels")
    reference = {REFERENCE: 4, REFERENCE_PARTS: 32} if predicted else {}
    _check_taps(network, {OCCUPANCY: 1, CONDITION: 2, LATENTS: c, VOXELS: 8**n} | reference)
    depends = dependencies(network)
    require(VOXELS not in depends[SCALES] | depends[LOGITS], "9", "SCALES or LOGITS depends on VOXELS")
    require(LATENTS not in depends[SCALES] | depends[ANALYSIS], "9", "SCALES or ANALYSIS depends on LATENTS")
