"""This module adds to a stored session's events the fields that the first release did not record."""

import re
from collections.abc import Iterable, Iterator

from dynctx.events import Event, ToolResult, ToolStarted
from dynctx.tools.base import Traits
from dynctx.tools.registry import TOOLS

# How the first release began the result of a command. This is a stored format: it does not follow the tool's wording.
_OLD_STATUS = re.compile(r"Exit code (\d+)\.|Killed")
_KILLED = 137


def with_current_fields(events: Iterable[Event]) -> Iterator[Event]:
    """Yield the events, with the kind, subject and exit code of old calls filled in. Newer ones are unchanged."""
    old_commands: set[str] = set()
    for event in events:
        if isinstance(event, ToolStarted) and event.subject is None:
            traits = TOOLS[event.name].traits if event.name in TOOLS else Traits()
            event = event.model_copy(update={"kind": traits.kind, "subject": traits.subject_of(event.arguments)})
            if traits.kind == "execute":
                old_commands.add(event.id)
        elif isinstance(event, ToolResult) and event.id in old_commands:
            old_commands.remove(event.id)
            if status := _OLD_STATUS.match(event.text):
                event = event.model_copy(update={"exit_code": int(status[1] or _KILLED)})
        yield event
