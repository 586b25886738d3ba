"""Locks a task set by its hashes, so that two experiments can be known to have run the same thing."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from dynctx.errors import DynctxError
from dynctx.lab.tasks.task import Task
from dynctx.lab.tasks.trees import tree_digest
from dynctx.store.atomic import write_atomically
from dynctx.text import first_few

_ANSWER_FIELD = re.compile(rb'"(gold_(files|spans|context)|problem_statement)"')
_BYTES_TO_SNIFF = 1 << 16


class _LockFile(BaseModel):
    version: Literal[1] = 1
    tasks: dict[str, str]


def lock_file(file: Path) -> Path:
    return file.with_name(f"{file.name}.lock")


def private_files(file: Path) -> list[Path]:
    """Return the files that hold the answers, which the agent must not see.

    They are the task file, its lock, and any task file beside it, such as the one that it was screened from.
    """
    file = file.resolve()
    files = [file, lock_file(file)]
    for other in file.parent.glob("*.jsonl"):
        with suppress(OSError), other.open("rb") as stream:
            if _ANSWER_FIELD.search(stream.read(_BYTES_TO_SNIFF)):
                files.append(other)
    return list(dict.fromkeys(files))


def fingerprints(tasks: Sequence[Task], without: Collection[Path]) -> dict[str, str]:
    """Return a hash of each task and its tree, by the task's id. Where the tree lies makes no difference."""
    tree_digests: dict[tuple[str, str | None], str] = {}
    hashes = {}
    for task in tasks:
        tree = (task.repo, task.commit)
        if tree not in tree_digests:
            tree_digests[tree] = tree_digest(task, without)
        fields = task.model_dump(exclude={"repo", "commit"}, exclude_defaults=True)
        hashes[task.id] = _hash([fields, tree_digests[tree]])
    return hashes


def set_hash(prints: Mapping[str, str]) -> str:
    """Return one short hash for a whole task set, from its tasks' fingerprints."""
    return _hash(prints)[:16]


def write_lock(file: Path, prints: Mapping[str, str]) -> None:
    write_atomically(lock_file(file), f"{_LockFile(tasks=dict(prints)).model_dump_json(indent=1)}\n".encode())


def check_lock(file: Path, prints: Mapping[str, str]) -> bool:
    """Return whether the task set is locked. Raise if it differs from its lock."""
    if not (lock := lock_file(file)).exists():
        return False
    try:
        locked = _LockFile.model_validate_json(lock.read_text("utf-8-sig", "replace")).tasks
    except ValidationError as error:
        raise DynctxError(f"{lock} is damaged, or from a newer dynctx.") from error
    if changed := differing(locked, prints):
        raise DynctxError(
            f"These tasks or their trees differ from {lock}: {changed}. `dynctx tasks lock` accepts that."
        )
    return True


def differing(old: Mapping[str, str], new: Mapping[str, str]) -> str:
    """Name the first few tasks whose fingerprints differ, or return an empty string if none does."""
    return first_few(sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name)), 5)


def _hash(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()
