"""Simulates one recorded run under one set of strategies. The decisions and the ledger are those of a real session."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

from dynctx.config.settings import Settings
from dynctx.context import compaction
from dynctx.context.conversation import parsed_arguments
from dynctx.context.decisions import decide_fold, decide_spill, decide_summary
from dynctx.context.fold import unescaped, visible_texts
from dynctx.context.limits import ModelLimits
from dynctx.context.misses import tokens_missed
from dynctx.context.state import ContextState
from dynctx.context.summary import still_too_large, summary_question
from dynctx.context.warming import WARM, refresh_interval, refresh_pays
from dynctx.errors import DynctxError
from dynctx.events import (
    Call,
    Charge,
    Checkpoint,
    Event,
    Folded,
    KeptOut,
    Note,
    Part,
    PromptSet,
    Response,
    Rewound,
    Section,
    Share,
    Summarised,
    Text,
    ToolResult,
    Usage,
    UserMessage,
)
from dynctx.lab.replay.billed import PricesOf, cache_seconds_of
from dynctx.lab.replay.look_backs import Hidden, LookBacks
from dynctx.lab.replay.recording import Recording, Step
from dynctx.ledger.cache import CacheModel
from dynctx.ledger.estimate import estimate_tokens
from dynctx.ledger.shares import Piece, apportion, charge_to
from dynctx.ledger.totals import Totals
from dynctx.previews.preview import preview, save_output
from dynctx.shell.plaintext import plain_text
from dynctx.strategies import outputs
from dynctx.tools.registry import TOOLS

ARMS = {
    "recorded": (),
    "outputs": ("outputs",),
    "fold": ("fold",),
    "warm": (WARM,),
    "1h cache": ("long_cache",),
    "all": ("outputs", "fold", "history", WARM),
}

_SUMMARY_TOKENS = 1000
_PROMPT_KEY = (-1, "", 0)


@dataclass
class Measures:
    """What the arm `recorded` works out from the file's own counts, for the other arms to use."""

    sizes: dict[tuple[int, str, int], int] = field(default_factory=dict)
    """Tokens by recorded step, key and position among that step's pieces."""
    shrinking: dict[int, float] = field(default_factory=dict)
    """For each step before which the agent dropped some of its history, the share that was left."""


@dataclass
class Outcome:
    """What a run would have used."""

    usage: Usage = field(default_factory=Usage)
    input_cost: float = 0
    look_backs: int = 0
    folds: int = 0
    summaries: int = 0
    refreshes: int = 0
    sizes: list[int] = field(default_factory=list)
    """The input tokens of each recorded step's request."""


