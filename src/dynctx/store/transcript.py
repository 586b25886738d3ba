"""A session's events as Markdown, with numbered steps."""

import json
import re
from collections.abc import Container

from dynctx.events import (
    Call,
    Event,
    Note,
    Response,
    Result,
    Rewound,
    SessionStarted,
    Summarised,
    Text,
    ToolResult,
    UserMessage,
)


class Transcript:
    def __init__(self) -> None:
        self.step = 0

    def render(self, event: Event, without: Container[str] = ()) -> str:
        """What `event` adds to the transcript; nothing for most kinds. `without` has the ids of calls to leave out."""
        match event:
            case SessionStarted():
                return f"# Session {event.session}\n\n"
            case UserMessage():
                return f"## User\n\n{fenced(event.text)}"
            case Note():
                return f"### Note ({event.source})\n\n{fenced(event.text)}"
            case Response() if event.is_step:
                self.step += 1
                said = (fenced(part.text) for part in event.parts if isinstance(part, Text))
                calls = (_call(part) for part in event.parts if isinstance(part, Call) and part.id not in without)
                return "".join([f"## Step {self.step}\n\n", *said, *calls])
            case ToolResult():
                outcome = "" if event.outcome == "success" else f" ({event.outcome})"
                name = re.sub(r"[^\w.-]", "?", event.name)
                return f"### Result of {name}{outcome}\n\n{fenced(event.text)}"
            case Summarised():
                return f"## Summary of steps 1-{event.last_step}\n\n{fenced(event.summary)}"
            case Rewound():
                self.step = event.step
                what = (
                    "Redone: the last undo is taken back" if event.redo else "Undone: the user took back the last turn"
                )
                return f"## {what}. Steps go on from {event.step + 1}\n\n"
            case Result(reason=str(reason)):
                return f"## Stopped\n\n{fenced(reason)}"
        return ""


def _call(call: Call) -> str:
    """Text keeps its lines, so that it can be grepped as it was written."""
    try:
        arguments = json.loads(call.arguments).items()
    except (ValueError, AttributeError, RecursionError):
        arguments = [("arguments", call.arguments)]
    lines = (f"{name}: {v if isinstance(v, str) else json.dumps(v, ensure_ascii=False)}" for name, v in arguments)
    return fenced("\n".join([call.name, *lines]).encode(errors="replace").decode())


def fenced(text: str) -> str:
    """So that nothing in it can pass for a heading of ours, or for markup."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}\n{text.rstrip()}\n{fence}\n\n"
