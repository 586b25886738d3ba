"""Runs the user's hooks at the points of a session, and acts on what they say.

`foreign/hook_output.py` knows what a hook's answer means, and `call_hooks.py` has the points around a tool call.
"""

import asyncio
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from dynctx.config.hooks import Hook, HookEvent
from dynctx.config.paths import private_folder
from dynctx.config.settings import Settings
from dynctx.errors import DynctxError
from dynctx.events import Note, Notice
from dynctx.foreign.hook_output import ENVIRONMENT_FILE_VARIABLE, PERMISSION_MODES, PROJECT_VARIABLE, HookOutcome
from dynctx.previews.text import preview_lines
from dynctx.session.bus import EventBus
from dynctx.session.outputs import OutputFiles
from dynctx.session.project import Project
from dynctx.shell.hook_process import run_hook
from dynctx.text import one_line

SOURCE = "hooks"

_TIMEOUTS: dict[HookEvent, float] = {"UserPromptSubmit": 30, "SessionEnd": 10}
_USUAL_TIMEOUT = 600
_SHOWN_WHOLE = 10_000
_PREVIEW_TOKENS = 500
_MOST_CONTINUATIONS = 8


class CommandHooks:
    """The hooks of one session, or of one subagent."""

    def __init__(self, project: Project, settings: Settings, bus: EventBus, outputs: OutputFiles) -> None:
        self.hooks = list(dict.fromkeys(settings.hooks))
        self.stop_reason: str | None = None
        """Why a hook wants the run to end."""
        self.agent: str | None = None
        """The subagent's name, in a subagent."""
        self._project = project
        self._bus = bus
        self._outputs = outputs
        self._has_started = False
        self._continuations = 0
        self._in_background: set[asyncio.Task[None]] = set()
        self._late_context: list[str] = []

    async def begin_run(self, *, is_resumed: bool) -> None:
        """Run the hooks for a subagent's start, or before the first run those for the session's."""
        self.stop_reason = None
        self._continuations = 0
        if self.agent:
            await self.run("SubagentStart", {}, [self.agent])
        elif not self._has_started:
            self._has_started = True
            await self.session_starts("resume" if is_resumed else "startup")

    async def session_starts(self, source: str) -> None:
        await self.run("SessionStart", {"source": source}, [source])

    async def refusal_of(self, prompt: str) -> str | None:
        """Return why a hook keeps a message of the user's from being sent, if one does."""
        if self.agent:
            return None
        outcome = await self.run("UserPromptSubmit", {"prompt": prompt})
        reasons = outcome.blocks or filter(None, [outcome.stops])
        return " ".join(f"A hook kept the message from being sent: {self.shortened(each)}" for each in reasons) or None

    async def keeps_going(self, answer: str) -> bool:
        """Return whether a hook objects to the model's stopping here. The model has then been told why."""
        event: HookEvent = "SubagentStop" if self.agent else "Stop"
        fields = {"stop_hook_active": self._continuations > 0, "last_assistant_message": answer}
        outcome = await self.run(event, fields, [self.agent] if self.agent else None)
        if outcome.stops or not outcome.blocks:
            return False
        self._continuations += 1
        if self._continuations > _MOST_CONTINUATIONS:
            self._tell_user(f"A {event} hook has objected {_MOST_CONTINUATIONS} times, and is overruled.")
            return False
        for reason in outcome.blocks:
            self._tell_user(f"A {event} hook has the model go on: {reason}")
            self.tell_model(f"A hook of the user's says that you are not done: {reason}")
        return True

    async def close(self) -> None:
        """Run the hooks for the session's end, and stop those that are still running in the background."""
        if self._has_started:
            await self.run("SessionEnd", {"reason": "other"}, ["other"])
        if self._in_background:
            _, running = await asyncio.wait(self._in_background, timeout=1)
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    async def run(
        self,
        event: HookEvent,
        fields: dict[str, Any],
        names: Iterable[str] | None = None,
        meets: Callable[[str], bool] = lambda _: False,
    ) -> HookOutcome:
        """Run an event's hooks at once, pass on their messages and context, and return what they said.

        Their matchers are compared with `names`, if the event has any. `meets` tests a hook's condition.
        """
        outcome = HookOutcome()
        hooks = [
            hook
            for hook in self.hooks
            if hook.event == event
            and (names is None or hook.matches(names))
            and (not hook.condition or meets(hook.condition))
        ]
        if not hooks:
            return outcome
        given = json.dumps(self._common_fields(event) | fields, default=str).encode()
        for hook in hooks:
            if hook.in_background:
                task = asyncio.create_task(self._run_in_background(hook, given))
                self._in_background.add(task)
                task.add_done_callback(self._in_background.discard)
        await asyncio.gather(*(self._run_one(hook, given, outcome) for hook in hooks if not hook.in_background))
        for message in outcome.messages:
            self._tell_user(message)
        if not (event == "UserPromptSubmit" and outcome.blocks):
            for text in outcome.context:
                self.tell_model(f"From a hook of the user's: {text}")
        self.stop_reason = self.stop_reason or outcome.stops
        return outcome

    def report_late_context(self) -> None:
        """Tell the model what the hooks in the background have said since the last request."""
        while self._late_context:
            self.tell_model(f"From a hook of the user's: {self._late_context.pop(0)}")

    def tell_model(self, text: str) -> None:
        self._bus.emit(Note(source=SOURCE, text=self.shortened(text)))

    def shortened(self, text: str) -> str:
        """Return a short text as it is. Save a long one, and return its start, its end and the path."""
        if len(text) <= _SHOWN_WHOLE:
            return text
        file = self._outputs.new()
        file.write_text(self._project.secrets.redact(text), "utf-8", "replace")
        preview = preview_lines(file, _PREVIEW_TOKENS)
        return f"A hook's output ({len(text):,} characters) is in {self._project.context.pointer(file)}:\n{preview}"

    def _tell_user(self, text: str) -> None:
        self._bus.emit(Notice(text=self.shortened(text.strip())))

    async def _run_in_background(self, hook: Hook, given: bytes) -> None:
        outcome = HookOutcome()
        await self._run_one(hook, given, outcome)
        for message in outcome.messages:
            self._tell_user(message)
        self._late_context += [*outcome.context, *outcome.blocks]

    async def _run_one(self, hook: Hook, given: bytes, outcome: HookOutcome) -> None:
        """Run a hook in the project's folder, where the model's `cd` can't change what a relative path means."""
        name = f"The {hook.event} hook `{one_line(hook.command_line, 80)}`"
        folder = Path(hook.folder or self._project.root)
        shell = self._project.shell
        environment = shell.supervise() | {PROJECT_VARIABLE: str(folder)}
        variables_file = private_folder(shell.scratch) / "from-hooks.bash"
        if hook.event == "SessionStart":
            environment[ENVIRONMENT_FILE_VARIABLE] = str(variables_file)
        if hook.args is None:
            words = ["bash", "-c", hook.command]
        else:
            words = [word.replace(f"${{{PROJECT_VARIABLE}}}", str(folder)) for word in (hook.command, *hook.args)]
        timeout = hook.timeout or _TIMEOUTS.get(hook.event, _USUAL_TIMEOUT)

        def on_slow() -> None:
            if not hook.in_background:
                self._tell_user(f"{name} is still running. It has {timeout:g} s.")

        try:
            outcome.add(hook.event, name, *await run_hook(words, given, folder, environment, timeout, on_slow))
        except DynctxError as error:
            outcome.messages.append(f"{name} {error}, and was passed over.")
        if hook.event == "SessionStart" and variables_file.exists():
            shell.start_with(variables_file)

    def _common_fields(self, event: HookEvent) -> dict[str, Any]:
        project = self._project
        fields = {
            "session_id": project.folder.id,
            "transcript_path": str(project.folder.journal),
            "cwd": str(project.shell.folder),
            "permission_mode": PERMISSION_MODES[project.policy.mode],
            "hook_event_name": event,
        }
        if self.agent:
            fields |= {"agent_id": f"{self.agent}-{id(self):x}", "agent_type": self.agent}
        return fields
