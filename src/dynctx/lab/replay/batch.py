"""Replays many files on all cores, with each request counted once however many files hold a copy of it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from dynctx.config.settings import Prices
from dynctx.errors import DynctxError
from dynctx.lab.replay.formats.reading import read_recordings
from dynctx.lab.replay.recording import Step
from dynctx.lab.replay.report import Replayed, replay
from dynctx.workspace.workers import in_parallel

_RequestKey = tuple[str, int]


@dataclass
class FileOutcome:
    """What came of one file."""

    runs: list[Replayed] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    failed: bool = False


def replay_files(files: Sequence[Path], model: str | None, own: Prices | None, window: int) -> Iterator[FileOutcome]:
    """Yield each file's outcome, in order."""
    keys = list(in_parallel(_request_keys, iter(files))) if len(files) > 1 else [set()]
    seen: set[_RequestKey] = set()
    copies: dict[int, set[_RequestKey]] = {}
    for index in sorted(range(len(files)), key=lambda index: len(keys[index])):  # A resumed session's file is longer.
        copies[index] = keys[index] & seen
        seen |= keys[index]
    jobs = ((file, copies[index]) for index, file in enumerate(files))
    return in_parallel(partial(_replay_file, model=model, own=own, window=window), jobs)


def _key(step: Step) -> _RequestKey | None:
    return (step.id, step.billed.input_tokens) if step.id and step.billed else None


def _request_keys(file: Path) -> set[_RequestKey]:
    with suppress(DynctxError):  # It is reported when it is replayed.
        return {key for each in read_recordings(file, lambda _: None) for key in map(_key, each.steps) if key}
    return set()


def _replay_file(job: tuple[Path, set[_RequestKey]], model: str | None, own: Prices | None, window: int) -> FileOutcome:
    file, copies = job
    outcome = FileOutcome()
    try:
        for position, recording in enumerate(read_recordings(file, outcome.warnings.append)):
            for step in recording.steps:
                step.is_copy = _key(step) in copies
            if not all(step.is_copy for step in recording.steps):
                outcome.runs.append(replay(recording, position, model, own, window))
    except DynctxError as error:
        outcome.warnings.append(f"Left out {file.name}: {error}")
        outcome.failed = True
    return outcome
