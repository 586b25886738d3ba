"""These commands show what is in the model's context, and what it has cost."""

import asyncio

from dynctx.errors import DynctxError
from dynctx.ledger import tables
from dynctx.terminals.recordings import share_recordings
from dynctx.tui.commands.base import CommandContext, command
from dynctx.tui.render.base import RichBlock
from dynctx.tui.widgets.browser import Browser, context_files


@command(
    "context",
    takes="[POINTER]",
    help="Show or hide the context panel; with a pointer, open it",
    immediate=True,
    needs_session=False,
)
async def toggle_panel(context: CommandContext) -> None:
    if context.argument:
        await browse_files.run(context)
    else:
        context.screen.toggle_panel()


@command("files", takes="[PATH]", help="Browse the files in $CTX", immediate=True)
async def browse_files(context: CommandContext) -> None:
    session = context.session.live.session
    if not session.settings.isolated:
        share_recordings(session.root, session.context.folder("terminals"))
    names = await asyncio.to_thread(context_files, session.context)
    wanted = context.argument.removeprefix("$CTX").strip("/")
    if not any(name.startswith(wanted) for name in names):
        raise DynctxError(f"There is no file in $CTX/{wanted}")
    context.screen.open_viewer(Browser(session.context, names, wanted))


@command("usage", help="Tokens and cost by source", immediate=True)
async def show_usage(context: CommandContext) -> None:
    context.screen.say(RichBlock(tables.by_source(context.session.stats.totals.usage())))
    context.say("Totals are the provider's figures. Shares, and what was kept out, are estimates.")
