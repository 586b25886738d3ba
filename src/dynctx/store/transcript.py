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
    """Renders events one at a time, and counts the steps as it goes."""

    def __init__(self) -> None:
        self.step = 0

    def render(self, event: Event, without: Container[str] = ()) -> str:
        """Return the Markdown that `event` adds, which for most kinds is none.

        `without` has the ids of calls to leave out.
        """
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
            case Summarised(is_collapse=False):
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
    """Render a tool call. Text arguments keep their lines, so that they can be grepped as they were written."""
    try:
        arguments = json.loads(call.arguments).items()
    except (ValueError, AttributeError, RecursionError):
        arguments = [("arguments", call.arguments)]
    lines = [call.name]
    for name, value in arguments:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        lines.append(f"{name}: {text}")
    return fenced("\n".join(lines).encode(errors="replace").decode())


def fenced(text: str) -> str:
    """Put `text` in a code fence, so that nothing in it can pass for a heading of ours or for markup."""
    length = max((len(run) + 1 for run in re.findall("`{3,}", text)), default=3)
    fence = "`" * length
    return f"{fence}\n{text.rstrip()}\n{fence}\n\n"
