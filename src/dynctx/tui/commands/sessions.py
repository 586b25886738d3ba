"""These commands summarise, start, resume and export sessions."""

import asyncio
from datetime import datetime

from dynctx.errors import DynctxError
from dynctx.export.formats import export, form_of
from dynctx.providers.registry import NoModel
from dynctx.store.journal import first_prompt, read_journal
from dynctx.store.sessions import find_session, list_sessions
from dynctx.text import one_line
from dynctx.tui.commands.base import CommandContext, command
from dynctx.tui.confirmations import explain_no_model
from dynctx.tui.ports import Screen
from dynctx.tui.widgets.dialog import Choice

_MOST_SESSIONS = 50


@command("compact", takes="[FOCUS]", help="Summarise the conversation now")
async def compact(context: CommandContext) -> None:
    await context.session.turn(None, context.expanded_argument)


@command("new", help="Start a new session", aliases=("clear",))
async def new_session(context: CommandContext) -> None:
    try:
        await context.session.open(context.screen.root, context.session.options)
    except NoModel:
        await context.session.leave()
        explain_no_model(context.screen)


@command("resume", takes="[ID]", help="Go back to an earlier session")
async def resume_session(context: CommandContext) -> None:
    session = context.session
    root = context.screen.root
    current_id = session.harness.session_id if session.harness else None
    name = context.argument or await _ask_for_session(context.screen, current_id)
    if not name:
        return
    chosen_id = find_session(root, name).id
    if chosen_id != current_id:
        await session.open(root, session.options | {"resume": chosen_id})


@command("export", takes="[FILE]", help="Write the conversation to a .md or .jsonl file", immediate=True)
async def export_session(context: CommandContext) -> None:
    session = context.session.live.session
    name = context.argument
    file = session.files.resolve(name) if name else context.screen.root / f"dynctx-{session.id}.md"
    if file.exists():
        raise DynctxError(f"{file} exists. Give another name.")

    def write() -> None:
        events = read_journal(session.project.folder.journal)
        file.write_text(export(events, form_of(file.name)), "utf-8")

    await asyncio.to_thread(write)
    context.say(f"Wrote {file}")


async def _ask_for_session(screen: Screen, current_id: str | None) -> str | None:
    """Let the user pick one of the project's other sessions, and return its id."""
    others = [folder for folder in list_sessions(screen.root) if folder.id != current_id]
    choices = []
    for folder in others[:_MOST_SESSIONS]:
        if prompt := first_prompt(folder.journal):
            last_used = datetime.fromtimestamp(folder.last_used())
            choices.append(Choice(folder.id, f"{last_used:%b %d %H:%M}  {one_line(prompt, 56)}"))
    if not choices:
        raise DynctxError("This project has no other session.")
    key, _ = await screen.ask("Go back to which session?", [], choices)
    return key
