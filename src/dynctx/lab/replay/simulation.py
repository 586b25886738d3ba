"""One recorded run under one set of strategies. The strategies, the conversation and the ledger are the real ones."""

import tempfile
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from dynctx.config.settings import Settings
from dynctx.context.fold import visible_texts
from dynctx.context.identifiers import names_in
from dynctx.events import (
    Call,
    Charge,
    Event,
    Folded,
    Part,
    PromptSet,
    Response,
    Section,
    Summarised,
    ToolResult,
    Usage,
    UserMessage,
)
from dynctx.lab.replay.recording import Recording, Step
from dynctx.ledger.cache import CacheModel
from dynctx.ledger.estimate import estimate_tokens
from dynctx.ledger.prices import PriceList
from dynctx.ledger.shares import Piece, apportion, charge_to
from dynctx.ledger.totals import Totals
from dynctx.session.session import Reader, Session
from dynctx.store.secrets import Secrets
from dynctx.store.sessions import SessionFolder
from dynctx.strategies.fold import Fold
from dynctx.strategies.history import History
from dynctx.strategies.outputs import Outputs

ARMS = {
    "recorded": (),
    "outputs": (Outputs,),
    "fold": (Fold,),
    "all": (Outputs, Fold, History),
}

_PAGED = ("read", "grep", "glob")
_SUMMARY_TOKENS = 1000

Sizes = dict[tuple[int, str, int], int]
"""Tokens by recorded step, key and position among that step's pieces of the same key."""


@dataclass(frozen=True)
class Outcome:
    usage: Usage
    look_backs: int
    folds: int
    summaries: int


@dataclass
class _Hidden:
    """Text that the arm took out of the context, and the model may need after all."""

    source: str
    text: str
    names: set[str]


async def simulate(recording: Recording, arm: str, prices: PriceList, window: int, sizes: Sizes) -> Outcome:
    """The arm `recorded` fills in `sizes` from the file's own token counts, and the others use them."""
    with tempfile.TemporaryDirectory(prefix="dynctx-replay-") as scratch:
        return await _Simulation(recording, arm, prices, window, sizes, Path(scratch).resolve()).run()


