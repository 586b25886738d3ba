"""This module translates a session's events into the Agent Client Protocol's updates."""

from collections import Counter
from collections.abc import Iterator

from acp import schema

from dynctx import events
from dynctx.session.checklist import checklist_items
from dynctx.session.session import Session
from dynctx.store.transcript import fenced
from dynctx.text import describe_call
from dynctx.tools.base import Traits
from dynctx.tools.registry import TOOLS

Update = (
    schema.UserMessageChunk
    | schema.AgentMessageChunk
    | schema.AgentThoughtChunk
    | schema.ToolCallStart
    | schema.ToolCallProgress
    | schema.UsageUpdate
    | schema.AgentPlanUpdate
    | schema.AvailableCommandsUpdate
)
Content = schema.ContentToolCallContent | schema.FileEditToolCallContent | schema.TerminalToolCallContent


class Updates:
    """Translates the events of one session, which it must be given in order."""

    def __init__(self, session: Session) -> None:
        self.running: dict[str, events.ToolStarted] = {}
        self._session = session
        self._uses: Counter[str] = Counter()
        self._streamed = False
        self._diffs: dict[str, list[Content]] = {}
        self._cost: float | None = 0.0

    def of(self, event: events.Event, *, replay: bool = False) -> Iterator[Update]:
        """Yield the updates for one event. The user's own messages are sent only in a `replay` of the past."""
        match event:
            case events.UserMessage() if replay:
                yield schema.UserMessageChunk(content=_text(event.typed or event.text))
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
            case events.ChecklistSet():
                entries = [
                    schema.PlanEntry(content=text, priority="medium", status="completed" if is_done else "pending")
                    for text, is_done in checklist_items(event.text)
                ]
                yield schema.AgentPlanUpdate(entries=entries)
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

    def id_of(self, call_id: str) -> str:
        """Return the editor's id for the latest call with this one. Some providers repeat theirs in every message."""
        uses = self._uses[call_id]
        return call_id if uses < 2 else f"{call_id}#{uses}"

    def _of_call(self, event: events.Event) -> Iterator[Update]:
        """Yield the updates for an event that belongs to a tool call, and none for any other."""
        match event:
            case events.ToolStarted():
                self.running[event.id] = event
                yield self._start(event)
            case events.Edited() if self.running:
                self._diffs[next(reversed(self.running))] = diff_content(event.path, event.diff)
            case events.Nested(event=events.ToolStarted() as inner):
                content = text_content(describe_call(inner.name, inner.subject))
                yield schema.ToolCallProgress(tool_call_id=self.id_of(event.id), content=content)
            case events.ToolResult():
                if not self.running.pop(event.id, None):  # It was refused before it started.
                    yield self._start(events.ToolStarted(id=event.id, name=event.name, arguments={}))
                yield schema.ToolCallProgress(
                    tool_call_id=self.id_of(event.id),
                    status="completed" if event.outcome == "success" else "failed",
                    content=self._diffs.pop(event.id, None) or text_content(event.text),
                )

    def _start(self, call: events.ToolStarted) -> schema.ToolCallStart:
        """Return the update that announces a call."""
        self._uses[call.id] += 1
        kind = call.kind
        subject = call.subject
        if subject is None:  # The first release recorded neither.
            traits = TOOLS[call.name].traits if call.name in TOOLS else Traits()
            kind = traits.kind
            subject = traits.subject_of(call.arguments)
        locations = []
        path = call.arguments.get("path")
        if isinstance(path, str) and "\0" not in path:
            locations.append(schema.ToolCallLocation(path=str(self._session.files.resolve(path))))
        return schema.ToolCallStart(
            tool_call_id=self.id_of(call.id),
            title=describe_call(call.name, subject),
            kind=kind,
            status="in_progress",
            locations=locations,
            raw_input=call.arguments,
        )


def remark(text: str) -> Update:
    """Return a notice from dynctx itself, set apart from the model's text."""
    return _chunk("text", f"\n\n{fenced(text)}")


def text_content(text: str) -> list[Content]:
    """Return text as a call's content. It is fenced, because editors draw it as Markdown."""
    return [schema.ContentToolCallContent(type="content", content=_text(fenced(text)))]


def diff_content(path: str, diff: str) -> list[Content]:
    """Return a unified diff as a call's content, with the old and the new text of each hunk."""
    contents: list[Content] = []
    for hunk in diff.split("\n@@ ")[1:]:
        header, *lines = hunk.split("\n")
        old = "".join(f"{line[1:]}\n" for line in lines if line.startswith((" ", "-")))
        new = "".join(f"{line[1:]}\n" for line in lines if line.startswith((" ", "+")))
        before = None if header.startswith("-0,0") else old
        contents.append(schema.FileEditToolCallContent(type="diff", path=path, old_text=before, new_text=new))
    return contents


def _chunk(kind: str, text: str) -> Update:
    if kind == "text":
        return schema.AgentMessageChunk(content=_text(text))
    return schema.AgentThoughtChunk(content=_text(text))


def _text(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(type="text", text=text)
