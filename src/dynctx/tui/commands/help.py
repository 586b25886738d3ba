"""`/help` lists the commands and the keys."""

from dynctx.tui.commands.base import CommandContext, command
from dynctx.tui.render.blocks import listing_block
from dynctx.tui.widgets.viewer import Viewer

_KEYS = {
    "enter": "Send. While it works, steer: the message goes with its next step",
    "tab": "Complete. While it works, queue the message for afterwards",
    "ctrl+j": "A new line. So do shift+enter, and a backslash before enter",
    "esc": "Interrupt. Waiting messages come back to the prompt",
    "up, down": "History, or take back the waiting messages",
    "ctrl+r": "Search the history for what is typed",
    "ctrl+b": "Send the running command to the background",
    "@": "Mention a file or an image",
    "!": "Run a command of your own, which the model can then read",
    "shift+tab": "The next mode",
    "ctrl+o": "Unfold or fold all thinking and calls; a click does one",
    "ctrl+t": "The context panel",
    "ctrl+f": "The files in $CTX; a click on a pointer opens it",
    "ctrl+g": "Write the message in $EDITOR",
    "PgUp, PgDn": "Scroll. Dragging with the mouse copies",
    "ctrl+c": "Clear, interrupt, or twice to leave. ctrl+d leaves at once",
}


@command("help", help="Commands and keys", immediate=True, needs_session=False)
async def show_help(context: CommandContext) -> None:
    commands = {f"/{name} {each.takes}".strip(): each.help for name, each in context.commands.items()}
    blocks = [listing_block(commands), listing_block(_KEYS)]
    if harness := context.session.harness:
        own = await context.session.thread.call(harness.composer.commands)
        if own:
            blocks.append(listing_block({f"/{name}": each.description for name, each in own.items()}))
    context.screen.open_viewer(Viewer("Help", blocks))
