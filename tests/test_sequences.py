import functools
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from codec_bench import same_points, sample

import tmnf
from suite.groups import walk
from tmnf.bitstream.parsing import parse_stream
from tmnf.cli import dec, enc
from tmnf.cloud.ply import read_ply, write_ply
from tmnf.decoder import stream
from tmnf.geometry import morton
from tmnf.geometry.neighbours import Grid
from tmnf.metrics.distortion import d1
from tmnf.networks.network import Tap, Tensor
from tmnf.networks.reference import reference_of
from tmnf.networks.taps import Gatherer
from tmnf.profiles.main.decoding.motion import decode_reference
from tmnf.profiles.main.encoding.motion import estimate_motion
from tmnf.profiles.main.encoding.units import motion_unit
from tmnf.profiles.shared.output import slice_output

frames_of = functools.cache(walk)


def predicted(data):
    return [frame.slices[0].motion is not None for frame in parse_stream(data).frames]


@pytest.mark.parametrize(("rate", "bits", "share"), [("r02", 8, 0.85), ("r03", 8, 0.85), ("r05", 7, 0.95)])
def test_a_group_is_smaller_than_its_frames_alone_and_no_worse(rate, bits, share):
    frames = frames_of(bits, 3)
    group, alone = (tmnf.encode_frames(frames, rate, preset="fast", gop=gop) for gop in (3, 1))
    assert predicted(group) == [False, True, True] and len(group) < share * len(alone)
    errors = [d1(frames[-1], tmnf.decode_frames(data)[-1], 1).mse for data in (group, alone)]
    assert errors[0] <= 1.03 * errors[1]


def test_a_frame_after_a_cut_is_an_intra_frame():
    first, second = sample(6), sample(6) + np.array([1, 0, 2])
    noise = np.random.default_rng(0).integers(100, size=(300, 3))
    frames = [first, second, noise, second[:, ::-1], first[:, ::-1]]
    data = tmnf.encode_frames(frames, "lossless", preset="fast")
    assert predicted(data) == [False, True, False, False, True]
    assert all(same_points(a, b) for a, b in zip(tmnf.decode_frames(data), frames, strict=True))


@pytest.mark.parametrize("rate", ["r01", "r04", "lossless"])
def test_frames_of_one_point_and_far_apart(rate):
    frames = [sample(6), [[1, 2, 3]], sample(6) + 5000, sample(6) + 5001, [[9, 9, 9]]]
    for source, points in zip(frames, tmnf.decode_frames(tmnf.encode_frames(frames, rate, preset="fast")), strict=True):
        assert d1(np.array(source), points, 1).mse <= (0 if rate == "lossless" else 110)


def test_a_nearly_empty_first_frame_does_not_decide_for_the_others():
    decoded = tmnf.decode_frames(tmnf.encode_frames([[[1, 2, 3], [40, 9, 9]], sample(6)], "r03", preset="fast"))
    assert d1(sample(6), decoded[1], 1).mse < 0.6


def test_one_q_serves_the_predicted_frames_of_a_group():
    parsed = parse_stream(tmnf.encode_frames(frames_of(6, 5), "r04", gop=3, preset="fast", mode_decision=False))
    assert [group.numbers for group in parsed.groups] == [range(3), range(3, 5)]
    assert [frame.slices[0].q is not None for frame in parsed.frames] == [True, True, False, True, True]


@pytest.mark.parametrize("shift", [(0, 0, 0), (3, -2, 1), (-11, 6, 9)])
def test_a_translation_is_found(shift):
    previous, current = morton.nodes_of(sample(8)), morton.nodes_of(sample(8) + shift)
    unit = motion_unit(estimate_motion(previous, current, 8, 20, 1))
    moved = morton.to_points(decode_reference(unit, previous, 8, 0)[0].grid.keys)
    assert d1(morton.to_points(current), moved, 1).mse < 0.2 and (unit.lattice_count == 0) == (not any(shift))


def test_the_reference_is_seen_where_the_frame_has_no_node():
    # Two voxels of the cell (1, 0, 0) at height 1, the second of them a quarter voxel up.
    reference = reference_of(np.array([[2, 0, 0], [2, 1, 1]]), np.array([[0, 0, 0], [0, 0, 2]]), 4, 1)
    nodes = Grid(morton.nodes_of(np.array([[0, 0, 0], [1, 0, 0]])))
    gatherer = Gatherer(nodes, reference=reference[1])
    window = gatherer(Tap(Tensor.REFERENCE, 4, 3))(np.array([0])).reshape(3, 3, 3, 4)
    assert window[2, 1, 1].tolist() == [16, -16, 0, 4] and np.count_nonzero(window) == 3
    parts = gatherer(Tap(Tensor.REFERENCE_PARTS, 32))(np.array([1])).reshape(8, 4)
    assert parts[[0, 3]].tolist() == [[32, 0, 0, 0], [32, 0, 0, 32]] and np.count_nonzero(parts) == 3


def test_a_group_decodes_without_those_before_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for number, points in enumerate(frames_of(6, 5), 8):
        write_ply(Path(f"in_{number:02d}.ply"), points)
    options = "--preset fast --first-frame 8 --frames 5 --gop 2 -i in_%02d.ply -b s.bin -o rec_%d.ply --json"
    assert enc.main(options.split()) == 0
    summary = json.loads(capsys.readouterr().out)
    assert sum(summary["parts"].values()) == Path("s.bin").stat().st_size and summary["parts"]["motion"] > 0

    calls = []
    monkeypatch.setattr(stream, "slice_output", lambda *given: calls.append(1) or slice_output(*given))
    assert dec.main("-b s.bin -o dec_%d.ply --first-frame 11 --frames 2".split()) == 0
    assert len(calls) == 3 and sorted(path.name for path in Path().glob("dec*")) == ["dec_11.ply", "dec_12.ply"]
    assert Path("dec_11.ply").read_bytes() == Path("rec_11.ply").read_bytes()
    assert summary["frames"][4]["d1_mse"] == d1(frames_of(6, 5)[4], read_ply(Path("dec_12.ply")).points, 1).mse
    for beyond in ("--first-frame 7", "--first-frame 12 --frames 2"):
        assert dec.main(["-b", "s.bin", *beyond.split()]) == 1 and "frames 8 to 12 only" in capsys.readouterr().err


def test_memory_does_not_grow_with_the_frames(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(8):
        write_ply(Path(f"in_{number}.ply"), sample(8) + number)

    def peak(count):
        tracemalloc.start()
        options = f"-c r02 --preset fast --set mode_decision=false --threads 1 --frames {count}"
        assert enc.main(f"{options} -i in_%d.ply -b s.bin -o rec_%d.ply".split()) == 0
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(2)  # imports and tables
    assert peak(8) - peak(4) < 3 * 8 * len(sample(8))  # less than the Morton keys of the four more frames
