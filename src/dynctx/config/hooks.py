"""A hook: a command of the user's that runs at a fixed point. Events and matchers are those of Claude Code."""

import re
import shlex
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

HookEvent = Literal[
    "SessionStart",
    "SessionEnd",
    "UserPromptSubmit",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "PostToolUseFailure",
    "Notification",
    "SubagentStart",
    "SubagentStop",
    "PreCompact",
    "PostCompact",
    "Stop",
]

_PLAIN_NAMES = re.compile(r"[\w\s,|-]+")


class Hook(BaseModel):
    """One command, and when it runs."""

    model_config = ConfigDict(extra="forbid", frozen=True, validate_by_name=True, allow_inf_nan=False)

    event: HookEvent
    command: str = Field(min_length=1)
    type: Literal["command"] = "command"
    matcher: str = ""
    """Names with `|` between them, or a regular expression. It is compared with the tool's name, for example."""
    condition: str = Field("", alias="if")
    """A rule such as `Bash(git *)`, which a tool call has to match as well."""
    args: tuple[str, ...] | None = None
    """With these, `command` is a program, and no shell is involved."""
    timeout: float | None = Field(None, gt=0)
    in_background: bool = Field(False, alias="async")
    folder: str = ""
    """The folder whose settings have it, if that is not the project's."""

    @field_validator("matcher")
    @classmethod
    def _check_matcher(cls, matcher: str) -> str:
        try:
            re.compile(matcher.strip().removeprefix("*"))
        except re.error as error:
            raise ValueError(f"it is not a regular expression: {error}") from error
        return matcher.strip()

    def matches(self, names: Iterable[str]) -> bool:
        """Return whether the matcher takes any of these names."""
        if _PLAIN_NAMES.fullmatch(self.matcher):
            return not {name.strip() for name in re.split("[|,]", self.matcher)}.isdisjoint(names)
        return any(re.search(self.matcher.removeprefix("*"), name) for name in names)

    @property
    def command_line(self) -> str:
        return self.command if self.args is None else shlex.join([self.command, *self.args])

    def __str__(self) -> str:
        when = " ".join(filter(None, [self.event, self.matcher, self.condition]))
        return f"{when}: {self.command_line}"


def flattened(hooks: Any) -> Any:
    """Turn a table of events, each with groups of hooks under one matcher, into a plain list of hooks."""
    return list(_hooks_in(hooks)) if isinstance(hooks, dict) else hooks


def _hooks_in(events: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for event, groups in events.items():
        for group in _tables(groups, event):
            shared = {key: value for key, value in group.items() if key != "hooks" and value is not None}
            for hook in _tables(group.get("hooks", [{}]), event):
                yield {"event": event, **shared, **hook}


def _tables(value: Any, event: str) -> list[dict[str, Any]]:
    tables = value if isinstance(value, list) else [value]
    if not all(isinstance(table, dict) for table in tables):
        raise ValueError(f"{event} must be a list of tables, each with a command or with hooks")
    return tables
