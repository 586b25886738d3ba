"""What the user is asked: approvals, trust, undo and plans."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.text import Text

from dynctx.harness.approvals import Answer, Question
from dynctx.harness.undoing import Undo
from dynctx.mcp.config import all_entries, trust_name
from dynctx.policy.project_settings import settings_and_untrusted
from dynctx.store.trust import SETTINGS, Trust
from dynctx.text import one_line
from dynctx.tui.render.diffs import diff_blocks
from dynctx.tui.render.rows import plain
from dynctx.tui.widgets.dialog import Choice
from dynctx.tui.widgets.pager import Block, Shown

if TYPE_CHECKING:
    from dynctx.tui.app import Dynctx

_DECLINED = "declined"
_MOST_FILES_LISTED = 500


async def approve(app: "Dynctx", question: Question) -> Answer | None:
    """None if the user wants the turn to end."""
    action = question.action
    title = {
        "shell": "Type this into the running command?" if action.detail else "Run this command?",
        "edit": f"Change {question.subject}?",
        "read": f"Read {question.subject}?",
        "mcp": f"Call {question.subject}?",
    }.get(action.kind, f"Use the tool {action.kind}?")
    if "outside the sandbox" in action.reason:
        title = title.replace("?", " outside the sandbox?")
    body = diff_blocks(action.detail) if action.kind == "edit" else []
    if action.kind not in ("read", "edit", "mcp"):
        body.append(_line(plain(action.target, "cyan"), "$ " * (action.kind == "shell")))
    if action.detail and action.kind != "edit":
        body.append(_line(plain(action.detail, "cyan"), "› "))
    if question.folder:
        body.append(_line(plain(f"in {question.folder}", "dim")))
    if any(word in action.reason for word in ("outside the project", "protected", "hidden", "can't be")):
        body.insert(0, _line(plain(f"{action.reason[0].upper()}{action.reason[1:]}.", "yellow")))
    always = [Choice("always", f"Yes, and always allow {one_line(question.always, 300)}")] if question.always else []
    choices = [Choice("once", "Yes, once"), *always, Choice("deny", "No, and say why", "What should it do instead?")]
    key, reason = await app.ask(title, body, choices, "esc denies it and stops the turn", unbidden=True)
    return None if key is None else Answer("once" if key == "once" else "always" if key == "always" else "deny", reason)


@dataclass(frozen=True)
class _Offer:
    folder: Path
    name: str
    title: str
    content: Any
    shown: str


async def settle_trust(app: "Dynctx", root: Path, flags: Mapping[str, Any], *, again: bool) -> bool:
    """Ask about what the project brings, unless the user has declined exactly that. Whether it is now trusted."""
    trust, asked = Trust(root), False
    while offers := list(_untrusted(root, flags)):  # Trusted settings can bring more servers into view.
        everything = [[offer.name, offer.content] for offer in offers]
        if not again and trust.covers(_DECLINED, everything):
            break
        body = [_line(Text("They can start programs, loosen your rules and choose the provider's address.", "yellow"))]
        for offer in offers:
            body += [Shown(plain(offer.title, "bold")), _line(plain(offer.shown), "  ")]
        choices = [Choice("no", "No, go on without them"), Choice("yes", "Yes, trust them as they are now")]
        key, _ = await app.ask("Trust what this project brings?", body, choices, "/trust asks again", unbidden=True)
        if key != "yes":
            trust.grant(_DECLINED, everything)
            break
        asked = True
        for offer in offers:
            Trust(offer.folder).grant(offer.name, offer.content)
    return asked


def _untrusted(root: Path, flags: Mapping[str, Any]) -> Iterator[_Offer]:
    settings, untrusted = settings_and_untrusted(root, flags)
    for file, _ in untrusted:
        shown = "\n".join(f"{key} = {value!r}" for key, value in file.values.items())
        yield _Offer(file.folder, SETTINGS, file.name, file.values, shown)
    brought = {entry.name: entry for entry in reversed(list(all_entries(root, settings))) if entry.from_project}
    for name, entry in brought.items():
        if not entry.trusted:
            title = f"MCP server {name}, in {entry.file.relative_to(root)}"
            yield _Offer(root, trust_name(name), title, entry.written, json.dumps(entry.written, ensure_ascii=False))


async def confirm_undo(app: "Dynctx", undo: Undo) -> bool:
    files, verb = undo.files, "Redo" if undo.redo else "Undo"
    since = files.changed_since
    lines = [*((line, "yellow") for line in files.warnings()), *((line, "") for line in files.actions())]
    if not lines:
        return True
    body = [_line(plain(text, style)) for text, style in lines[:_MOST_FILES_LISTED]]
    if len(lines) > _MOST_FILES_LISTED:
        body.append(_line(Text(f"and {len(lines) - _MOST_FILES_LISTED:,} more")))
    choices = [Choice("yes", f"{verb}, and discard the later changes" if since else verb), Choice("no", "Cancel")]
    title = f"{verb} “{one_line(undo.turn.prompt, 60)}”?"
    hint = f"/{'undo' if undo.redo else 'redo'} takes it back, until your next message"
    risky = since or (files.unsaved and files.deleted)
    key, _ = await app.ask(title, body, choices[::-1] if risky else choices, hint)
    return key == "yes"


async def review_plan(app: "Dynctx") -> tuple[str | None, str]:
    choices = [Choice("yes", "Yes, carry it out"), Choice("change", "No, change it", "What should be different?")]
    return await app.ask("Approve this plan?", [], choices, "esc goes on planning; /plan off leaves", unbidden=True)


def _line(text: Text, mark: str = "") -> Block:
    return Shown(text, Text(mark, "dim"), spaced=False)
