#!/usr/bin/env python3
"""Decode damaged streams at level 1, within 2 GB and 10 s each. Or, with --atheris, fuzz the parser."""

import argparse
import faulthandler
import resource
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

from tqdm import tqdm

from tmnf.cli.common import FAILURE, Parser, command, positive_int
from tmnf.files import shipped

_MEMORY_BYTES = 2 * 10**9
_SECONDS = 10


def make_parser() -> Parser:
    parser = Parser("fuzz.py", __doc__)
    parser.add_argument("--count", type=positive_int, default=10_000, help="how many streams (default: 10000)")
    parser.add_argument("--first", type=int, default=0, help="the first one's number, which seeds it (default: 0)")
    parser.add_argument(
        "--atheris", action="store_true", help="let coverage guide the changes; needs 'pip install atheris'"
    )
    return parser


@command(make_parser)
def main(args: argparse.Namespace) -> int:
    warnings.simplefilter("error")  # a warning would be a second line on standard error
    return (
        _fuzz_parser(args.count, args.first)
        if args.atheris
        else _decode_damaged(range(args.first, args.first + args.count))
    )


def _decode_damaged(numbers: range) -> int:
    from suite.mutations import damaged_streams, refusal_of

    resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    outcomes = Counter[str]()
    slowest = 0.0
    streams = zip(numbers, damaged_streams(shipped("bitstreams"), numbers), strict=True)
    for number, (entry, data) in tqdm(streams, total=len(numbers), disable=None):
        started = time.perf_counter()
        faulthandler.dump_traceback_later(_SECONDS, exit=True)
        try:
            refusal = refusal_of(entry, data)
        except Exception as error:
            print(f"stream {number}, from {entry.file}: {error!r}")
            outcomes["FAULTY"] += 1
        else:
            outcomes[f"refused under clause {refusal.rpartition(' ')[2][:-1]}" if refusal else "the right frames"] += 1
        faulthandler.cancel_dump_traceback_later()
        slowest = max(slowest, time.perf_counter() - started)
    for outcome, count in outcomes.most_common():
        print(f"{count:>7,}  {outcome}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(f"The slowest took {slowest:.1f} s, and the peak memory was {peak:.0f} MB.")
    return FAILURE if outcomes["FAULTY"] else 0


def _fuzz_parser(count: int, seed: int) -> int:
    import atheris

    with atheris.instrument_imports(include=["tmnf"]):
        from tmnf.bitstream.parsing import parse_stream
    from suite.mutations import REFUSAL
    from suite.raw import raw_groups, resealed
    from tmnf.bitstream.writing import seal, write_stream
    from tmnf.conformance.manifest import read_manifest
    from tmnf.errors import BitstreamError

    def check(data: bytes) -> None:
        """Take the bytes as a stream, as one whose last checksum needs repair, and as the content of a group."""
        for candidate in (data, resealed(data), seal(data)):
            try:
                stream = parse_stream(candidate)
            except BitstreamError as error:
                assert REFUSAL.fullmatch(str(error)), error
            else:
                assert parse_stream(write_stream(stream.groups)) == stream

    with tempfile.TemporaryDirectory() as corpus:
        suite = shipped("bitstreams")
        for entry in read_manifest(suite).valid:
            for index, group in enumerate(raw_groups((suite / entry.file).read_bytes()) if entry.version > 1 else ()):
                Path(corpus, f"{index}_{entry.file}").write_bytes(group.content)
        seeds = ",".join(map(str, suite.glob("*.bin")))
        options = [f"-atheris_runs={count}", f"-seed={seed + 1}", f"-seed_inputs={seeds}", "-max_len=1024"]
        atheris.Setup([sys.argv[0], corpus, *options, f"-timeout={_SECONDS}"], check)
        atheris.Fuzz()
    return 0


if __name__ == "__main__":
    sys.exit(main())
