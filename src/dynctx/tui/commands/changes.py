"""These commands show and take back what the agent has changed."""

import asyncio

from dynctx.text import one_line
from dynctx.tui.commands.base import CommandContext, command
from dynctx.tui.confirmations import confirm_undo
from dynctx.tui.render.diffs import diff_blocks
from dynctx.tui.widgets.viewer import Viewer


@command("diff", help="What has changed since this session began", immediate=True)
async def show_diff(context: CommandContext) -> None:
    patch = await context.session.thread.do(context.session.live.diff())
    if not patch:
        context.say("No file has changed since this session began.")
        return
    blocks = await asyncio.to_thread(diff_blocks, patch)
    context.screen.open_viewer(Viewer("Changes since this session began", blocks))


@command("undo", help="Take back the last turn: its files and its conversation")
async def undo_turn(context: CommandContext) -> None:
    await _rewind(context, redo=False)


@command("redo", help="Take back the last undo")
async def redo_turn(context: CommandContext) -> None:
    await _rewind(context, redo=True)


async def _rewind(context: CommandContext, *, redo: bool) -> None:
    """Show what an undo or a redo would change, and do it if the user agrees."""
    session = context.session
    harness = session.live
    undo = await session.thread.do(harness.preview_undo(redo=redo))
    if not await confirm_undo(context.screen, undo):
        return
    await session.thread.do(harness.undo(undo))
    session.show_events()
    verb = "Redid" if redo else "Undid"
    opposite = "/undo" if redo else "/redo"
    context.say(f"{verb} “{one_line(undo.turn.prompt, 40)}”: {undo.files.outcome()} {opposite} takes it back.")
