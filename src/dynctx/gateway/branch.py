"""One line of a conversation, mirrored in the context core, and the request that results from its folds."""

from collections import Counter
from datetime import UTC, datetime
from itertools import accumulate, count

from pydantic_core import to_json

from dynctx.context.compaction import FOLD
from dynctx.context.conversation import as_note
from dynctx.context.decisions import decide_fold
from dynctx.context.fold import Foldable
from dynctx.context.limits import ModelLimits
from dynctx.context.state import ContextState
from dynctx.events import (
    Charge,
    Event,
    Folded,
    Note,
    Notice,
    PromptSet,
    Response,
    Section,
    Text,
    ToolResult,
    Usage,
    UserMessage,
)
from dynctx.gateway.formats.base import Format, Json
from dynctx.gateway.outline import Outline
from dynctx.gateway.records import Record, Records
from dynctx.ledger.prices import price_list
from dynctx.providers.table import needs_its_reasoning
from dynctx.store.secrets import Secrets

_WINDOW = 10**7
"""The client keeps within the real window itself. Folds here are made only for their price."""


class Branch:
    """Follows the requests that each continue the last. Any other request gets a new branch, built from the records."""

    def __init__(self, outline: Outline, keys: Secrets) -> None:
        self._keys = keys
        has_long_cache = outline.format.has_long_cache(outline.body)
        self.state = ContextState(
            ModelLimits.sized(_WINDOW, _WINDOW, takes_images=True),
            price_list(outline.model, long_cache=has_long_cache),
            3600 if has_long_cache else outline.format.cache_seconds,
            "movable" if outline.format.marks_cache(outline.body) else "none",
        )
        self.model = outline.model
        self.hashes: list[str] = []
        self.tokens_hidden = 0
        """How much larger the request would be without our folds."""
        self.has_given_up = False
        self.has_explained = False
        self._notes: dict[int, str] = {}
        self._reasoning_from = 0
        """The first step whose reasoning is still sent."""
        self._has_a_bill = False
        self._rewritten: dict[int, tuple[list[Json], list[Json]]] = {}
        """By step, the messages as the client last sent them, and what we made of them."""
        body = outline.body
        prompt = [Section(source="tools", text=to_json(body.get("tools", "")).decode())]
        prompt.append(
            Section(source="prompt", text=to_json(body.get("system") or body.get("instructions", "")).decode())
        )
        keeps = needs_its_reasoning(outline.model)
        self.state.observe(
            PromptSet(model=self.model, strategies={}, instructions=prompt, tools=[], keeps_reasoning=keeps)
        )

    def leads_to(self, outline: Outline) -> bool:
        return outline.model == self.model and outline.hashes[: len(self.hashes)][-1:] == self.hashes[-1:]

    def catch_up(self, outline: Outline, records: Records) -> None:
        """Take in the exchanges that are new, each with what was decided and billed when it ended a request."""
        for step in range(len(self.hashes), len(outline.exchanges)):
            self._add_exchange(outline, step)
            self.hashes.append(outline.hashes[step])
            for record in records.at(outline.hashes[step]):
                self.apply(record)

    def apply(self, record: Record) -> None:
        state = self.state
        step = state.conversation.step
        before = state.size()
        if not record.billed:
            self._rewritten.clear()
        if record.pointers:
            state.observe(Folded(source=FOLD, pointers=record.pointers))
        if record.drops_reasoning or record.gives_up:
            state.observe(Notice(text="", drops_reasoning=True))
        if record.drops_reasoning or record.gives_up or (record.pointers and not state.conversation.keeps_reasoning):
            self._reasoning_from = step + 1
        if record.note:
            self._notes[step] = as_note(record.note)
            self.has_explained = True
            state.observe(Note(source=FOLD, text=record.note))
        self.tokens_hidden += before - state.size()
        if record.gives_up:
            self.has_given_up = True
            self.tokens_hidden = 0
        if record.billed and record.time:
            self._has_a_bill = True
            state.observe(Charge(usage=Usage(**record.billed.model_dump()), time=record.time))

    def parts_to_fold(self) -> list[Foldable]:
        """Return what to fold now. With no bill so far, the cache may well be warm, and its size is only a guess."""
        if self.has_given_up or not self._has_a_bill:
            return []
        return decide_fold(self.state, datetime.now(UTC))

    def request(self, outline: Outline) -> Json:
        """Return the body to send."""
        exchanges = [self._exchange_to_send(outline, step) for step in range(len(outline.exchanges))]
        body = outline.body | {outline.format.messages_field: [message for each in exchanges for message in each]}
        if self.has_given_up or not outline.format.marks_cache(body):
            return body
        ends = list(accumulate(map(len, exchanges)))
        return outline.format.with_breakpoints(body, [ends[step] for step in self.state.conversation.anchors])

    def _exchange_to_send(self, outline: Outline, step: int) -> list[Json]:
        messages = outline.exchanges[step]
        if step not in self._rewritten or self._rewritten[step][0] != messages:
            self._rewritten[step] = (messages, self._rewrite(outline.format, messages, step))
        return self._rewritten[step][1]

    def _rewrite(self, format: Format, messages: list[Json], step: int) -> list[Json]:
        if not self.has_given_up and (pointers := self.state.conversation.exchanges[step].folded):
            numbers = count()
            messages = [format.folded(message, pointers, numbers) for message in messages]
        if step < self._reasoning_from:
            kept = (format.without_reasoning(each) if format.is_models(each) else each for each in messages)
            messages = [message for message in kept if message]
        if step in self._notes and not self.has_given_up:
            messages = format.with_note(messages, self._notes[step])
        return messages

    def _add_exchange(self, outline: Outline, step: int) -> None:
        """Mirror a step, without any key in it. Calls that share an id are left out, as no pointer could name one."""
        contents = [outline.format.read(message) for message in outline.exchanges[step]]
        parts = [part for content in contents for part in content.parts]
        uses = Counter(part.id for part in parts if part.kind == "call")
        parts = [part for part in parts if part.kind != "call" or uses[part.id] == 1]
        names = {part.id: part.name for part in parts if part.kind == "call"}
        events: list[Event] = []
        if step:
            has_words = any(part.kind != "thinking" for part in parts)
            events.append(Response(parts=parts if has_words else [*parts, Text(text=".")]))
        for content in contents:
            results = ((call, text) for call, text in content.results.items() if call in names)
            events += [ToolResult(id=call, name=names[call], text=text) for call, text in results]
            events += [UserMessage(text=text) for text in content.said]
        for event in events:
            self.state.observe(self._keys.cleaned(event))
