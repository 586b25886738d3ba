"""These commands change how the agent works: planning, the permission mode and the model."""

from typing import cast, get_args

from dynctx.config.settings import MODES, Effort, Mode
from dynctx.errors import DynctxError
from dynctx.providers.names import newest_model, providers_with_keys
from dynctx.providers.registry import suggested_models
from dynctx.session.session import Session
from dynctx.tui.commands.base import CommandContext, command
from dynctx.tui.ports import Screen
from dynctx.tui.prompt_history import Draft
from dynctx.tui.render.base import Block
from dynctx.tui.render.blocks import notice_block
from dynctx.tui.widgets.dialog import Choice

_EFFORTS = get_args(Effort)


@command("plan", takes="[TASK]", help="Work read-only until you approve a plan; /plan off leaves")
async def plan(context: CommandContext) -> None:
    session = context.session
    task = context.argument
    if task.lower() == "off":
        session.live.end_planning()
        return
    session.live.begin_planning()
    if task:
        await session.turn(await session.compose(Draft(task, context.pastes)))
    else:
        context.say("Planning: nothing is changed until you approve a plan. Describe the task.")


@command("mode", takes="[MODE]", help="Choose what needs your approval", immediate=True, choices=lambda: MODES)
async def set_mode(context: CommandContext) -> None:
    harness = context.session.live
    policy = harness.session.policy
    mode = context.argument.lower() or await _ask_for_mode(context.screen, policy.mode)
    if not mode:
        return
    if mode not in MODES:
        raise DynctxError(f"There is no mode {mode!r}. The modes are {', '.join(MODES)}.")
    if mode == "auto" and await context.session.thread.call(lambda: bool(policy.sandbox.problem)):
        context.screen.say(no_sandbox_notice(harness.session))
    harness.set_mode(cast(Mode, mode))
    if not context.session.in_demo:
        context.session.options["mode"] = mode


@command(
    "model", takes="[NAME]", help="Go on with another model", choices=lambda: dict.fromkeys(suggested_models(), "")
)
async def set_model(context: CommandContext) -> None:
    session = context.session
    harness = session.harness
    name = context.argument
    if not name:
        current = f"The model is {harness.loop.connection.name}. " if harness else ""
        context.say(f"{current}Give another as PROVIDER:NAME, or by a word such as opus.")
        if not context.screen.prompt.text:
            context.screen.prompt.insert("/model ")
        return
    if ":" not in name:
        name = _full_name(name, harness.loop.connection.name if harness else "")
    if harness and not session.in_demo:
        await session.thread.call(lambda: harness.set_model(name))
        if _provider_of(name) != _provider_of(str(session.options.get("model", name))):
            session.options.pop("base_url", None)
        session.stats.window = harness.session.limits.window
        context.say(f"The model is now {name}.")
    else:
        await session.open(context.screen.root, session.options | {"model": name})
    session.options["model"] = name


def _full_name(word: str, current: str) -> str:
    """Return the newest model that has a word in its name, at the current provider if it has one."""
    if not (found := newest_model(word, [_provider_of(current), *providers_with_keys()])):
        raise DynctxError(f"No provider with a key has a model called {word!r}. Give it as PROVIDER:NAME.")
    return found


@command(
    "effort", help="Choose how much the model reasons", takes="[LEVEL]", choices=lambda: dict.fromkeys(_EFFORTS, "")
)
async def set_effort(context: CommandContext) -> None:
    harness = context.session.live
    effort: str | None = context.argument.lower()
    if not effort:
        title = f"The effort is {harness.effort or 'left to the provider'}. Change it?"
        effort, _ = await context.screen.ask(title, [], [Choice(name, name) for name in _EFFORTS])
    if not effort:
        return
    if effort not in _EFFORTS:
        raise DynctxError(f"There is no effort {effort!r}. The levels are {', '.join(_EFFORTS)}.")
    if context.session.in_demo:
        raise DynctxError("The demo's model is a script. /new leaves the demo.")
    await context.session.thread.call(lambda: harness.set_effort(cast(Effort, effort)))
    context.session.options["effort"] = effort
    context.say(f"The effort is now {effort}. The provider may write its cache anew for the next request.")


def mode_after(mode: Mode) -> Mode:
    """Return the mode that shift+tab goes to. `full` is left out, as it should not be reached by accident."""
    following: dict[Mode, Mode] = {"ask": "auto", "auto": "read-only"}
    return following.get(mode, "ask")


def no_sandbox_notice(session: Session) -> Block:
    """Return the warning that `auto` mode has to ask about commands, and why."""
    return notice_block(f"There is no sandbox, so commands are asked about: {session.policy.sandbox.problem}.")


async def _ask_for_mode(screen: Screen, current: Mode) -> str | None:
    choices = [Choice(name, name, remark=meaning) for name, meaning in MODES.items()]
    choices.sort(key=lambda choice: choice.key != current)
    key, _ = await screen.ask(f"The mode is {current}. Change it?", [], choices)
    return key


def _provider_of(model: str) -> str:
    return model.partition(":")[0]
