"""The wording of a summary: the question that asks for it, what stands round it, and one that needs no model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dynctx.context.conversation import Conversation, as_note
from dynctx.context.state import ContextState
from dynctx.events import Section, Text
from dynctx.ledger.estimate import estimate_tokens

QUESTION = """\
Stop work: the conversation so far is about to be replaced by your summary of it. Call no tool. In at most {words} \
words, write what you need in order to go on: what is done, what you found (exact paths, names, commands and errors), \
what you decided and why, what failed, and your next step. The user's messages and the project's instructions are \
kept, so don't repeat them."""

# Shares of the window.
SUMMARY_SHARE = 0.1
TAIL_SHARE = 0.15
LARGEST_AFTER = 0.85
_REQUESTS_SHARE = 0.25

_LONGEST_SUMMARY = 4000
_MOST_LISTED = 60
_FALLBACK_HEADING = "No model summarised the steps since. Only the latest are listed:"


@dataclass(frozen=True)
class SummaryPlan:
    """What a summary will replace."""

    last_step: int
    has_steps: bool
    """If False, no model need be asked, and only the user's earlier messages can go."""
    question_fits: bool
    """If False, the newest results leave no room, and the model is asked about the last request that did fit."""


def summary_budget(window: int) -> int:
    """Return how many tokens a summary should take."""
    return min(_LONGEST_SUMMARY, int(window * SUMMARY_SHARE))


def summary_question(window: int, focus: str = "") -> str:
    question = QUESTION.format(words=summary_budget(window) // 2)
    return as_note(f"{question} The user wants it to focus on this: {focus}" if focus else question)


def still_too_large(state: ContextState) -> str | None:
    """Return what to tell the user if a summary has left the request too large to go on."""
    window = state.limits.window
    if state.size() <= LARGEST_AFTER * window:
        return None
    return (
        f"A window of {window:,} tokens is too small: the prompt, the instructions and your messages, which can't be "
        f"summarised, take about {state.size():,}. Use a larger model, or send a shorter message."
    )


def summary_sections(
    state: ContextState, last_step: int, summary: str, facts: Mapping[str, Sequence[str]], closing: str, source: str
) -> list[Section]:
    """Return all that takes the place of the steps up to `last_step`."""
    window = state.limits.window
    requests, left_out = state.pinned.requests(last_step, int(window * _REQUESTS_SHARE))
    gap = f", but for {left_out} that did not fit" if left_out else ""
    paragraphs = [
        f"Above are the user's messages so far, word for word{gap}. Steps 1-{last_step} are summarised here:",
        _cut_in_the_middle(summary, 2 * summary_budget(window)),
    ]
    if last_step == state.conversation.step:
        paragraphs += _last_results(state.conversation, int(window * TAIL_SHARE))
    paragraphs += [*closing_paragraphs(state, facts), closing]
    own = Section(source=source, text=as_note("\n\n".join(paragraphs)))
    return [*state.pinned.instructions(last_step), *requests, own]


def closing_paragraphs(state: ContextState, facts: Mapping[str, Sequence[str]]) -> list[str]:
    """Return the lists that follow a summary, and the model's checklist."""
    paragraphs = [f"{heading}: {_listed(items)}" for heading, items in facts.items() if items]
    if checklist := state.remembered.checklist.strip():
        paragraphs.append(f"Your checklist, $CTX/todo.md:\n{checklist[: 2 * summary_budget(state.limits.window)]}")
    return paragraphs


def fallback_summary(state: ContextState, last_step: int) -> str:
    """Return a line for each of the latest steps, after as much of the last summary as leaves them half the room."""
    budget = summary_budget(state.limits.window)
    earlier = _brief(state.remembered.summary.partition(_FALLBACK_HEADING)[0], budget * 3 // 2)
    budget -= estimate_tokens(earlier)
    lines: list[str] = []
    for exchange in reversed([each for each in state.conversation.exchanges[1:] if each.step <= last_step]):
        words = [_brief(part.text, 160) for part in exchange.parts if isinstance(part, Text)]
        for call in exchange.calls:
            result = exchange.results.get(call.id)
            words.append(f"{call.name} {_brief(call.arguments, 100)} -> {_brief(result.text, 60) if result else '?'}")
        line = f"Step {exchange.step}: {' '.join(words)}"
        budget -= estimate_tokens(line)
        if budget < 0:
            break
        lines.insert(0, line)
    return "\n".join([earlier, _FALLBACK_HEADING, *lines]).strip()


def _last_results(conversation: Conversation, budget: int) -> list[str]:
    """Describe a step that is too long to keep. The model may never have seen it answered, and must not repeat it."""
    last = conversation.exchanges[-1]
    results = [(call, result) for call in last.calls if (result := last.results.get(call.id))]
    if not results:
        return []
    chars = 2 * budget // len(results)
    lines = [f"Step {last.step} ran, but its results were too long to keep. Ask for less at a time. They began:"]
    for call, result in results:
        lines.append(f"{call.name} {_brief(call.arguments, min(200, chars))} -> {_brief(result.text, chars)}")
    return ["\n".join(lines)]


def _cut_in_the_middle(summary: str, most_tokens: int) -> str:
    tokens = estimate_tokens(summary)
    if tokens <= most_tokens:
        return summary
    half = len(summary) * most_tokens // tokens // 2
    return f"{summary[:half]} [… the summary's middle is cut …] {summary[-half:]}"


def _listed(items: Sequence[str]) -> str:
    latest = ", ".join(items[-_MOST_LISTED:])
    return f"{latest} and {len(items) - _MOST_LISTED} more" if len(items) > _MOST_LISTED else latest


def _brief(text: str, most: int) -> str:
    line = re.sub(r"\s+", " ", text[: most * 3]).strip()
    return line if len(line) <= most else f"{line[:most]}…"
