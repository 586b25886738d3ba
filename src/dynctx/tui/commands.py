"""The slash commands."""

import asyncio
import difflib
import re
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from datetime import datetime
from typing import TYPE_CHECKING, cast

from dynctx.agent.user_input import UserInput
from dynctx.config.settings import MODES, Mode
from dynctx.errors import DynctxError
from dynctx.export.formats import export, form_of
from dynctx.lab.demo import demo_project
from dynctx.ledger import tables
from dynctx.providers.registry import NoModel, suggested_models
from dynctx.session.session import Session
from dynctx.store.journal import first_prompt, read_journal
from dynctx.store.sessions import find_session, list_sessions
from dynctx.strategies.mcp import ServerUser
from dynctx.terminals.recordings import share_recordings
from dynctx.text import one_line
from dynctx.tui import confirmations, help
from dynctx.tui.completion import Files, command_completions
from dynctx.tui.prompt_history import Draft
from dynctx.tui.render.blocks import Answer, notice_block
from dynctx.tui.render.diffs import diff_blocks
from dynctx.tui.widgets.dialog import Choice
from dynctx.tui.widgets.pager import Block, Shown
from dynctx.tui.widgets.prompt import Completion
from dynctx.tui.widgets.viewer import Browser, Viewer, context_files

if TYPE_CHECKING:
    from dynctx.tui.controller import Controller

_IMMEDIATE = ("help", "mode", "context", "files", "usage", "diff", "mcp", "skills", "export", "quit")
_ALIASES = {"exit": "quit", "clear": "new"}
_NAME = re.compile(r"/([\w-]+)(?:\s+(.*))?", re.DOTALL)
_DEMO_PACE = 0.9
_MOST_SESSIONS = 50


