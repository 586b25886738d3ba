"""Carrying out a decision: the events that a fold or a summary consists of."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime

from dynctx.context.decisions import decide_collapse
from dynctx.context.fold import Foldable, pointers_for
from dynctx.context.ranges import range_sections, with_range
from dynctx.context.state import ContextState
from dynctx.context.summary import SummaryPlan, summary_sections
from dynctx.events import Event, Folded, KeptOut, Note, Summarised

FOLD = "fold"
HISTORY = "history"
"""These two are names on the ledger, and folders in `$CTX`."""

FOLD_EXPLANATION = (
    "[folded: FILE; names] marks old text that was moved to FILE. Read it if needed. Never write such a mark."
)
WHERE_THE_REST_IS = "Every step is in $CTX/history/chat.md: grep it for any detail that you lack."

Emit = Callable[[Event], None]
"""Stores an event, and has the state observe it."""


def shorten(
    state: ContextState,
    now: datetime,
    parts: Sequence[Foldable],
    facts: Callable[[], Mapping[str, Sequence[str]]] | None,
    emit: Emit,
) -> None:
    """Fold `parts`, and collapse the oldest steps if that pays. With no `facts` there is no transcript, so none is."""
    if facts and (last_step := decide_collapse(state, now, parts)):
        collapse(state, last_step, facts(), emit)
        parts = state.backlog.foldable(()) if not parts else [part for part in parts if part.step > last_step]
    if parts:
        fold(state, parts, emit)


def fold(state: ContextState, parts: Sequence[Foldable], emit: Emit) -> None:
    """Replace `parts` by pointers."""
    if not (pointers := pointers_for(state.conversation, parts, lambda step: f"$CTX/{FOLD}/{step}.md")):
        return
    before = state.size()
    emit(Folded(source=FOLD, pointers=pointers))
    emit(KeptOut(source=FOLD, tokens=max(0, before - state.size())))
    _explain_folds(state, emit)


def collapse(state: ContextState, last_step: int, facts: Mapping[str, Sequence[str]], emit: Emit) -> None:
    """Replace the steps up to `last_step` by a line that points to them in the transcript."""
    before = state.size()
    summary = with_range(state, last_step)
    sections = range_sections(state, last_step, summary, facts, FOLD)
    emit(Summarised(summary=summary, last_step=last_step, sections=sections, is_collapse=True))
    emit(KeptOut(source=FOLD, tokens=max(0, before - state.size())))
    _explain_folds(state, emit)


def _explain_folds(state: ContextState, emit: Emit) -> None:
    """Say what a pointer is. A summary takes that away with the steps, so it is said once for each first step."""
    explanation = Note(source=FOLD, text=FOLD_EXPLANATION, topic=f"fold from {state.conversation.exchanges[1].step}")
    if state.is_news(explanation):
        emit(explanation)


def summarise(
    state: ContextState,
    plan: SummaryPlan,
    summary: str,
    facts: Mapping[str, Sequence[str]],
    emit: Emit,
    *,
    has_transcript: bool,
) -> None:
    """Replace the steps in `plan` by `summary`. `facts` are lists, by their headings, that the model must keep."""
    before = state.size()
    closing = f"{WHERE_THE_REST_IS} Go on from where you were." if has_transcript else "Go on from where you were."
    sections = summary_sections(state, plan.last_step, summary, facts, closing, HISTORY)
    emit(Summarised(summary=summary, last_step=plan.last_step, sections=sections))
    if has_transcript:
        emit(KeptOut(source=HISTORY, tokens=max(0, before - state.size())))
