"""`/rewind` goes back to an earlier message: with the files, the conversation, or both."""

from dataclasses import replace
from datetime import datetime

from dynctx.checkpoints.reversal import Reversal
from dynctx.context.undo import Turn
from dynctx.errors import DynctxError
from dynctx.harness.undoing import Undo
from dynctx.text import counted, one_line
from dynctx.tui.commands.base import CommandContext, command
from dynctx.tui.confirmations import confirm_undo
from dynctx.tui.ports import Screen
from dynctx.tui.prompt_history import Draft
from dynctx.tui.widgets.dialog import Choice

_PARTS = [
    Choice("both", "The files and the conversation"),
    Choice("conversation", "Only the conversation", remark="the files stay as they are"),
    Choice("files", "Only the files", remark="the model is told"),
]


@command("rewind", help="Go back to an earlier message: its files, the conversation or both")
async def rewind(context: CommandContext) -> None:
    turns = await _ask_for_turns(context.screen, context.session.live.turns())
    if not turns:
        return
    part, _ = await context.screen.ask(f"Take back what, from “{one_line(turns[-1].prompt, 50)}” on?", [], _PARTS)
    if not part:
        return
    undos = 0
    files: set[str] = set()
    for turn in turns:
        undo = await _preview(context, turn, part)
        if not await confirm_undo(context.screen, undo):
            break
        paths = [*undo.files.restored, *undo.files.deleted]
        if paths or part != "files":
            await context.session.thread.do(context.session.live.undo(undo, files_only=part == "files"))
            undos += 1
            files.update(paths)
    context.session.show_events()
    if not undos:
        context.say("Nothing was taken back.")
        return
    if part != "files" and undos == len(turns):
        context.screen.prompt.give_back([Draft(turns[-1].prompt)])
    what = {"both": f"the conversation and {counted(len(files), 'file')}", "files": counted(len(files), "file")}
    context.say(
        f"Took back {counted(undos, 'turn')}: {what.get(part, 'the conversation')}. Each /redo brings one back."
    )


async def _preview(context: CommandContext, turn: Turn, part: str) -> Undo:
    if part == "conversation":
        return Undo(replace(turn, may_have_changed_files=False), Reversal(), redo=False)
    return await context.session.thread.do(context.session.live.preview_undo(redo=False, turn=turn))


async def _ask_for_turns(screen: Screen, turns: list[Turn]) -> list[Turn]:
    """Let the user pick a message, and return its turn with all later ones, the latest first."""
    if not turns:
        raise DynctxError("There is nothing to go back to.")
    choices = [
        Choice(str(count), f"{datetime.fromtimestamp(turn.began):%H:%M}  {one_line(turn.prompt, 60)}")
        for count, turn in enumerate(turns, 1)
    ]
    key, _ = await screen.ask("Go back to before which message?", [], choices)
    return turns[: int(key)] if key else []
