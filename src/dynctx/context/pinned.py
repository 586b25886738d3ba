"""What must outlive every summary word for word: the user's messages and the standing instructions."""

from dataclasses import dataclass

from dynctx.context.conversation import Conversation, as_note
from dynctx.context.views import excerpted_paths, viewed_path
from dynctx.events import Call, Event, FileSeen, Note, Response, Section, ToolResult, UserMessage
from dynctx.events.undo import UndoSnapshots
from dynctx.ledger.estimate import estimate_tokens

_LASTING_SOURCES = ("instructions", "prompt", "plan")


@dataclass(frozen=True)
class PinnedMessage:
    """A text that is kept, and the step after which it was sent."""

    step: int
    section: Section


_Snapshot = tuple[dict[str, None], dict[str, None], list[PinnedMessage], dict[str, PinnedMessage]]


class PinnedContext:
    """Collects, from the events, what a summary must keep."""

    def __init__(self, conversation: Conversation) -> None:
        self.changed: dict[str, None] = {}
        """The files that `write` and `edit` changed, the latest last."""
        self.skills: dict[str, None] = {}
        """The skills that the model has read."""
        self._conversation = conversation
        self._requests: list[PinnedMessage] = []
        self._notes: dict[str, PinnedMessage] = {}
        self._snapshots: UndoSnapshots[_Snapshot] = UndoSnapshots()

    def observe(self, event: Event) -> None:
        if earlier := self._snapshots.snapshot_or_restore(event, self._copy):
            self.changed, self.skills, self._requests, self._notes = earlier
        step = self._conversation.step
        match event:
            case UserMessage():
                self._requests.append(PinnedMessage(step, Section(source="user", text=event.text)))
            case Note(source="user"):
                self._requests.append(PinnedMessage(step, Section(source="user", text=as_note(event.text))))
            case Note(topic=str(topic)) if event.source in _LASTING_SOURCES:
                self._notes[topic] = PinnedMessage(step, Section(source=event.source, text=as_note(event.text)))
            case FileSeen(changed=True):
                self.changed.pop(event.path, None)
                self.changed[event.path] = None
            case ToolResult():
                self.skills |= {path: None for path in sorted(excerpted_paths(event.text)) if path.endswith("SKILL.md")}
            case Response():
                paths = (viewed_path(part) for part in event.parts if isinstance(part, Call))
                self.skills |= {path: None for path in paths if path and path.endswith("SKILL.md")}

    def instructions(self, last_step: int) -> list[Section]:
        """Return the latest note on each lasting topic, of those sent up to a step."""
        return [note.section for note in self._notes.values() if note.step <= last_step]

    def requests(self, last_step: int, budget: int) -> tuple[list[Section], int]:
        """Return the user's messages up to a step that fit `budget` tokens, and how many were left out.

        The latest of all always stays. The first may take twice the budget, as it is usually the task.
        """
        messages = [each for each in self._requests if each.step <= last_step]
        sizes = [estimate_tokens(each.section.text) for each in messages]
        kept = set()
        if messages and messages[-1] is self._requests[-1]:
            kept.add(len(messages) - 1)
        if messages and sizes[0] <= 2 * budget:
            kept.add(0)
        budget -= sum(sizes[index] for index in kept)
        for index in reversed(range(len(messages))):
            if index not in kept and sizes[index] <= budget:
                kept.add(index)
                budget -= sizes[index]
        return [messages[index].section for index in sorted(kept)], len(messages) - len(kept)

    def _copy(self) -> _Snapshot:
        return dict(self.changed), dict(self.skills), list(self._requests), dict(self._notes)