class _Simulation:
    def __init__(
        self, recording: Recording, arm: str, prices: PriceList, window: int, sizes: Sizes, root: Path
    ) -> None:
        settings = Settings(isolated=True)
        reader = Reader.sized(window, settings.inline_chars, takes_images=False)
        self._session = session = Session(root, SessionFolder(root), settings, reader, prices, Secrets({}), None)
        self._recording = recording
        self._sizes = sizes
        self._strategies = [kind() for kind in ARMS[arm]]
        self._cache = CacheModel()
        self._totals = Totals()
        self._now = next((step.time for step in recording.steps if step.time), datetime.now(UTC))
        self._hidden: list[_Hidden] = []
        self._visible: set[str] = set(names_in(recording.system))
        self._unmeasured: dict[tuple[int, str, int], Piece] = {}
        self._alive: list[Piece] = []
        self._tool_changes = self._look_backs = self._folds = self._summaries = 0
        first = recording.steps[0].billed
        self._warm = first.cache_read_tokens if first else 0
        """The start of the prompt that earlier sessions had left in the cache."""
        session.clock, session.cache_seconds = lambda: self._now, recording.cache_seconds
        session.ask_aside = self._summarise
        session.subscribe(self._observe)
        for strategy in self._strategies:
            strategy.session = session

    async def run(self) -> Outcome:
        session = self._session
        own = [
            Section(source=s.name, text=text) for s in self._strategies if isinstance(text := s.get_instructions(), str)
        ]
        prompt = [Section(source="prompt", text=self._recording.system)]
        session.emit(PromptSet(model="", strategies={}, instructions=prompt + own, tools=[]))
        self._unmeasured[-1, "", 0] = session.meter.window.pieces[0]
        self._cache.bill([("warm", self._warm)])
        await self._add(0, Step(said=self._recording.opening))
        for number, step in enumerate(self._recording.steps, 1):
            if step.time and (step.time - self._now).total_seconds() > session.cache_seconds:
                self._cache.expire()
            self._now = step.time or self._now
            self._measure(step)
            for strategy in self._strategies:
                await strategy.before_step()
            for hidden in list(self._needed_by(step)):
                self._look_back(hidden)
            self._request(step.parts)
            await self._add(number, step)
        return Outcome(self._totals.usage(), self._look_backs, self._folds, self._summaries)

    async def _add(self, number: int, step: Step) -> None:
        session = self._session
        start = len(session.meter.window.pieces)
        session.emit(Response(parts=step.parts))
        outputs = next((strategy for strategy in self._strategies if isinstance(strategy, Outputs)), None)
        for call in (part for part in step.parts if isinstance(part, Call)):
            text = step.results.get(call.id, "")
            if outputs and len(text) > session.reader.inline_chars and call.name.lower() not in _PAGED:
                self._hidden.append(_Hidden(outputs.name, text, set(names_in(text))))
                text = await outputs.shorten(text, call.id)
            session.emit(ToolResult(id=call.id, name=call.name, text=text))
        for text in step.said:
            session.emit(UserMessage(text=text))
        self._tool_changes += step.changes_tools
        for index, piece in enumerate(session.meter.window.pieces[start:]):
            if not (outputs and piece.source == outputs.name):
                self._unmeasured[number, piece.key, index] = piece

    def _measure(self, step: Step) -> None:
        """Give the new pieces the sizes that the provider counted, as the ledger does."""
        new, self._unmeasured = self._unmeasured, {}
        if not self._strategies and step.billed:
            growth = step.billed.input_tokens - sum(self._sizes.values())
            weights = [piece.estimate for piece in new.values()]
            if (-1, "", 0) in new:  # The file does not hold the prompt: it is all that the rest doesn't explain.
                weights[0] = max(1, growth - sum(weights[1:]))
            self._sizes.update(zip(new, apportion(growth, weights) if growth > 0 else weights, strict=True))
        for key, piece in new.items():
            piece.estimate = self._sizes.get(key, piece.estimate)

    def _blocks(self) -> list[tuple[Hashable, int]]:
        prompt, *rest = self._session.meter.window.pieces
        warm = min(self._warm, prompt.estimate)
        return [("warm", warm), (self._tool_changes, prompt.estimate - warm), *((id(p), p.estimate) for p in rest)]

    def _request(self, parts: Sequence[Part]) -> None:
        session = self._session
        shared = 1 if self._warm else 1 + sum(piece.step < 0 for piece in session.meter.window.pieces)
        written = sum(estimate_tokens(part.arguments if isinstance(part, Call) else part.text) for part in parts)
        totals = self._cache.bill(self._blocks(), shared).model_copy(update={"output_tokens": written})
        session.emit(Charge(usage=session.meter.charge(totals, parts, session.prices), time=self._now))

    def _needed_by(self, step: Step) -> Iterator[_Hidden]:
        """The hidden texts that hold a name which this step's calls use and the context no longer shows."""
        calls = (part.arguments.replace("\\n", " ") for part in step.parts if isinstance(part, Call))
        missing = {name for arguments in calls for name in names_in(arguments)} - self._visible
        while missing and (best := max(reversed(self._hidden), key=lambda h: len(h.names & missing), default=None)):
            if not best.names & missing:
                return
            missing -= best.names
            yield best

    def _look_back(self, hidden: _Hidden) -> None:
        """One more request, and the whole text read again."""
        self._look_backs += 1
        arguments = f'{{"path": "$CTX/{hidden.source}/1.md"}}'
        call = Call(id=f"look_{self._look_backs}", name="look", arguments=arguments, source=hidden.source)
        self._request([call])
        self._session.emit(Response(parts=[call]))
        self._session.emit(ToolResult(id=call.id, name=call.name, text=hidden.text[: self._session.reader.page_bytes]))

    async def _summarise(self, source: str, text: str, *, whole: bool) -> str:
        """Billed as a real request. It is of a usual length, and keeps no name."""
        length = min(_SUMMARY_TOKENS, self._session.reader.window // 10)
        totals = self._cache.bill([*self._blocks(), (text, estimate_tokens(text))])
        usage = charge_to(source, totals.model_copy(update={"output_tokens": length}), self._session.prices)
        self._session.emit(Charge(usage=usage, aside=True, time=self._now))
        return "word " * length

    def _observe(self, event: Event) -> None:
        session = self._session
        compacts = isinstance(event, Folded | Summarised)
        before = set(visible_texts(session.conversation)) if compacts else set()
        self._alive += session.meter.window.pieces if compacts else []  # The cache knows pieces by identity.
        for observer in (session.observe, self._totals.observe, *(each.observe for each in self._strategies)):
            observer(event)
        match event:
            case Folded() | Summarised():
                self._folds += isinstance(event, Folded)
                self._summaries += isinstance(event, Summarised)
                after = list(visible_texts(session.conversation))
                source = event.source if isinstance(event, Folded) else History.name
                self._hidden += [_Hidden(source, text, set(names_in(text))) for text in sorted(before - set(after))]
                self._visible = {name for text in (self._recording.system, *after) for name in names_in(text)}
            case Response():
                texts = (p.arguments.replace("\\n", " ") if isinstance(p, Call) else p.text for p in event.parts)
                self._visible.update(name for text in texts for name in names_in(text))
            case ToolResult() | UserMessage():
                self._visible.update(names_in(event.text))