class Simulation:
    """Feeds a recording's steps to the context core, and bills each request through a cache model."""

    def __init__(
        self, recording: Recording, arm: str, prices_of: PricesOf, window: int, measures: Measures, scratch: Path
    ) -> None:
        self._strategies = ARMS[arm]
        self._settings = Settings()
        self._recording = recording
        self._prices_of = prices_of
        self._measures = measures
        self._scratch = scratch
        self._has_long_cache = recording.has_long_cache or self._uses("long_cache")
        self._cache = CacheModel(3600 if self._has_long_cache else 300)
        limits = ModelLimits.sized(window, self._settings.inline_chars, takes_images=False)
        prices = prices_of(recording.model, self._has_long_cache)
        self._state = ContextState(limits, prices, self._cache.seconds, "movable")
        self._outcome = Outcome()
        self._totals = Totals()
        self._look_backs = LookBacks()
        self._step = recording.steps[0]
        self._now = next((step.time for step in recording.steps if step.time), datetime.now(UTC))
        self._unmeasured: dict[tuple[int, str, int], Piece] = {}
        self._forks: dict[int, tuple[Rewound, dict[tuple[int, str, int], Piece]]] = {}
        self._outputs = count(1)

    @property
    def _pieces(self) -> list[Piece]:
        return self._state.meter.window.pieces

    def run(self) -> Outcome:
        recording = self._recording
        self._emit(
            PromptSet(model="", strategies={}, instructions=[Section(source="prompt", text=recording.system)], tools=[])
        )
        self._look_backs.show([recording.system])
        self._unmeasured[_PROMPT_KEY] = self._pieces[0]
        fork_points = {step.follows for step in recording.steps}
        for number, step in enumerate(recording.steps, 1):
            if number - 1 in fork_points:
                self._mark_fork(number - 1)
            if step.follows in self._forks:
                self._rewind(step.follows)
            earlier = self._step
            self._step = step
            self._wait_for(step, earlier)
            self._state.prices = self._prices_of(step.model, self._has_long_cache)
            self._add_pieces(-number - 1, [UserMessage(text=text) for text in step.said])
            self._measure(number, step)
            self._shorten()
            for hidden in list(self._look_backs.needed_by(step.parts)):
                self._look_back(hidden)
            self._outcome.sizes.append(self._request(step.parts, self._known_to_be_cached(number, earlier)))
            self._add_pieces(number, self._events_of(step))
        self._outcome.usage = self._totals.usage()
        return self._outcome

    def _uses(self, strategy: str) -> bool:
        return strategy in self._strategies

    # The conversation.

    def _events_of(self, step: Step) -> list[Event]:
        """Return a recorded step's message and results, with the long ones spilled if the arm does that."""
        has_words = any(part.kind != "thinking" for part in step.parts)
        events: list[Event] = [Response(parts=step.parts if has_words else [*step.parts, Text(text=".")])]
        for call in (part for part in step.parts if isinstance(part, Call)):
            text = step.results.get(call.id, "")
            tool = TOOLS.get(self._recording.our_name_for(call.name))
            paged = bool(tool and tool.traits.paged)
            command = str((parsed_arguments(call.arguments) or {}).get("command", ""))
            if self._uses("outputs") and decide_spill(text, self._state.limits, paged=paged, command=command):
                short = self._spill(text)
                saved = max(0, estimate_tokens(text) - estimate_tokens(short))
                events.append(KeptOut(source="outputs", tokens=saved, id=call.id))
                text = short
            events.append(ToolResult(id=call.id, name=call.name, text=text))
        explanation = Note(source="outputs", text=outputs.EXPLANATION, topic="outputs")
        if any(isinstance(event, KeptOut) for event in events) and self._state.is_news(explanation):
            events.append(explanation)
        return events

    def _add_pieces(self, number: int, events: Sequence[Event]) -> None:
        """Emit recorded events, and note their pieces so that they get the sizes that the provider counted."""
        start = len(self._pieces)
        for event in events:
            self._emit(event)
        for index, piece in enumerate(self._pieces[start:]):
            if not (self._uses("outputs") and piece.source == "outputs"):
                self._unmeasured[number, piece.key, index] = piece

    def _spill(self, text: str) -> str:
        """Save a long result to a file, and return its preview."""
        self._look_backs.hide("outputs", [text])
        file = self._scratch / f"{next(self._outputs)}.txt"
        output = save_output(plain_text(text), file, self._settings.output_quota)
        return preview(output, lambda path: f"$CTX/outputs/{path.name}")

    def _mark_fork(self, number: int) -> None:
        checkpoint = Checkpoint(number=len(self._forks) + 1)
        self._emit(checkpoint)
        back = Rewound(checkpoint=checkpoint.number, step=self._state.conversation.step)
        self._forks[number] = (back, dict(self._unmeasured))

    def _rewind(self, number: int) -> None:
        back, unmeasured = self._forks[number]
        self._emit(back)
        self._unmeasured = {key: piece for key, piece in unmeasured.items() if key not in self._measures.sizes}
        self._look_backs.show([self._recording.system, *visible_texts(self._state.conversation)], only_these=True)

    def _measure(self, number: int, step: Step) -> None:
        """Give the new pieces the sizes that the provider counted, as the ledger does."""
        new = self._unmeasured
        self._unmeasured = {}
        measures = self._measures
        older = [piece for piece in self._pieces[1:] if piece not in new.values() and piece.source != compaction.FOLD]
        if not self._strategies and step.billed:
            weights = [piece.estimate for piece in new.values()]
            growth = step.billed.input_tokens - sum(piece.estimate for piece in self._pieces) + sum(weights)
            if _PROMPT_KEY in new:  # The file does not hold the prompt: it is all that the rest doesn't explain.
                weights[0] = max(1, growth - sum(weights[1:]))
            if growth < 0 and (history := sum(piece.estimate for piece in older)):
                measures.shrinking[number] = max(0, 1 + (growth - sum(weights)) / history)
                growth = sum(weights)
            measures.sizes.update(zip(new, apportion(max(0, growth), weights), strict=True) if new else ())
        if number in measures.shrinking:
            for piece in older:
                piece.estimate = piece.tokens = round(piece.estimate * measures.shrinking[number])
            self._state.meter.window.replace(self._pieces)
        for key, piece in new.items():
            piece.estimate = measures.sizes.get(key, piece.estimate)

    def _shorten(self) -> None:
        """Fold and summarise before a request, if the arm has those strategies and they decide to."""
        state = self._state
        if self._uses("fold"):
            facts = self._facts if self._uses("history") else None
            compaction.shorten(state, self._now, decide_fold(state, self._now), facts, self._emit)
        if self._uses("history") and (plan := decide_summary(state)):
            summary = self._summary() if plan.has_steps else state.remembered.summary
            compaction.summarise(state, plan, summary, self._facts(), self._emit, has_transcript=True)
            if problem := still_too_large(state):
                raise DynctxError(problem)

    def _facts(self) -> dict[str, list[str]]:
        return {"Skills in use, to read again as needed": list(self._state.pinned.skills)}

    def _look_back(self, hidden: Hidden) -> None:
        """Charge one more request, and the whole text read again."""
        self._count("look_backs")
        arguments = f'{{"path": "$CTX/{hidden.source}/1.md"}}'
        call = Call(id=f"look_{next(self._outputs)}", name="look", arguments=arguments, source=hidden.source)
        self._request([call])
        self._emit(Response(parts=[call]))
        self._emit(ToolResult(id=call.id, name=call.name, text=hidden.text[: self._state.limits.page_bytes]))

    # The cache and the bill.

    def _wait_for(self, step: Step, earlier: Step) -> None:
        """Let the time pass until a step's request, with refreshes meanwhile if the arm makes them."""
        until = step.time or self._now
        state = self._state
        gap = (until - self._now).total_seconds()
        if self._uses(WARM) and state.prices.rates and not step.is_copy:
            interval = refresh_interval(state.cache_seconds)
            is_users_turn = not any(isinstance(part, Call) for part in earlier.parts) or bool(step.said)
            tokens = state.last_usage.input_tokens
            for number in range(1, min(self._settings.warm_refreshes, int(gap // interval)) + 1):
                away = number * interval if is_users_turn else None
                if not refresh_pays(tokens, state.prices.rates, state.cache_seconds, away):
                    break
                self._keep_cache(self._now + timedelta(seconds=number * interval), tokens)
        was_hit = (
            step.billed
            and earlier.billed
            and step.billed.cache_read_tokens
            and not tokens_missed(earlier.billed, step.billed)
        )
        if was_hit and gap > cache_seconds_of(self._recording):  # The provider kept it for longer than it promises.
            self._keep_cache(until, 0)
        self._now = until

    def _keep_cache(self, time: datetime, tokens_paid: int) -> None:
        self._cache.refresh(time.timestamp())
        read = Share(input_tokens=tokens_paid, cache_read_tokens=tokens_paid)
        usage = charge_to(WARM, read, self._state.prices) if tokens_paid else Usage()
        if tokens_paid:
            self._count("refreshes")
        self._emit(Charge(usage=usage, aside=True, keeps_cache=True, time=time))

    def _known_to_be_cached(self, number: int, earlier: Step) -> int:
        """Return how much the file shows to have been in the cache for reasons outside this conversation.

        Other sessions keep the start of the prompt alive, which shows in the first request and after an expiry.
        """
        step = self._step
        is_first = number == 1 or step.follows == 0 or step.model != earlier.model
        if step.billed and (is_first or self._state.seconds_unused(self._now) > self._state.cache_seconds):
            return (
                step.billed.cache_read_tokens
                if is_first
                else min(step.billed.cache_read_tokens, self._pieces[0].estimate)
            )
        return 0

    def _bill(self, more: Sequence[tuple[Hashable, int]] = ()) -> Share:
        """Send the next request through the cache, with its breakpoints, and with `more` blocks at its end."""
        prompt, *rest = self._pieces
        blocks = [(self._step.model, prompt.estimate), *((each, each.estimate) for each in rest)]
        anchors = self._state.conversation.anchors if self._uses("fold") else ()
        breakpoints = [1, *(sum(piece.step <= anchor for piece in self._pieces) for anchor in anchors)]
        return self._cache.bill([*blocks, *more], breakpoints, self._now.timestamp())

    def _request(self, parts: Sequence[Part], cached: int = 0) -> int:
        """Bill a request in which the model wrote `parts`, and return its size."""
        totals = self._bill()
        read = min(totals.input_tokens, max(totals.cache_read_tokens, cached))
        written = max(0, totals.cache_write_tokens + totals.cache_read_tokens - read)
        output = sum(estimate_tokens(part.arguments if isinstance(part, Call) else part.text) for part in parts)
        totals = Share(
            input_tokens=totals.input_tokens, cache_read_tokens=read, cache_write_tokens=written, output_tokens=output
        )
        self._emit(Charge(usage=self._state.meter.charge(totals, parts, self._state.prices), time=self._now))
        return totals.input_tokens

    def _summary(self) -> str:
        """Bill a request for a summary, and return one of a usual length that keeps no name."""
        window = self._state.limits.window
        question = summary_question(window)
        length = min(_SUMMARY_TOKENS, window // 10)
        totals = self._bill([(question, estimate_tokens(question))]).model_copy(update={"output_tokens": length})
        self._emit(Charge(usage=charge_to(compaction.HISTORY, totals, self._state.prices), aside=True, time=self._now))
        return " ".join(["word"] * length)

    def _count(self, what: str) -> None:
        if not self._step.is_copy:
            setattr(self._outcome, what, getattr(self._outcome, what) + 1)

    def _emit(self, event: Event) -> None:
        if isinstance(event, Folded | Summarised):
            self._compact(event)
            return
        self._state.observe(event)
        if not self._step.is_copy:
            self._totals.observe(event)
            if isinstance(event, Charge):
                self._outcome.input_cost += (self._state.prices.cost(event.usage) or (0, 0))[0]
        if not (self._uses("fold") or self._uses("outputs")):
            return
        if isinstance(event, Response):
            self._look_backs.show(unescaped(p.arguments) if isinstance(p, Call) else p.text for p in event.parts)
        elif isinstance(event, ToolResult | UserMessage):
            self._look_backs.show([event.text])

    def _compact(self, event: Folded | Summarised) -> None:
        """Apply a fold or a summary, and note what it hides."""
        before = set(visible_texts(self._state.conversation))
        self._state.observe(event)
        after = list(visible_texts(self._state.conversation))
        is_fold = isinstance(event, Folded) or event.is_collapse
        self._count("folds" if is_fold else "summaries")
        self._look_backs.hide(compaction.FOLD if is_fold else compaction.HISTORY, sorted(before - set(after)))
        self._look_backs.show([self._recording.system, *after], only_these=True)
