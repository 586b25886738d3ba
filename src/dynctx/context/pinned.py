"""What must outlive every summary word for word, and a summary that needs no model."""

import re
from dataclasses import dataclass

from dynctx.context.conversation import Conversation, as_note
from dynctx.context.fold import viewed_path
from dynctx.events import Call, Event, FileSeen, Note, Response, Section, Text, UserMessage
from dynctx.events.undo import UndoSnapshots
from dynctx.ledger.estimate import estimate_tokens

_LASTING_SOURCES = ("instructions", "prompt", "plan")
_MOST_LISTED = 60
_MECHANICAL = "No model summarised the steps since. Only the latest are listed:"


@dataclass(frozen=True)
class _Said:
    step: int
    section: Section


class PinnedContext:
    def __init__(self, conversation: Conversation) -> None:
        self.changed: dict[str, None] = {}
        """The files that `write` and `edit` changed, the latest last."""
        self.skills: dict[str, None] = {}
        self._conversation = conversation
        self._requests: list[_Said] = []
        self._notes: dict[str, _Said] = {}
        self._snapshots: UndoSnapshots[tuple[dict[str, None], dict[str, None], list[_Said], dict[str, _Said]]] = (
            UndoSnapshots()
        )

    def observe(self, event: Event) -> None:
        if state := self._snapshots.snapshot_or_restore(
            event, lambda: ({**self.changed}, {**self.skills}, [*self._requests], {**self._notes})
        ):
            self.changed, self.skills, self._requests, self._notes = state
        step = self._conversation.step
        match event:
            case UserMessage():
                self._requests.append(_Said(step, Section(source="user", text=event.text)))
            case Note(source="user"):
                self._requests.append(_Said(step, Section(source="user", text=as_note(event.text))))
            case Note(topic=str(topic)) if event.source in _LASTING_SOURCES:
                self._notes[topic] = _Said(step, Section(source=event.source, text=as_note(event.text)))
            case FileSeen(changed=True):
                self.changed.pop(event.path, None)
                self.changed[event.path] = None
            case Response():
                paths = (viewed_path(part) for part in event.parts if isinstance(part, Call))
                self.skills |= {path: None for path in paths if path and path.endswith("SKILL.md")}

    def instructions(self, last_step: int) -> list[Section]:
        return [said.section for said in self._notes.values() if said.step <= last_step]

    def requests(self, last_step: int, budget: int) -> tuple[list[Section], int]:
        """Those up to a step, and how many had to be left out.

        The latest of all always stays. The first may take twice the budget, as it is usually the task.
        """
        said = [each for each in self._requests if each.step <= last_step]
        sizes = [estimate_tokens(each.section.text) for each in said]
        kept = {len(said) - 1} if said and said[-1] is self._requests[-1] else set()
        kept |= {0} if said and sizes[0] <= 2 * budget else set()
        budget -= sum(sizes[index] for index in kept)
        for index in reversed(range(len(said))):
            if index not in kept and sizes[index] <= budget:
                kept.add(index)
                budget -= sizes[index]
        return [said[index].section for index in sorted(kept)], len(said) - len(kept)


def listed(items: list[str]) -> str:
    return ", ".join(items[-_MOST_LISTED:]) + f" and {len(items) - _MOST_LISTED} more" * (len(items) > _MOST_LISTED)


def fallback_summary(conversation: Conversation, last_step: int, earlier: str, budget: int) -> str:
    """A line for each of the latest steps, after as much of the `earlier` summary as leaves them half the room."""
    earlier = _brief(earlier.partition(_MECHANICAL)[0], budget * 3 // 2)
    lines: list[str] = []
    budget -= estimate_tokens(earlier)
    for exchange in reversed([each for each in conversation.exchanges[1:] if each.step <= last_step]):
        parts = exchange.response.parts if exchange.response else ()
        words = [_brief(part.text, 160) for part in parts if isinstance(part, Text)]
        for call in exchange.calls:
            result = exchange.results.get(call.id)
            words.append(f"{call.name} {_brief(call.arguments, 100)} -> {_brief(result.text, 60) if result else '?'}")
        line = f"Step {exchange.step}: {' '.join(words)}"
        if (budget := budget - estimate_tokens(line)) < 0:
            break
        lines.insert(0, line)
    return "\n".join([earlier, _MECHANICAL, *lines]).strip()


def last_results(conversation: Conversation, budget: int) -> list[str]:
    """For a step that is too long to keep: the model may never have seen it answered, and must not just repeat it."""
    last = conversation.exchanges[-1]
    results = [(call, result) for call in last.calls if (result := last.results.get(call.id))]
    each = 2 * budget // max(1, len(results))
    lines = [
        f"{call.name} {_brief(call.arguments, min(200, each))} -> {_brief(result.text, each)}"
        for call, result in results
    ]
    opening = f"Step {last.step} ran, but its results were too long to keep. Ask for less at a time. They began:"
    return ["\n".join([opening, *lines])] if lines else []


def _brief(text: str, most: int) -> str:
    line = re.sub(r"\s+", " ", text[: most * 3]).strip()
    return line if len(line) <= most else f"{line[:most]}…"
