"""A slash command is declared with `@command`, which holds all that is known about it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from dynctx.tui.ports import Screen, SessionHandle
from dynctx.tui.prompt_history import Draft
from dynctx.tui.render.blocks import notice_block


@dataclass(frozen=True)
class CommandContext:
    """What a command's function is given."""

    screen: Screen
    session: SessionHandle
    commands: Mapping[str, "Command"]
    """Every command, by name."""
    argument: str
    """The rest of the line."""
    pastes: dict[str, str]
    """The long pastes in the argument, by the label that stands for each."""

    @property
    def expanded_argument(self) -> str:
        """The argument with each paste in the place of its label."""
        return Draft(self.argument, self.pastes).expanded()

    def say(self, text: str) -> None:
        """Add a dim remark to the conversation."""
        self.screen.say(notice_block(text, "dim"))


Handler = Callable[[CommandContext], Awaitable[None]]


@dataclass(frozen=True)
class Command:
    """A declared command. `command` explains the fields."""

    name: str
    run: Handler
    help: str
    takes: str
    immediate: bool
    needs_session: bool
    aliases: tuple[str, ...]
    choices: Callable[[], Mapping[str, str]]


def command(
    name: str,
    *,
    help: str,
    takes: str = "",
    immediate: bool = False,
    needs_session: bool = True,
    aliases: tuple[str, ...] = (),
    choices: Callable[[], Mapping[str, str]] = dict,
) -> Callable[[Handler], Command]:
    """Declare an async function as the command `/name`. A `DynctxError` that it raises is shown to the user.

    `help` is its line in `/help` and in the completion menu. `aliases` are other names, which are not listed.
    `takes` shows its argument. A command with none refuses to be given one.
    `choices` returns the arguments to complete, each with a remark.

    A command waits for the current turn to end, unless it is `immediate`. Even then it waits while a session is
    being opened, unless `needs_session` is false and it was given no argument.
    """
    return lambda function: Command(name, function, help, takes, immediate, needs_session, aliases, choices)