class Commands:
    """`/name` runs `do_name`, with the rest of the line. Those that are not immediate wait for the turn to end."""

    def __init__(self, controller: "Controller") -> None:
        self._controller, self._app = controller, controller.app
        self._files: Files | None = None
        self._pastes: dict[str, str] = {}

    def is_command(self, draft: Draft) -> bool:
        return _parsed(draft)[0] in help.COMMANDS

    def is_immediate(self, draft: Draft) -> bool:
        return _parsed(draft)[0] in _IMMEDIATE

    def refuse_unknown(self, draft: Draft) -> None:
        name, skills = _parsed(draft)[0], self._controller.live.skills()
        if name and draft.text.split()[0][1:] not in skills:
            near = difflib.get_close_matches(name, [*help.COMMANDS, *skills], 1, 0.7)
            if near or len(draft.text.split()) == 1:  # Otherwise it is a sentence that starts with a path.
                hint = f"Did you mean /{near[0]}?" if near else "See /help."
                raise DynctxError(f"There is no command /{name}. {hint}")

    async def run(self, draft: Draft) -> None:
        (name, argument), self._pastes = _parsed(draft), draft.pastes
        command: Callable[[str], Awaitable[None]] = getattr(self, f"do_{name}")
        await command(argument)
        self._controller.show_news()

    def session_changed(self) -> None:
        self._files = Files(self._controller.live.session)

    async def completions(self, before: str) -> list[Completion]:
        talk, offered = self._controller.talk, []
        if before.startswith("/"):
            skills = {name: skill.description for name, skill in talk.skills().items()} if talk else {}
            models = dict.fromkeys(suggested_models() if before.startswith("/model ") else (), "")
            offered = command_completions(before, help.COMMANDS, skills, {"mode": MODES, "model": models})
        return offered or (await self._files.completions(before) if self._files else [])

    async def offer_demo(self) -> None:
        self._app.say(Answer(help.NO_MODEL))
        choices = [Choice("demo", "Play the demo: a scripted model fixes a bug"), Choice("no", "Not now")]
        if (await self._app.ask("No model is set up. See how it works without one?", [], choices))[0] == "demo":
            await self.do_demo("")

    async def next_mode(self) -> None:
        """`full` is left out: it should not be reached by accident."""
        mode = self._controller.live.session.policy.mode
        await self.do_mode({"ask": "auto", "auto": "read-only"}.get(mode, "ask"))

    def no_sandbox(self, session: Session) -> Block:
        return notice_block(f"There is no sandbox, so commands are asked about: {session.policy.sandbox.problem}.")

    async def do_help(self, _: str) -> None:
        self._app.push_screen(Viewer("Help", help.help_blocks()))

    async def do_quit(self, _: str) -> None:
        self._app.exit()

    async def do_model(self, name: str) -> None:
        controller = self._controller
        if not name:
            now = f"The model is {controller.talk.loop.connection.name}. " if controller.talk else ""
            self._say(f"{now}Give another as PROVIDER:NAME.")
            self._app.prompt.insert("/model " * (not self._app.prompt.text))
            return
        if (talk := controller.talk) and not controller.in_demo:
            await controller.engine.call(lambda: talk.set_model(name))
            if name.partition(":")[0] != str(controller.options.get("model", name)).partition(":")[0]:
                controller.options.pop("base_url", None)
            controller.figures.window = talk.session.limits.window
            self._say(f"The model is now {name}.")
        else:
            await controller.open(self._app.root, controller.options | {"model": name})
        controller.options["model"] = name

    async def do_mode(self, mode: str) -> None:
        talk = self._controller.live
        if not mode:
            choices = [Choice(name, name, remark=meaning) for name, meaning in MODES.items()]
            choices.sort(key=lambda choice: choice.key != talk.session.policy.mode)
            mode = (await self._app.ask(f"The mode is {talk.session.policy.mode}. Change it?", [], choices))[0] or ""
            if not mode:
                return
        if (mode := mode.lower()) not in MODES:
            raise DynctxError(f"There is no mode {mode!r}. The modes are {', '.join(MODES)}.")
        if mode == "auto" and await self._controller.engine.call(lambda: bool(talk.session.policy.sandbox.problem)):
            self._app.say(self.no_sandbox(talk.session))
        talk.set_mode(cast(Mode, mode))
        self._controller.options |= {} if self._controller.in_demo else {"mode": mode}

    async def do_plan(self, task: str) -> None:
        talk = self._controller.live
        if task.lower() == "off":
            talk.end_planning()
            return
        talk.begin_planning()
        if task:
            await self._controller.turn(await self._controller.compose(Draft(task, self._pastes)))
        else:
            self._say("Planning: nothing is changed until you approve a checklist. Describe the task.")

    async def do_context(self, pointer: str) -> None:
        await self.do_files(pointer) if pointer else self._app.toggle_panel()

    async def do_files(self, pointer: str) -> None:
        session = self._controller.live.session
        if not session.settings.isolated:
            share_recordings(session.root, session.context.folder("terminals"))
        names, wanted = await asyncio.to_thread(context_files, session.context), pointer.removeprefix("$CTX").strip("/")
        if not any(name.startswith(wanted) for name in names):
            raise DynctxError(f"There is no file in $CTX/{wanted}")
        self._app.push_screen(Browser(session.context, names, wanted))

    async def do_usage(self, _: str) -> None:
        self._app.say(Shown(tables.by_source(self._controller.figures.totals.usage())))
        self._say("Totals are the provider's figures. Shares, and what was kept out, are estimates.")

    async def do_compact(self, _: str) -> None:
        await self._controller.turn(None)

    async def do_undo(self, _: str, *, redo: bool = False) -> None:
        talk, engine = self._controller.live, self._controller.engine
        undo = await engine.do(talk.preview_undo(redo=redo))
        if await confirmations.confirm_undo(self._app, undo):
            await engine.do(talk.undo(undo))
            self._controller.show_news()
            done, back = ("Redid", "/undo") if redo else ("Undid", "/redo")
            self._say(f"{done} “{one_line(undo.turn.prompt, 40)}”: {undo.files.outcome()} {back} takes it back.")

    async def do_redo(self, _: str) -> None:
        await self.do_undo("", redo=True)

    async def do_diff(self, _: str) -> None:
        if patch := await self._controller.engine.do(self._controller.live.diff()):
            self._app.push_screen(
                Viewer("Changes since this session began", await asyncio.to_thread(diff_blocks, patch))
            )
        else:
            self._say("No file has changed since this session began.")

    async def do_new(self, _: str) -> None:
        try:
            await self._controller.open(self._app.root, self._controller.options)
        except NoModel:
            await self._controller.leave()
            self._app.say(Answer(help.NO_MODEL))

    async def do_resume(self, name: str) -> None:
        controller, root = self._controller, self._app.root
        current = controller.talk and controller.talk.session_id
        if not name:
            others = [each for each in list_sessions(root) if each.id != current][:_MOST_SESSIONS]
            choices = [
                Choice(each.id, f"{datetime.fromtimestamp(each.last_used()):%b %d %H:%M}  {one_line(prompt, 56)}")
                for each in others
                if (prompt := first_prompt(each.journal))
            ]
            if not choices:
                raise DynctxError("This project has no other session.")
            name = (await self._app.ask("Go back to which session?", [], choices))[0] or ""
        if name and (found := find_session(root, name).id) != current:
            await controller.open(root, controller.options | {"resume": found})

    async def do_trust(self, _: str) -> None:
        if await confirmations.settle_trust(self._app, self._app.root, self._controller.flags(), again=True):
            self._say("Trusted. It holds from the next session on: /new starts one.")
        else:
            self._say("Nothing more is trusted.")

    async def do_mcp(self, _: str) -> None:
        users = (each for each in self._controller.live.loop.strategies if isinstance(each, ServerUser))
        servers = {name: server.status for user in users for name, server in user.servers.items()}
        self._app.say(help.listing(servers, "There are no MCP servers. `dynctx mcp add` sets one up."))

    async def do_skills(self, _: str) -> None:
        skills = {f"/{name}": skill.description for name, skill in self._controller.live.skills().items()}
        self._app.say(help.listing(skills, "There are no skills. `dynctx skills` makes and lists them."))

    async def do_export(self, name: str) -> None:
        session = self._controller.live.session
        file = session.files.resolve(name) if name else self._app.root / f"dynctx-{session.id}.md"
        if file.exists():
            raise DynctxError(f"{file} exists. Give another name.")
        form = form_of(file.name)
        await asyncio.to_thread(
            lambda: file.write_text(export(read_journal(session.project.folder.journal), form), "utf-8")
        )
        self._say(f"Wrote {file}")

    async def do_demo(self, _: str) -> None:
        stack = AsyncExitStack()
        root, options, task = stack.enter_context(demo_project(_DEMO_PACE))
        await self._controller.open(root, options, stack)
        self._controller.in_demo = True
        self._say(help.DEMO_BEGINS)
        await self._controller.turn(UserInput(task))
        self._say(help.DEMO_ENDS)

    def _say(self, text: str) -> None:
        self._app.say(notice_block(text, "dim"))


def _parsed(draft: Draft) -> tuple[str, str]:
    found = _NAME.fullmatch(draft.text)
    return (_ALIASES.get(found[1].lower(), found[1].lower()), found[2] or "") if found else ("", "")
