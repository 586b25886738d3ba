"""The one place where events become blocks."""

from collections.abc import Callable
from pathlib import Path

from dynctx import events
from dynctx.events.undo import UndoSnapshots
from dynctx.text import counted, dollars
from dynctx.tui.render.blocks import Answer, Aside, Call, notice_block, user_block
from dynctx.tui.widgets.pager import Block


class Transcript:
    def __init__(self, blocks: list[Block], output_path: Callable[[int], Path]) -> None:
        self.blocks = blocks
        self.running: dict[str, Call] = {}
        self._output_path = output_path
        self._streamed: list[Answer | Aside] = []
        self._nested: dict[tuple[str, str], Call] = {}
        self._snapshots: UndoSnapshots[list[Block]] = UndoSnapshots()
        self._began: events.RunStarted | None = None

    @property
    def activity(self) -> str:
        if self.running:
            return f"Running {', '.join(dict.fromkeys(call.name for call in self.running.values()))}"
        return {Answer: "Writing", Aside: "Thinking"}[type(self._streamed[-1])] if self._streamed else "Working"

    def observe(self, event: events.Event) -> None:
        if (earlier := self._snapshots.snapshot_or_restore(event, lambda: list(self.blocks))) is not None:
            self.blocks[:] = earlier
        match event:
            case events.RunStarted():
                self._began = event
            case events.UserMessage():
                self.blocks.append(user_block(event.text))
            case events.Delta():
                self._stream(event)
            case events.Response():
                drawn = {(type(block), block.text): block for block in self._streamed}
                self._drop_streamed()
                whole = filter(None, map(_part_block, event.parts))
                self.blocks += (drawn.pop((type(block), block.text), block) for block in whole)
            case events.Retry():
                self._drop_streamed()
                self.blocks.append(notice_block(f"{event.reason} Retry {event.attempt} in {event.seconds:.0f} s."))
            case events.Notice():
                self.blocks.append(notice_block(event.text))
            case events.Folded():
                folded = f"Folded {counted(len(event.pointers), 'old part')} into $CTX/{event.source}"
                self.blocks.append(notice_block(folded, "dim"))
            case events.Summarised():
                self.blocks.append(Aside(f"Summarised steps 1-{event.last_step}", event.summary))
            case events.Result():
                self._streamed.clear()
                self.blocks.append(self._ending(event))
            case _:
                self._follow_calls(event)

    def _follow_calls(self, event: events.Event) -> None:
        call = self.running.get(getattr(event, "id", None) or "")
        match event:
            case events.ToolStarted():
                self.blocks.append(started := Call(event.name, event.arguments))
                self.running[event.id] = started
            case events.OutputOpened() if call and call.name == "shell":
                call.live = self._output_path(event.number)
            case events.KeptOut() if call:
                call.kept_out += event.tokens
            case events.Edited() if self.running:  # Calls that change files run alone.
                next(reversed(self.running.values())).add_diff(event.diff)
            case events.Nested(event=events.ToolStarted() as inner) if call:
                call.children.append(child := Call(inner.name, inner.arguments))
                self._nested[event.id, inner.id] = child
            case events.Nested(event=events.ToolResult() as inner) if (event.id, inner.id) in self._nested:
                self._nested.pop((event.id, inner.id)).finish(inner.outcome, "")
            case events.ToolResult():
                if not self.running.pop(event.id, None) or not call:  # It was refused before it started.
                    self.blocks.append(call := Call(event.name, {}))
                call.finish(event.outcome, event.text)
        if call:
            call.changed()

    def _stream(self, delta: events.Delta) -> None:
        if not (self._streamed and isinstance(self._streamed[-1], Answer) == (delta.kind == "text")):
            self._streamed.append(Answer() if delta.kind == "text" else Aside("Thinking"))
            self.blocks.append(self._streamed[-1])
        self._streamed[-1].text += delta.text
        self._streamed[-1].changed()

    def _drop_streamed(self) -> None:
        while self._streamed:
            block = self._streamed.pop()
            if block in self.blocks[-100:]:
                self.blocks.remove(block)

    def _ending(self, result: events.Result) -> Block:
        if result.status == "interrupted":
            return notice_block("Interrupted. Say what to do instead, or ask it to go on.")
        if result.reason:
            return notice_block(result.reason, "red" if result.status == "error" else "yellow")
        seconds = (result.time - self._began.time).total_seconds() if self._began else 0
        cost = "" if result.usage.cost is None else f" · {dollars(result.usage.cost)}"
        return notice_block(f"{counted(result.usage.requests, 'request')} · {seconds:.0f} s{cost}", "dim")


def _part_block(part: events.Part) -> Answer | Aside | None:
    if isinstance(part, events.Call) or not part.text.strip():
        return None
    return Answer(part.text) if isinstance(part, events.Text) else Aside("Thinking", part.text)
