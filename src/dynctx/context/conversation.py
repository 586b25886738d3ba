"""The model's history, as a fold over events.

A live session and a resumed one build it in the same way from the same events, which is why a resumed
request begins with the last one, byte for byte.
"""

import json
from dataclasses import dataclass, field, replace
from typing import Any

from dynctx.events import (
    Call,
    Event,
    Folded,
    Image,
    Note,
    Notice,
    OutputOpened,
    Part,
    PromptSet,
    Response,
    RunStarted,
    Summarised,
    Thinking,
    ToolResult,
    ToolStarted,
    UserMessage,
)
from dynctx.events.undo import UndoSnapshots


@dataclass
class Exchange:
    """A message of the model's, and everything sent in answer. The first exchange has only the answer."""

    step: int = 0
    response: Response | None = None
    results: dict[str, ToolResult] = field(default_factory=dict)
    texts: list[list[str | Image]] = field(default_factory=lambda: [[]])
    """Notes, user messages and their images, in one group for each run."""
    folded: dict[str, str] = field(default_factory=dict)
    """What is sent in the place of its parts, by their keys."""

    @property
    def parts(self) -> list[Part]:
        return self.response.parts if self.response else []

    @property
    def calls(self) -> list[Call]:
        return [part for part in self.parts if isinstance(part, Call)]

    def copy(self) -> "Exchange":
        texts = [list(group) for group in self.texts]
        return replace(self, results=dict(self.results), texts=texts, folded=dict(self.folded))


_Snapshot = tuple[PromptSet | None, list[Exchange], int, tuple[int, ...]]


class Conversation:
    """The prompt and the exchanges that the next request is made of."""

    def __init__(self) -> None:
        self.prompt: PromptSet | None = None
        self.exchanges = [Exchange()]
        self.step = 0
        self.prefix_breaks = 0
        """How often a request has had to begin otherwise than the one before it."""
        self.anchors: tuple[int, ...] = (0,)
        """The steps at whose ends requests have a cache breakpoint.

        The last is where the next fold will start. The one before it is where the last fold started, which the request
        after that fold has to name in order to read the cache up to there.
        """
        self.started: dict[str, int | None] = {}
        """The last message's calls that began to run, each with the number of its output file if it has one."""
        self._snapshots: UndoSnapshots[_Snapshot] = UndoSnapshots()

    def observe(self, event: Event) -> None:
        if earlier := self._snapshots.snapshot_or_restore(event, self._copy):
            self.prompt, self.exchanges, self.step, self.anchors = earlier
            self._break_prefix()
        last = self.exchanges[-1]
        match event:
            case PromptSet():
                if self.prompt and self.prompt.model != event.model:
                    self._drop_reasoning()
                self.prompt = event
                self._break_prefix()
            case Notice(drops_reasoning=True):
                self._drop_reasoning()
                self._break_prefix()
            case Folded():
                self._move_anchors([pointer.step for pointer in event.pointers])
                for pointer in event.pointers:
                    if exchange := self.at(pointer.step):
                        exchange.folded[pointer.key] = pointer.text
                self._break_prefix()
            case Summarised():
                kept = [exchange for exchange in self.exchanges[1:] if exchange.step > event.last_step]
                self.exchanges = [Exchange(texts=[[section.text for section in event.sections], []]), *kept]
                last_folded = [exchange.step for exchange in kept if exchange.folded][-1:]
                self.anchors = (0, *last_folded)
                self._break_prefix()
            case RunStarted():
                last.texts.append([])
            case UserMessage():
                last.texts[-1] += [event.text, *event.images]
            case Note():
                last.texts[-1].append(as_note(event.text))
            case Response() if event.is_step:
                self.step += 1
                self.exchanges.append(Exchange(self.step, event))
                self.started = {}
            case ToolStarted():
                self.started[event.id] = None
            case OutputOpened(id=str(call_id)):
                self.started[call_id] = event.number
            case ToolResult():
                last.results.setdefault(event.id, event)

    def at(self, step: int) -> Exchange | None:
        """Return the exchange of a step, or None if a summary has replaced it."""
        index = len(self.exchanges) - 1 - (self.step - step)
        return self.exchanges[index] if 0 < index < len(self.exchanges) else None

    def unanswered(self) -> list[Call]:
        """Return the calls of the last message that have no result yet."""
        last = self.exchanges[-1]
        return [call for call in last.calls if call.id not in last.results]

    def _copy(self) -> _Snapshot:
        return self.prompt, [exchange.copy() for exchange in self.exchanges], self.step, self.anchors

    @property
    def keeps_reasoning(self) -> bool:
        """Whether thinking outlasts a change to the prefix. Most providers bind it to everything before it."""
        return bool(self.prompt and self.prompt.keeps_reasoning)

    @property
    def has_reasoning(self) -> bool:
        return any(isinstance(part, Thinking) for exchange in self.exchanges for part in exchange.parts)

    def _move_anchors(self, folded: list[int]) -> None:
        if not folded:
            return
        thinking = (each.step for each in self.exchanges if any(isinstance(part, Thinking) for part in each.parts))
        first_change = min([*folded, *(() if self.keeps_reasoning else thinking)])
        still_cached = [anchor for anchor in self.anchors if anchor < first_change][-1:] or [0]
        self.anchors = (*still_cached, max(*folded, self.anchors[-1]))

    def _break_prefix(self) -> None:
        self.prefix_breaks += 1
        if not self.keeps_reasoning:
            self._drop_reasoning()

    def _drop_reasoning(self) -> None:
        """Drop all thinking, and the ids that are bound to it."""
        for exchange in self.exchanges:
            response = exchange.response
            if response and any(part.item_id or isinstance(part, Thinking) for part in response.parts):
                kept = (part for part in response.parts if not isinstance(part, Thinking))
                parts = [part.model_copy(update={"item_id": None}) for part in kept]
                exchange.response = response.model_copy(update={"parts": parts})


def as_note(text: str) -> str:
    """Mark a text as the harness's, so that the model can tell it from the user's words."""
    return f"<note>{text}</note>"


def parsed_arguments(text: str) -> dict[str, Any] | None:
    """Return a call's arguments, or None unless the model wrote a JSON object."""
    try:
        arguments = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return arguments if isinstance(arguments, dict) else None
