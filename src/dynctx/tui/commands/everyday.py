"""These commands copy an answer, write a project's instructions, and list its rules."""

import asyncio
import shutil
import subprocess
from contextlib import suppress

from dynctx.agent.user_input import UserInput
from dynctx.errors import DynctxError
from dynctx.store.trust import Trust
from dynctx.text import counted
from dynctx.tools.registry import TOOLS
from dynctx.tui.commands.base import CommandContext, command
from dynctx.tui.render.blocks import MarkdownBlock, listing_block

INIT_PROMPT = (
    "Write {name} for this project, or improve it if it exists. It is sent with every request, so keep it under 60 "
    "lines and leave out what a glance at the code would tell. Give the commands to build, lint and run all tests or "
    "one, the layout in a few lines, and the conventions that a newcomer would get wrong. Take these from the build "
    "files, CI and README, and invent nothing. Don't repeat the other instruction files that you have been shown."
)

_CLIPBOARD_PROGRAMS = (["pbcopy"], ["wl-copy"], ["xclip", "-selection", "clipboard"])
_PERMISSIONS_USAGE = "Give allow, ask or deny and a rule, such as /permissions allow npm test *. Or: forget RULE."


@command("copy", help="Copy the last answer, or the Nth from the end", takes="[N]", immediate=True)
async def copy_answer(context: CommandContext) -> None:
    answers = [block.text for block in context.screen.transcript.blocks if isinstance(block, MarkdownBlock)]
    wanted = context.argument or "1"
    if not answers:
        raise DynctxError("There is no answer to copy yet.")
    if not (wanted.isdecimal() and len(wanted) < 6 and 0 < int(wanted) <= len(answers)):
        raise DynctxError(f"Give a number from 1 to {len(answers)}.")
    text = answers[-int(wanted)]
    context.screen.copy_to_clipboard(text)
    await asyncio.to_thread(_copy_with_a_program, text)
    context.say(f"Copied {counted(len(text), 'character')}.")


def _copy_with_a_program(text: str) -> None:
    """Use the system's own clipboard too, as some terminals ignore the escape sequence that asks them to copy."""
    for words in _CLIPBOARD_PROGRAMS:
        if shutil.which(words[0]):
            with suppress(OSError, subprocess.TimeoutExpired):
                quiet = subprocess.DEVNULL
                subprocess.run(words, input=text.encode(errors="replace"), stdout=quiet, stderr=quiet, timeout=2)


@command("init", help="Have the agent write this project's AGENTS.md", takes="[WISHES]")
async def write_instructions(context: CommandContext) -> None:
    root = context.session.live.session.root
    name = "CLAUDE.md" if (root / "CLAUDE.md").exists() and not (root / "AGENTS.md").exists() else "AGENTS.md"
    text = f"{INIT_PROMPT.format(name=name)}\n\n{context.expanded_argument}".strip()
    await context.session.turn(UserInput(text, typed=f"/init {context.argument}".strip()))


@command(
    "permissions",
    help="List the rules and hooks; add a rule, or forget an “always”",
    takes="[allow|ask|deny|forget RULE]",
    immediate=True,
)
async def permissions(context: CommandContext) -> None:
    session = context.session.live.session
    if context.argument:
        context.say(await context.session.thread.call(lambda: _change_rules(context)))
        return
    always = Trust(session.root).allowed()
    rules = session.policy.rules()
    rules["allow"] = [rule for rule in rules["allow"] if rule not in always]
    rules["always, as you answered"] = always
    rows = {"mode": session.policy.mode} | {kind: ", ".join(texts) or "none" for kind, texts in rules.items()}
    rows |= {f"hook {number}": str(hook) for number, hook in enumerate(session.command_hooks.hooks, 1)}
    if added := session.policy.guards.added:
        rows["other folders"] = ", ".join(map(str, added))
    context.screen.say(listing_block(rows))


def _change_rules(context: CommandContext) -> str:
    session = context.session.live.session
    verb, _, rule = context.argument.partition(" ")
    verb = verb.lower()
    if not (rule := rule.strip()) or verb not in ("allow", "ask", "deny", "forget"):
        raise DynctxError(_PERMISSIONS_USAGE)
    if verb == "forget":
        if session.policy.remove_added_rule(rule):
            return f"{rule} is no longer a rule."
        trust = Trust(session.root)
        if not (stored := [each for each in trust.allowed() if each in (rule, f"shell({rule})")]):
            raise DynctxError(f"You have not always allowed {rule}. A rule from a file is removed in that file.")
        trust.forget_allowed(stored)
        session.policy.disallow(stored)
        return f"{rule} is asked about again."
    session.policy.add_rule(verb, rule)
    faults = " ".join(session.policy.new_notices(TOOLS))
    return f"For this session: {verb} {rule}. To keep it, put it in .dynctx/settings.toml. {faults}".strip()
