"""Defines a task, and reads task files with our own rows, SWE-bench's or ContextBench's."""

import difflib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from dynctx.config.files import parse_json, path_inside, read_rows
from dynctx.errors import DynctxError
from dynctx.lab.tasks.patches import Span, changed_spans

_LAST_LINE = 2_000_000
_COMMIT = r"^\w[\w./~^-]*$"
_FILES_CONSIDERED = 5
_CONTAINER_PREFIX = re.compile(r"^/(?:workspace/[^/]+__[^/]+|workspace|testbed|app)/")


def _checked_span(span: Span) -> Span:
    if not 1 <= span[1] <= span[2] <= _LAST_LINE:
        raise ValueError("a span is [path, first, last], with lines from 1 and the first not after the last")
    return span


_RelativePath = Annotated[str, AfterValidator(path_inside)]
_Paths = Annotated[list[_RelativePath], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class Task(BaseModel):
    """Describes work for the agent, and how to grade it. docs/lab.md describes each field."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, str_strip_whitespace=True)

    id: str = Field(min_length=1, max_length=200)
    repo: str = Field(min_length=1, pattern=r"^[^\x00]*$")
    prompt: str = Field(min_length=1)
    commit: str | None = Field(None, pattern=_COMMIT)
    setup: str | None = None
    check: str | None = None
    protect: _Paths = []
    tests_from: str | None = Field(None, pattern=_COMMIT)
    test_files: _Paths = []
    rubric: str | None = None
    gold_files: _Paths = []
    gold_spans: list[Annotated[tuple[_RelativePath, int, int], AfterValidator(_checked_span)]] = []
    timeout: float = Field(1800, gt=0, allow_inf_nan=False)
    settings: dict[str, Any] = {}
    instance_id: str | None = None
    """Its name in SWE-bench, for the predictions."""

    @property
    def gold(self) -> list[str]:
        """The files that hold the answer, from both `gold_files` and `gold_spans`."""
        return list(dict.fromkeys([*self.gold_files, *(path for path, _, _ in self.gold_spans)]))

    @property
    def is_graded(self) -> bool:
        return bool(self.check or self.rubric or self.gold)

    @property
    def is_graded_by_files(self) -> bool:
        return bool(self.gold) and not (self.check or self.rubric)

    def is_found_by(self, named: Sequence[str]) -> bool:
        """Return whether all the gold files are among the first few, so that listing everything earns nothing."""
        return set(self.gold) <= set(named[: max(_FILES_CONSIDERED, 2 * len(self.gold))])

    @model_validator(mode="after")
    def _has_both_or_neither(self) -> Self:
        if bool(self.tests_from) != bool(self.test_files):
            raise ValueError("tests_from and test_files go together")
        return self

    def row(self) -> str:
        """Return the task as a line of a task file."""
        return self.model_dump_json(exclude_defaults=True)


def read_tasks(file: Path) -> list[Task]:
    """Read and validate a task file. Each `repo` is left as it is written, for `located` to resolve."""
    tasks: dict[str, Task] = {}
    for place, row in read_rows(file):
        try:
            task = Task.model_validate(_in_our_format(row))
        except ValidationError as error:
            fault = error.errors()[0]
            raise DynctxError(f"{place}: {'.'.join(map(str, fault['loc'])) or 'The task'}: {fault['msg']}.") from error
        except KeyError as error:
            raise DynctxError(f"{place}: it lacks {error}") from error
        except (TypeError, ValueError, AttributeError) as error:
            raise DynctxError(f"{place}: {error}") from error
        if task.id in tasks:
            raise DynctxError(f"{place}: the id {task.id!r} is used twice.")
        tasks[task.id] = task
    if not tasks:
        raise DynctxError(f"{file} has no tasks.")
    return list(tasks.values())


def located(tasks: Iterable[Task], file: Path, clones: Path | None) -> list[Task]:
    """Return the tasks with each `repo` as an absolute folder.

    It is looked for among the `clones` by its name, then beside the task file, then in the current folder.
    """
    found = []
    for task in tasks:
        name = task.repo.removesuffix(".git").split("github.com/")[-1]
        places = [clones / each for each in (name, name.replace("/", "__"), Path(name).name)] if clones else []
        places += [file.parent / Path(task.repo).expanduser(), Path(task.repo)]
        if not (folder := next((place for place in places if place.is_dir()), None)):
            raise DynctxError(f"{file}: the repo {task.repo!r} of {task.id} is no folder. Clone it, and give --repos.")
        found.append(task.model_copy(update={"repo": str(folder.resolve())}))
    return found


def _in_our_format(row: dict[str, Any]) -> dict[str, Any]:
    """Convert a SWE-bench or ContextBench row to our fields. A row of our own is checked for misspelt ones."""
    row = {key: value for key, value in row.items() if value not in (None, "")}
    if "prompt" in row or not row.keys() & {"problem_statement", "gold_context"}:
        for key in row.keys() - Task.model_fields.keys():
            if near := difflib.get_close_matches(key, Task.model_fields.keys() - row.keys(), 1, 0.8):
                raise ValueError(f"there is no field {key!r}. Did you mean {near[0]!r}?")
        return row
    spans = changed_spans(row.get("patch", ""))
    if context := row.get("gold_context"):
        spans = [
            (_CONTAINER_PREFIX.sub("", span["file"]), span["start_line"], span["end_line"])
            for span in (parse_json(context) if isinstance(context, str) else context)
        ]
    name = row.get("instance_id") or row["id"]
    return row | {
        "id": name,
        "prompt": row.get("problem_statement") or row["query"],
        "commit": row["base_commit"],
        "gold_spans": spans,
        "instance_id": row.get("original_inst_id") or row.get("original_id") or name,
    }
