"""This is the one place where a session's events become blocks on the screen."""

from collections.abc import Callable
from pathlib import Path

from dynctx import events
from dynctx.events.undo import UndoSnapshots
from dynctx.text import counted, dollars
from dynctx.tools.registry import TOOLS
from dynctx.tui.render.base import Block
from dynctx.tui.render.blocks import DetailsBlock, MarkdownBlock, notice_block, user_block
from dynctx.tui.render.calls import CallBlock
from dynctx.tui.render.diffs import diff_blocks


class Transcript:
    """Keeps `blocks` up to date with the events that it observes."""

    def __init__(self, blocks: list[Block], output_path: Callable[[int], Path]) -> None:
        """`output_path` returns the file that a command's numbered output goes to."""
        self.blocks = blocks
        self.running: dict[str, CallBlock] = {}
        """The calls that have started and not ended, by id."""
        self._output_path = output_path
        self._streamed: list[MarkdownBlock | DetailsBlock] = []
        self._commands: set[str] = set()
        self._nested: dict[tuple[str, str], CallBlock] = {}
        self._snapshots: UndoSnapshots[list[Block]] = UndoSnapshots()
        self._began: events.RunStarted | None = None

    @property
    def activity(self) -> str:
        """A few words for what the agent is doing now."""
        if self.running:
            return f"Running {', '.join(dict.fromkeys(call.name for call in self.running.values()))}"
        if not self._streamed:
            return "Working"
        return "Writing" if isinstance(self._streamed[-1], MarkdownBlock) else "Thinking"

    def observe(self, event: events.Event) -> None:
        """Add or change the blocks for one event. An undo restores the blocks as they were."""
        if (earlier := self._snapshots.snapshot_or_restore(event, lambda: list(self.blocks))) is not None:
            self.blocks[:] = earlier
        match event:
            case events.RunStarted():
                self._began = event
            case events.UserMessage():
                self.blocks.append(user_block(event.typed or event.text))
            case events.Delta():
                self._stream(event)
            case events.Response():
                self._replace_streamed(event)
            case events.Retry():
                self._drop_streamed()
                self.blocks.append(notice_block(f"{event.reason} Retry {event.attempt} in {event.seconds:.0f} s."))
            case events.Notice():
                self.blocks.append(notice_block(event.text))
            case events.Folded():
                folded = f"Folded {counted(len(event.pointers), 'old part')} into $CTX/{event.source}"
                self.blocks.append(notice_block(folded, "dim"))
            case events.Summarised(is_collapse=True):
                self.blocks.append(notice_block(f"Steps 1-{event.last_step} are now in $CTX/history/chat.md", "dim"))
            case events.Summarised():
                self.blocks.append(DetailsBlock(f"Summarised steps 1-{event.last_step}", event.summary))
            case events.Result():
                self._streamed.clear()
                self.blocks.append(self._ending(event))
            case _:
                self._follow_calls(event)

    def _follow_calls(self, event: events.Event) -> None:
        """Apply an event that belongs to a tool call, and ignore any other."""
        call = self.running.get(getattr(event, "id", None) or "")
        match event:
            case events.ToolStarted():
                self.running[event.id] = _call_block(event)
                self.blocks.append(self.running[event.id])
                if event.kind == "execute":
                    self._commands.add(event.id)
            case events.OutputOpened() if call and event.id in self._commands:
                call.live = self._output_path(event.number)
            case events.KeptOut() if call:
                call.kept_out += event.tokens
            case events.Edited() if self.running:  # Calls that change files run alone.
                next(reversed(self.running.values())).add_diff(event.diff)
            case events.Nested(event=events.ToolStarted() as inner) if call:
                child = _call_block(inner)
                call.children.append(child)
                self._nested[event.id, inner.id] = child
            case events.Nested(event=events.Edited() as inner) if call:
                self.blocks += diff_blocks(inner.diff)
            case events.Nested(event=events.ToolResult() as inner) if (event.id, inner.id) in self._nested:
                self._nested.pop((event.id, inner.id)).finish(inner.outcome, "")
            case events.ToolResult():
                self.running.pop(event.id, None)
                self._commands.discard(event.id)
                if not call:  # It was refused before it started.
                    call = CallBlock(event.name)
                    self.blocks.append(call)
                call.finish(event.outcome, event.text, event.exit_code)
        if call:
            call.changed()

    def _stream(self, delta: events.Delta) -> None:
        """Add streamed text to the last block, or start a new one if it is of the other kind."""
        if not (self._streamed and isinstance(self._streamed[-1], MarkdownBlock) == (delta.kind == "text")):
            self._streamed.append(MarkdownBlock() if delta.kind == "text" else DetailsBlock("Thinking"))
            self.blocks.append(self._streamed[-1])
        self._streamed[-1].text += delta.text
        self._streamed[-1].changed()

    def _replace_streamed(self, response: events.Response) -> None:
        """Put the whole message in the place of what streamed. A block whose text is the same is not drawn again."""
        drawn = {(type(block), block.text): block for block in self._streamed}
        self._drop_streamed()
        for part in response.parts:
            if block := _part_block(part):
                self.blocks.append(drawn.pop((type(block), block.text), block))

    def _drop_streamed(self) -> None:
        while self._streamed:
            block = self._streamed.pop()
            if block in self.blocks[-100:]:
                self.blocks.remove(block)

    def _ending(self, result: events.Result) -> Block:
        """Return the line that closes a turn: why it stopped, or what it cost."""
        if result.status == "interrupted":
            return notice_block("Interrupted. Say what to do instead, or ask it to go on.")
        if result.reason:
            return notice_block(result.reason, "red" if result.status == "error" else "yellow")
        seconds = (result.time - self._began.time).total_seconds() if self._began else 0
        cost = "" if result.usage.cost is None else f" · {dollars(result.usage.cost)}"
        return notice_block(f"{counted(result.usage.requests, 'request')} · {seconds:.0f} s{cost}", "dim")


def _call_block(call: events.ToolStarted) -> CallBlock:
    """Return a call's block. The output of a tool that works on files, or is not our own, shows only when unfolded."""
    shows_output = call.name in TOOLS and call.kind not in ("read", "search", "edit")
    return CallBlock(call.name, call.subject or "", call.arguments, shows_output=shows_output)


def _part_block(part: events.Part) -> MarkdownBlock | DetailsBlock | None:
    if isinstance(part, events.Call) or not part.text.strip():
        return None
    return MarkdownBlock(part.text) if isinstance(part, events.Text) else DetailsBlock("Thinking", part.text)
