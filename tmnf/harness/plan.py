"""From a condition and the user's filters to the jobs, and which of them are already done."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec
from tqdm import tqdm

from tmnf.errors import TmnfError
from tmnf.harness.condition import Codec, Condition, Words, with_variant
from tmnf.harness.content import Clip, Content, MissingFrames, clips_of, generate, locate
from tmnf.harness.hashes import digest, file_hash
from tmnf.harness.jobs import Job, JobSettings, codec_hash, missing_program, stored_result
from tmnf.harness.measure import ESTIMATED_NORMALS
from tmnf.harness.records import JobResult
from tmnf.report.names import unknown_name
from tmnf.report.points import codec_names
from tmnf.report.results import shipped_results
from tmnf.report.selection import matching_sequences

_MOST_NAMED = 4


class Filters(msgspec.Struct, frozen=True, kw_only=True):
    codecs: Sequence[str] = ()
    sequences: Sequence[str] = ()
    rates: Sequence[str] = ()
    variants: Sequence[str] = ()


class Choice(msgspec.Struct, frozen=True):
    """What can run, and what cannot."""

    condition: Condition
    contents: list[Content]
    codecs: list[tuple[Codec, Words]]  # with their rate points
    missing: list[tuple[Clip, str]]  # with what was not found
    skipped: list[str]  # a sentence for each optional codec whose program was not found


class Task(msgspec.Struct, frozen=True):
    job: Job
    result: JobResult  # the stored one if it holds, else blank
    reason: str  # why the job has to run; empty if it need not


def choose(condition: Condition, filters: Filters, data: Path | None, settings: JobSettings) -> Choice:
    """Apply the filters, and find the frames and the programs. Nothing is written."""
    if data and not data.is_dir():
        raise TmnfError(f"--data {data}: no such folder")
    variants = []
    for text in filters.variants:
        condition, name = with_variant(condition, text)
        variants.append(name)
    if unknown := [name for name in condition.anchors if name not in condition.codecs]:
        known = [*condition.codecs, *codec_names(shipped_results())]
        if unknown := [name for name in unknown if name not in known]:
            raise TmnfError(unknown_name("anchor", unknown[0], known))

    names = [*_matching("codec", list(condition.run), filters.codecs, list(condition.codecs)), *variants]
    rates = {name: condition.run.get(name, tuple(condition.codecs[name].rates)) for name in names or condition.run}
    if filters.rates:
        listed = [rate for listed in rates.values() for rate in listed]
        defined = [rate for name in rates for rate in condition.codecs[name].rates]
        wanted = _matching("rate point", listed, filters.rates, defined)
        for name, own in rates.items():
            allowed = {*own, *filters.rates}.intersection(wanted)
            rates[name] = tuple(rate for rate in condition.codecs[name].rates if rate in allowed)
    notices, codecs = [], []
    for name in filter(rates.get, rates):
        codec = condition.codecs[name]
        if program := missing_program(codec, settings):
            hint = " (give it with --tmc3)" if program == "tmc3" else ""
            problem = f"{program} is not an executable file or a program on PATH{hint}"
            if not codec.optional or names or codec.encode[0] in settings.programs:
                raise TmnfError(f"{name} cannot run: {problem}")
            notices.append(f"{name} was not run: {problem}. Earlier or shipped results stand in where there are any.")
        else:
            codecs.append((codec, rates[name]))
    if not codecs:
        raise TmnfError(notices[0] if notices else "no codec to run; list them under 'run', or use --codec")

    clips = clips_of(condition)
    chosen = matching_sequences({clip.name: clip.spec.sequence_class for clip in clips}, filters.sequences)
    contents, missing = [], []
    for clip in (clip for clip in clips if clip.name in chosen):
        try:
            contents.append(locate(clip, data, settings.out))
        except MissingFrames as error:
            missing.append((clip, str(error)))
    if not contents:
        others = f"; so are {len(missing) - _MOST_NAMED} more clips" if len(missing) > _MOST_NAMED else ""
        raise TmnfError("; ".join(detail for _, detail in missing[:_MOST_NAMED]) + others)
    return Choice(condition, contents, codecs, missing, notices)


def _matching(kind: str, listed: Sequence[str], patterns: Sequence[str], defined: Sequence[str]) -> list[str]:
    """Wildcards choose among what the condition lists; a whole name may be anything that is defined."""
    found = []
    for pattern in patterns:
        hits = [pattern] if pattern in defined else [name for name in listed if fnmatchcase(name, pattern)]
        if not hits:
            raise TmnfError(unknown_name(kind, pattern, defined))
        found += hits
    return found


def plan(choice: Choice, settings: JobSettings, dry_run: bool = False) -> list[Task]:
    """A task for each bitstream. A dry run generates no content."""
    if not dry_run:
        for content in choice.contents:
            generate(content)
    paths = [path for c in choice.contents for frame in c.frames for path in (frame.path, frame.normals) if path]
    progress = tqdm(paths, "hashing frames", unit="file", delay=2, leave=False, disable=None)
    hashes = {path: file_hash(path) if path.exists() else "" for path in progress}
    tasks = []
    for codec, rates in choice.codecs:
        current = codec_hash(codec, settings)
        for content in choice.contents:
            for job in _jobs(codec, rates, content, hashes, choice.condition.group, settings):
                blank = job.blank_result(current)
                stored = stored_result(job, blank)
                tasks.append(Task(job, blank, stored) if isinstance(stored, str) else Task(job, stored, ""))
    return tasks


def _jobs(
    codec: Codec, rates: Words, content: Content, hashes: dict[Path, str], group: int | None, settings: JobSettings
) -> Iterator[Job]:
    supplied = [hashes[frame.normals] for frame in content.frames if frame.normals]
    normals = "" if not settings.d2 else f"file-{digest(supplied)}" if supplied else ESTIMATED_NORMALS
    size = (group or len(content.frames)) if codec.uses("frames") else 1
    for rate in rates:
        for start in range(0, len(content.frames), size):
            frames = content.frames[start : start + size]
            yield Job(
                codec=codec,
                rate=rate,
                clip=content.clip,
                pattern=content.pattern,
                frames=frames,
                input_hashes=tuple(hashes[frame.path] for frame in frames),
                normals=normals,
                settings=settings,
            )
