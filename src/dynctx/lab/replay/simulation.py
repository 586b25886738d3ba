"""Simulates one recorded run under one set of strategies. The decisions and the ledger are those of a real session."""

import tempfile
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from dynctx.config.settings import Settings
from dynctx.context import compaction
from dynctx.context.conversation import parsed_arguments
from dynctx.context.decisions import decide_fold, decide_spill, decide_summary
from dynctx.context.fold import unescaped, visible_texts
from dynctx.context.identifiers import names_in
from dynctx.context.limits import ModelLimits
from dynctx.context.state import ContextState
from dynctx.context.summary import still_too_large, summary_question
from dynctx.errors import DynctxError
from dynctx.events import (
    Call,
    Charge,
    Event,
    Folded,
    KeptOut,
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
from dynctx.previews.preview import preview, save_output
from dynctx.shell.plaintext import plain_text
from dynctx.strategies import history, outputs
from dynctx.tools.registry import TOOLS

ARMS = {
    "recorded": (),
    "outputs": ("outputs",),
    "fold": ("fold",),
    "all": ("outputs", "fold", "history"),
}

_INSTRUCTIONS = {"outputs": outputs.INSTRUCTIONS, "history": history.INSTRUCTIONS}
_SUMMARY_TOKENS = 1000
_PROMPT_KEY = (-1, "", 0)

Sizes = dict[tuple[int, str, int], int]
"""Tokens by recorded step, key and position among that step's pieces."""


@dataclass(frozen=True)
class Outcome:
    """What a run would have used."""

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


def simulate(recording: Recording, arm: str, prices: PriceList, window: int, sizes: Sizes) -> Outcome:
    """Play a run again. The arm `recorded` fills in `sizes` from the file's own counts, and the others use them."""
    with tempfile.TemporaryDirectory(prefix="dynctx-replay-") as scratch:
        return _Simulation(recording, arm, prices, window, sizes, Path(scratch)).run()


class _Simulation:
    """Feeds a recording's steps to the context core, and bills each request through a cache model."""

    def __init__(
        self, recording: Recording, arm: str, prices: PriceList, window: int, sizes: Sizes, scratch: Path
    ) -> None:
        self._settings = Settings()
        limits = ModelLimits.sized(window, self._settings.inline_chars, takes_images=False)
        self._state = ContextState(limits, prices, recording.cache_seconds)
        self._recording = recording
        self._sizes = sizes
        self._scratch = scratch
        self._strategies = ARMS[arm]
        self._cache = CacheModel()
        self._totals = Totals()
        self._now = next((step.time for step in recording.steps if step.time), datetime.now(UTC))
        self._hidden: list[_Hidden] = []
        self._visible: set[str] = set(names_in(recording.system))
        self._unmeasured: dict[tuple[int, str, int], Piece] = {}
        self._replaced_pieces: list[Piece] = []
        """The cache knows pieces by identity, so they are kept alive."""
        self._tool_changes = 0
        self._look_backs = 0
        self._folds = 0
        self._summaries = 0
        self._spills = 0
        first = recording.steps[0].billed
        self._warm = first.cache_read_tokens if first else 0
        """The start of the prompt that earlier sessions had left in the cache."""

    @property
    def _pieces(self) -> list[Piece]:
        return self._state.meter.window.pieces

    def run(self) -> Outcome:
        instructions = [Section(source="prompt", text=self._recording.system)]
        instructions += [Section(source=name, text=text) for name, text in _INSTRUCTIONS.items() if self._uses(name)]
        self._emit(PromptSet(model="", strategies={}, instructions=instructions, tools=[]))
        self._unmeasured[_PROMPT_KEY] = self._pieces[0]
        self._cache.bill([("warm", self._warm)])
        self._add(0, Step(said=self._recording.opening))
        for number, step in enumerate(self._recording.steps, 1):
            if step.time and (step.time - self._now).total_seconds() > self._state.cache_seconds:
                self._cache.expire()
            self._now = step.time or self._now
            self._measure(step)
            self._shorten()
            for hidden in list(self._needed_by(step)):
                self._look_back(hidden)
            self._request(step.parts)
            self._add(number, step)
        return Outcome(self._totals.usage(), self._look_backs, self._folds, self._summaries)

    def _uses(self, strategy: str) -> bool:
        return strategy in self._strategies

    def _shorten(self) -> None:
        """Fold and summarise before a request, if the arm has those strategies and they decide to."""
        state = self._state
        if self._uses("fold") and (parts := decide_fold(state, self._now)):
            compaction.fold(state, parts, self._emit)
        if self._uses("history") and (plan := decide_summary(state)):
            summary = self._summary() if plan.has_steps else state.remembered.summary
            facts = {"Skills in use, to read again as needed": list(state.pinned.skills)}
            compaction.summarise(state, plan, summary, facts, self._emit, has_transcript=True)
            if problem := still_too_large(state):
                raise DynctxError(problem)

    def _add(self, number: int, step: Step) -> None:
        """Append a recorded step's message, its results and what the user said next."""
        start = len(self._pieces)
        self._emit(Response(parts=step.parts))
        for call in (part for part in step.parts if isinstance(part, Call)):
            text = step.results.get(call.id, "")
            tool = TOOLS.get(self._recording.our_name_for(call.name))
            paged = bool(tool and tool.traits.paged)
            command = str((parsed_arguments(call.arguments) or {}).get("command", ""))
            if self._uses("outputs") and decide_spill(text, self._state.limits, paged=paged, command=command):
                text = self._spill(text, call.id)
            self._emit(ToolResult(id=call.id, name=call.name, text=text))
        for text in step.said:
            self._emit(UserMessage(text=text))
        if step.changes_tools:
            self._tool_changes += 1
        for index, piece in enumerate(self._pieces[start:]):
            if not (self._uses("outputs") and piece.source == "outputs"):
                self._unmeasured[number, piece.key, index] = piece

    def _spill(self, text: str, call_id: str) -> str:
        """Save a long result to a file, and return its preview."""
        self._hidden.append(_Hidden("outputs", text, set(names_in(text))))
        self._spills += 1
        output = save_output(plain_text(text), self._scratch / f"{self._spills}.txt", self._settings.output_quota)
        short = preview(output, lambda path: f"$CTX/outputs/{path.name}")
        self._emit(KeptOut(source="outputs", tokens=max(0, estimate_tokens(text) - estimate_tokens(short)), id=call_id))
        return short

    def _measure(self, step: Step) -> None:
        """Give the new pieces the sizes that the provider counted, as the ledger does."""
        new = self._unmeasured
        self._unmeasured = {}
        if not self._strategies and step.billed:
            growth = step.billed.input_tokens - sum(self._sizes.values())
            weights = [piece.estimate for piece in new.values()]
            if _PROMPT_KEY in new:  # The file does not hold the prompt: it is all that the rest doesn't explain.
                weights[0] = max(1, growth - sum(weights[1:]))
            self._sizes.update(zip(new, apportion(growth, weights) if growth > 0 else weights, strict=True))
        for key, piece in new.items():
            piece.estimate = self._sizes.get(key, piece.estimate)

    def _blocks(self) -> list[tuple[Hashable, int]]:
        """Return the next request as the cache sees it: each stretch's identity and its tokens."""
        prompt, *rest = self._pieces
        warm = min(self._warm, prompt.estimate)
        return [("warm", warm), (self._tool_changes, prompt.estimate - warm), *((id(p), p.estimate) for p in rest)]

    def _request(self, parts: Sequence[Part]) -> None:
        """Bill a request in which the model wrote `parts`."""
        shared = 1 if self._warm else 1 + sum(piece.step < 0 for piece in self._pieces)
        written = sum(estimate_tokens(part.arguments if isinstance(part, Call) else part.text) for part in parts)
        totals = self._cache.bill(self._blocks(), shared).model_copy(update={"output_tokens": written})
        self._emit(Charge(usage=self._state.meter.charge(totals, parts, self._state.prices), time=self._now))

    def _needed_by(self, step: Step) -> Iterator[_Hidden]:
        """Yield the hidden texts that hold a name which this step's calls use and the context no longer shows."""
        calls = (unescaped(part.arguments) for part in step.parts if isinstance(part, Call))
        missing = {name for arguments in calls for name in names_in(arguments)} - self._visible
        while missing and self._hidden:
            best = max(reversed(self._hidden), key=lambda hidden: len(hidden.names & missing))
            if not best.names & missing:
                return
            missing -= best.names
            yield best

    def _look_back(self, hidden: _Hidden) -> None:
        """Charge one more request, and the whole text read again."""
        self._look_backs += 1
        arguments = f'{{"path": "$CTX/{hidden.source}/1.md"}}'
        call = Call(id=f"look_{self._look_backs}", name="look", arguments=arguments, source=hidden.source)
        self._request([call])
        self._emit(Response(parts=[call]))
        self._emit(ToolResult(id=call.id, name=call.name, text=hidden.text[: self._state.limits.page_bytes]))

    def _summary(self) -> str:
        """Bill a request for a summary, and return one of a usual length that keeps no name."""
        window = self._state.limits.window
        question = summary_question(window)
        length = min(_SUMMARY_TOKENS, window // 10)
        totals = self._cache.bill([*self._blocks(), (question, estimate_tokens(question))])
        usage = charge_to(compaction.HISTORY, totals.model_copy(update={"output_tokens": length}), self._state.prices)
        self._emit(Charge(usage=usage, aside=True, time=self._now))
        return " ".join(["word"] * length)

    def _emit(self, event: Event) -> None:
        if isinstance(event, Folded | Summarised):
            self._compact(event)
            return
        self._state.observe(event)
        self._totals.observe(event)
        if isinstance(event, Response):
            texts = (unescaped(part.arguments) if isinstance(part, Call) else part.text for part in event.parts)
            self._visible.update(name for text in texts for name in names_in(text))
        elif isinstance(event, ToolResult | UserMessage):
            self._visible.update(names_in(event.text))

    def _compact(self, event: Folded | Summarised) -> None:
        """Apply a fold or a summary, and note what it hides."""
        before = set(visible_texts(self._state.conversation))
        self._replaced_pieces += self._pieces
        self._state.observe(event)
        after = list(visible_texts(self._state.conversation))
        if isinstance(event, Folded):
            self._folds += 1
            source = compaction.FOLD
        else:
            self._summaries += 1
            source = compaction.HISTORY
        self._hidden += [_Hidden(source, text, set(names_in(text))) for text in sorted(before - set(after))]
        self._visible = {name for text in (self._recording.system, *after) for name in names_in(text)}
