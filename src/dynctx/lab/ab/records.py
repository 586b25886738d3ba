"""Reads and writes an experiment's folder. These classes are its format: a field may be added with a default.

experiment.json                      what is run
runs/TASK/ARM/N/journal.jsonl        a run's events
runs/TASK/ARM/N/outcome.json         what needed the workspace or a judge. Written last
runs/TASK/ARM/N/void-K.jsonl         an attempt that does not count, kept for its bill
"""

import hashlib
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, ValidationError

from dynctx.errors import DynctxError
from dynctx.lab.ab.arms import Arm
from dynctx.lab.tasks.checks import Verdict
from dynctx.lab.tasks.patches import Span
from dynctx.lab.tasks.task import Task
from dynctx.lab.tasks.trees import EXPERIMENT_FILE
from dynctx.store.atomic import write_atomically

_Stored = TypeVar("_Stored", bound=BaseModel)


class Void(DynctxError):
    """The run says nothing of its arm, as when the provider fails. It is made again next time."""


class Experiment(BaseModel):
    """Describes what is run: the tasks, the arms and the number of repeats."""

    version: Literal[1] = 1
    tasks: list[Task]
    fingerprints: dict[str, str]
    locked: bool = False
    arms: dict[str, Arm]
    repeats: int
    judge: Arm | None = None
    """The judge's settings, if a task has a rubric."""
    configs: dict[str, str] = {}
    """The digest of each MCP configuration, instruction file and folder of skills that an arm names."""
    guessed: dict[str, list[str]] = {}
    """For each way to answer without reading, the ids of the tasks that it solves."""


class Outcome(BaseModel):
    """Holds the findings about a run that its journal can't give, because they needed the workspace or a judge."""

    version: Literal[1] = 1
    seconds: float
    check: Verdict | None = None
    judged: Verdict | None = None
    named: list[str] = []
    """The files that the answer names, in its order, and then those that the run changed."""
    citations: int = 0
    real_citations: int = 0
    read: list[Span] = []
    symbols_read: list[str] = []
    gold_symbols: list[str] = []
    servers: list[str] = []
    is_another_agents: bool = False
    """Whether the run was a command's, so that its calls and what it read are not known."""


@dataclass(frozen=True)
class Slot:
    """One run that the experiment calls for."""

    task: Task
    arm: str
    repeat: int
    folder: Path

    @property
    def journal(self) -> Path:
        return self.folder / "journal.jsonl"

    def outcome(self) -> Outcome | None:
        """Return the saved outcome, or None if the run has yet to be made."""
        file = self.folder / "outcome.json"
        return _read(file, Outcome) if file.exists() and self.journal.exists() else None

    def save(self, outcome: Outcome) -> None:
        write_atomically(self.folder / "outcome.json", outcome.model_dump_json().encode())

    def finished(self) -> Outcome | None:
        """Return the outcome if nothing is left to do: the run is made and, if its task has a rubric, judged."""
        outcome = self.outcome()
        return outcome if outcome and (outcome.judged or not self.task.rubric) else None


def slots(experiment: Experiment, out: Path) -> Iterator[Slot]:
    """Yield every run in the order of running. A task's arms are next to each other, and take turns at going first."""
    arms = list(experiment.arms)
    for repeat in range(1, experiment.repeats + 1):
        order = list(enumerate(experiment.tasks))
        random.Random(repeat).shuffle(order)
        for index, task in order:
            first = (index + repeat - 1) % len(arms)
            for arm in (*arms[first:], *arms[:first]):
                yield Slot(task, arm, repeat, out / "runs" / _folder_name(task.id) / arm / str(repeat))


def read_experiment(out: Path) -> Experiment:
    if not (file := out / EXPERIMENT_FILE).is_file():
        raise DynctxError(f"{out} holds no experiment: it has no {EXPERIMENT_FILE}.")
    return _read(file, Experiment)


def write_experiment(out: Path, experiment: Experiment) -> None:
    """Save an experiment's description in `out`, and have git ignore the folder if it is new."""
    is_new = not (out / EXPERIMENT_FILE).exists()
    write_atomically(out / EXPERIMENT_FILE, experiment.model_dump_json(indent=1).encode())
    (out / "runs").mkdir(exist_ok=True)
    if is_new:
        (out / ".gitignore").write_text("*\n")  # Or a search of the project would find the runs' answers.


def _read(file: Path, kind: type[_Stored]) -> _Stored:
    try:
        return kind.model_validate_json(file.read_bytes())
    except ValidationError as error:
        raise DynctxError(f"{file} is damaged, or from a newer dynctx.") from error


def _folder_name(name: str) -> str:
    """Return a task's id as a safe folder name. An unusual id gets a hash, so that two can't share a folder."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,79}", name):
        return name
    readable = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:60]
    digest = hashlib.sha256(name.encode()).hexdigest()[:8]
    return f"{readable}-{digest}"
