"""A session's events as the Agent Client Protocol's updates."""

from collections.abc import Iterator
from typing import Any, Literal

from acp import schema

from dynctx import events
from dynctx.session.session import Session
from dynctx.store.transcript import fenced
from dynctx.text import describe_call

Update = (
    schema.UserMessageChunk
    | schema.AgentMessageChunk
    | schema.AgentThoughtChunk
    | schema.ToolCallStart
    | schema.ToolCallProgress
    | schema.UsageUpdate
    | schema.AvailableCommandsUpdate
)
Content = schema.ContentToolCallContent | schema.FileEditToolCallContent | schema.TerminalToolCallContent

_KINDS: dict[str, Literal["read", "edit", "search", "execute", "think"]] = {
    "read": "read",
    "write": "edit",
    "edit": "edit",
    "grep": "search",
    "search": "search",
    "symbols": "search",
    "shell": "execute",
    "explore": "think",
}


class Updates:
    def __init__(self, session: Session) -> None:
        self.running: dict[str, events.ToolStarted] = {}
        self._session = session
        self._streamed = False
        self._shown: dict[str, list[Content]] = {}
        self._cost: float | None = 0.0

    def of(self, event: events.Event, *, replay: bool = False) -> Iterator[Update]:
        match event:
            case events.UserMessage() if replay:
                yield schema.UserMessageChunk(content=_text(event.text))
                for image in event.images:
                    picture = schema.ImageContentBlock(type="image", data=image.base64, mime_type=image.media_type)
                    yield schema.UserMessageChunk(content=picture)
            case events.Delta():
                self._streamed = True
                yield _chunk(event.kind, event.text)
            case events.Response():
                parts = () if self._streamed else event.parts
                yield from (_chunk(part.kind, part.text) for part in parts if not isinstance(part, events.Call))
                self._streamed = False
            case events.Notice():
                yield remark(event.text)
            case events.Retry():
                yield remark(f"{event.reason} Trying again in {event.seconds:.0f} s.")
            case events.Rewound():
                yield remark("The last undo was taken back." if event.redo else "The last turn was undone.")
            case events.Charge():
                self._cost = None if self._cost is None or event.usage.cost is None else self._cost + event.usage.cost
            case events.Result():
                cost = None if self._cost is None else schema.Cost(amount=self._cost, currency="USD")
                yield schema.UsageUpdate(
                    used=self._session.state.meter.window.size(), size=self._session.limits.window, cost=cost
                )
            case _:
                yield from self._of_call(event)

    def _of_call(self, event: events.Event) -> Iterator[Update]:
        match event:
            case events.ToolStarted():
                self.running[event.id] = event
                yield self._start(event.id, event.name, event.arguments)
            case events.Edited() if self.running:
                self._shown[next(reversed(self.running))] = diff_content(event.path, event.diff)
            case events.Nested(event=events.ToolStarted() as inner):
                content = text_content(describe_call(inner.name, inner.arguments))
                yield schema.ToolCallProgress(tool_call_id=event.id, content=content)
            case events.ToolResult():
                if not self.running.pop(event.id, None):
                    yield self._start(event.id, event.name, {})
                yield schema.ToolCallProgress(
                    tool_call_id=event.id,
                    status="completed" if event.outcome == "success" else "failed",
                    content=self._shown.pop(event.id, None) or text_content(event.text),
                )

    def _start(self, call_id: str, name: str, arguments: dict[str, Any]) -> schema.ToolCallStart:
        path = arguments.get("path")
        places = [self._session.files.resolve(path)] if isinstance(path, str) and "\0" not in path else []
        return schema.ToolCallStart(
            tool_call_id=call_id,
            title=describe_call(name, arguments),
            kind=_KINDS.get(name, "other"),
            status="in_progress",
            locations=[schema.ToolCallLocation(path=str(place)) for place in places],
            raw_input=arguments,
        )


def remark(text: str) -> Update:
    return _chunk("text", f"\n\n{fenced(text)}")


def text_content(text: str) -> list[Content]:
    """Editors draw text as Markdown, so it is fenced."""
    return [schema.ContentToolCallContent(type="content", content=_text(fenced(text)))]


def diff_content(path: str, diff: str) -> list[Content]:
    """The changed stretches with their surroundings, one for each hunk."""
    contents: list[Content] = []
    for hunk in diff.split("\n@@ ")[1:]:
        header, *lines = hunk.split("\n")
        old, new = ("".join(f"{line[1:]}\n" for line in lines if line[:1] in (" ", sign)) for sign in "-+")
        before = None if header.startswith("-0,0") else old
        contents.append(schema.FileEditToolCallContent(type="diff", path=path, old_text=before, new_text=new))
    return contents


def _chunk(kind: str, text: str) -> Update:
    return (schema.AgentMessageChunk if kind == "text" else schema.AgentThoughtChunk)(content=_text(text))


def _text(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(type="text", text=text)
