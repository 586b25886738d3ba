"""`/demo` plays a scripted session in a scratch project."""

from contextlib import AsyncExitStack

from dynctx.agent.user_input import UserInput
from dynctx.lab.demo import demo_project
from dynctx.lab.scripted import PRICED_AS
from dynctx.tui.commands.base import CommandContext, command

_PACE = 0.9
_OPENING = (
    "A demo on a scratch project. The loop and the tools are real. The model is a script: its tokens are estimated, "
    f"and priced as {PRICED_AS}."
)
_CLOSING = "Now try ctrl+t for the context panel, ctrl+f for the files behind it, /diff or /undo. /new leaves the demo."


@command("demo", help="Watch a scripted model fix a bug; needs no key")
async def play_demo(context: CommandContext) -> None:
    stack = AsyncExitStack()
    root, options, task = stack.enter_context(demo_project(_PACE))
    await context.session.open(root, options, stack)
    context.session.in_demo = True
    context.say(_OPENING)
    await context.session.turn(UserInput(task))
    context.say(_CLOSING)
