"""`/quit` ends the program."""

from dynctx.tui.commands.base import CommandContext, command


@command("quit", help="Leave", immediate=True, needs_session=False, aliases=("exit",))
async def leave(context: CommandContext) -> None:
    context.screen.exit()
