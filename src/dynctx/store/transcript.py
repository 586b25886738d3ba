"""A session's events as Markdown, with numbered steps."""

import re
from collections.abc import Iterable

from dynctx.events import Call, Event, Note, Response, Result, SessionStarted, Text, ToolResult, UserMessage


class Transcript:
    def __init__(self) -> None:
        self.step = 0

    def render(self, event: Event) -> str:
        """What `event` adds to the transcript; nothing for most kinds."""
        match event:
            case SessionStarted():
                return f"# Session {event.session}\n\n"
            case UserMessage():
                return f"## User\n\n{_fenced(event.text)}"
            case Note():
                return f"### Note ({event.source})\n\n{_fenced(event.text)}"
            case Response():
                self.step += 1
                said = (_fenced(part.text) for part in event.parts if isinstance(part, Text))
                calls = (_fenced(f"{part.name} {part.arguments}") for part in event.parts if isinstance(part, Call))
                return "".join([f"## Step {self.step}\n\n", *said, *calls])
            case ToolResult():
                outcome = "" if event.outcome == "success" else f" ({event.outcome})"
                name = re.sub(r"[^\w.-]", "?", event.name)
                return f"### Result of {name}{outcome}\n\n{_fenced(event.text)}"
            case Result(reason=str(reason)):
                return f"## Stopped\n\n{_fenced(reason)}"
        return ""


def transcript(events: Iterable[Event]) -> str:
    return "".join(map(Transcript().render, events))


def _fenced(text: str) -> str:
    """So that nothing in it can pass for a heading of ours, or for markup."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}\n{text.rstrip()}\n{fence}\n\n"
