"""Carrying out a decision: the events that a fold or a summary consists of."""

from collections.abc import Callable, Mapping, Sequence

from dynctx.context.fold import Foldable, pointers_for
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


def fold(state: ContextState, parts: Sequence[Foldable], emit: Emit) -> None:
    """Replace `parts` by pointers."""
    if not (pointers := pointers_for(state.conversation, parts, f"$CTX/{FOLD}")):
        return
    before = state.size()
    emit(Folded(source=FOLD, pointers=pointers))
    emit(KeptOut(source=FOLD, tokens=max(0, before - state.size())))
    # A summary takes the explanation away with the steps, so it is given once for each first step.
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
