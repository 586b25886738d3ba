"""This module asks the user to confirm things: actions, trust, undo, plans and the demo."""

import asyncio
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich.text import Text

from dynctx.harness.approvals import Answer, Question
from dynctx.harness.trusting import untrusted
from dynctx.harness.undoing import Undo
from dynctx.store.trust import Trust
from dynctx.text import one_line
from dynctx.tui.ports import Screen
from dynctx.tui.render.base import Block, RichBlock
from dynctx.tui.render.blocks import MarkdownBlock
from dynctx.tui.render.diffs import diff_blocks
from dynctx.tui.render.rows import plain
from dynctx.tui.widgets.dialog import Choice

_DECLINED = "declined"
_MOST_FILES_LISTED = 500
_REASONS_TO_WARN_OF = ("outside the project", "protected", "hidden", "can't be", "asks about this")
_NO_MODEL = """\
To work on your own code, set a key and start again:

```sh
export ANTHROPIC_API_KEY=...   # or OPENAI_API_KEY
```

Or name a local model here, such as `/model ollama:qwen3-coder`."""


async def approve(screen: Screen, question: Question) -> Answer | None:
    """Ask whether an action may go ahead. Return None if the user wants the turn to end."""
    choices = [Choice("once", "Yes, once")]
    if question.always:
        choices.append(Choice("always", f"Yes, and always allow {one_line(question.always, 300)}"))
    choices.append(Choice("deny", "No, and say why", "What should it do instead?"))
    hint = "esc denies it and stops the turn"
    key, reason = await screen.ask(_approval_title(question), _approval_body(question), choices, hint, unprompted=True)
    match key:
        case None:
            return None
        case "once":
            return Answer("once", reason)
        case "always":
            return Answer("always", reason)
        case _:
            return Answer("deny", reason)


def _approval_title(question: Question) -> str:
    action = question.action
    title = {
        "shell": "Type this into the running command?" if action.detail else "Run this command?",
        "edit": f"Change {question.subject}?",
        "read": f"Read {question.subject}?",
        "mcp": f"Call {question.subject}?",
        "web": f"Fetch a page from {question.subject}?",
        "agent": f"Hand a task to {question.subject}?",
    }.get(action.kind, f"Use the tool {action.kind}?")
    if "outside the sandbox" in action.reason:
        title = title.replace("?", " outside the sandbox?")
    return title


def _approval_body(question: Question) -> list[Block]:
    """Return any warning, and then what the title does not show: the diff, the command or the arguments."""
    action = question.action
    body = []
    if any(words in action.reason for words in _REASONS_TO_WARN_OF):
        body.append(_line(plain(f"{action.reason[0].upper()}{action.reason[1:]}.", "yellow")))
    if action.kind not in ("read", "edit", "mcp", "web", "agent"):
        body.append(_line(plain(action.target, "cyan"), "$ " if action.kind == "shell" else ""))
    if action.kind == "edit":
        body += diff_blocks(action.detail)
    elif action.detail:
        body.append(_line(plain(action.detail, "cyan"), "› "))
    if question.folder:
        body.append(_line(plain(f"in {question.folder}", "dim")))
    return body


async def settle_trust(screen: Screen, root: Path, flags: Mapping[str, Any], *, again: bool) -> bool:
    """Ask about what the project brings, and return whether the user trusted any of it.

    If the user has declined exactly the same before, nothing is asked unless `again` is set.
    """
    trust = Trust(root)
    granted = False
    while items := await asyncio.to_thread(
        untrusted, root, flags
    ):  # Trusted settings can bring more servers into view.
        everything = [[item.name, item.content] for item in items]
        if not again and trust.covers(_DECLINED, everything):
            break
        body = [_line(Text("They can start programs, loosen your rules and choose the provider's address.", "yellow"))]
        for item in items:
            body += [RichBlock(plain(item.title, "bold")), _line(plain(item.shown), "  ")]
        choices = [Choice("no", "No, go on without them"), Choice("yes", "Yes, trust them as they are now")]
        key, _ = await screen.ask(
            "Trust what this project brings?", body, choices, "/trust asks again", unprompted=True
        )
        if key != "yes":
            trust.grant(_DECLINED, everything)
            break
        granted = True
        for item in items:
            item.grant()
    return granted


async def confirm_undo(screen: Screen, undo: Undo) -> bool:
    """List what an undo or a redo would change, and return whether to go ahead."""
    files = undo.files
    verb = "Redo" if undo.redo else "Undo"
    lines = [*((line, "yellow") for line in files.warnings()), *((line, "") for line in files.actions())]
    if not lines:
        return True
    body = [_line(plain(text, style)) for text, style in lines[:_MOST_FILES_LISTED]]
    if len(lines) > _MOST_FILES_LISTED:
        body.append(_line(Text(f"and {len(lines) - _MOST_FILES_LISTED:,} more")))
    label = f"{verb}, and discard the later changes" if files.changed_since else verb
    choices = [Choice("yes", label), Choice("no", "Cancel")]
    if files.changed_since or files.may_hold_lost or (files.unsaved and files.deleted):
        choices.reverse()  # Work could be lost, so Enter alone cancels.
    title = f"{verb} “{one_line(undo.turn.prompt, 60)}”?"
    hint = f"/{'undo' if undo.redo else 'redo'} takes it back, until your next message"
    key, _ = await screen.ask(title, body, choices, hint)
    return key == "yes"


async def review_plan(screen: Screen) -> tuple[str | None, str]:
    """Ask whether to carry out a plan. Return the chosen key, and any change that the user asked for."""
    choices = [Choice("yes", "Yes, carry it out"), Choice("change", "No, change it", "What should be different?")]
    choices.append(Choice("auto", "Yes, in auto mode", remark="edits and sandboxed commands go unasked"))
    return await screen.ask(
        "Approve this plan?", [], choices, "esc goes on planning; /plan off leaves", unprompted=True
    )


def explain_no_model(screen: Screen) -> None:
    """Tell the user how to set up a model."""
    screen.say(MarkdownBlock(_NO_MODEL))


async def offer_demo(screen: Screen) -> bool:
    """Say how to set up a model, and return whether the user wants to see the demo meanwhile."""
    explain_no_model(screen)
    choices = [Choice("demo", "Play the demo: a scripted model fixes a bug"), Choice("no", "Not now")]
    key, _ = await screen.ask("No model is set up. See how it works without one?", [], choices)
    return key == "demo"


def _line(text: Text, mark: str = "") -> Block:
    return RichBlock(text, Text(mark, "dim"), spaced=False)
