"""This module collects the slash commands, and finds the one that a message asks for."""

from dataclasses import dataclass

from dynctx.errors import DynctxError
from dynctx.harness.commands import COMMAND_LINE
from dynctx.tui.commands import changes, context, demo, everyday, extensions, help, quit, rewind, sessions, settings
from dynctx.tui.commands.base import Command, CommandContext
from dynctx.tui.ports import Screen, SessionHandle
from dynctx.tui.prompt_history import Draft

TOPICS = (help, context, settings, changes, rewind, sessions, everyday, extensions, demo, quit)
"""The modules that declare commands, in the order of `/help`."""

COMMANDS: dict[str, Command] = {
    value.name: value for topic in TOPICS for value in vars(topic).values() if isinstance(value, Command)
}

_BY_ANY_NAME = {name: each for each in COMMANDS.values() for name in (each.name, *each.aliases)}


@dataclass(frozen=True)
class Invocation:
    """A command together with what the user typed after it."""

    command: Command
    argument: str
    pastes: dict[str, str]

    def runs_at_once(self, *, opening: bool) -> bool:
        """Return whether it skips the queue. `opening` says that a session is being opened."""
        if opening and (self.command.needs_session or self.argument):
            return False
        return self.command.immediate

    async def run(self, screen: Screen, session: SessionHandle) -> None:
        """Run the command, and draw the events that it caused."""
        if self.argument and not self.command.takes:
            raise DynctxError(f"/{self.command.name} takes no argument, so nothing was done.")
        await self.command.run(CommandContext(screen, session, COMMANDS, self.argument, self.pastes))
        session.show_events()


def parse_command(draft: Draft) -> Invocation | None:
    """Return the command that `draft` asks for, or None if it is anything else."""
    line = COMMAND_LINE.fullmatch(draft.text)
    if line and (found := _BY_ANY_NAME.get(line[1].lower())):
        return Invocation(found, line[2] or "", draft.pastes)
    return None
