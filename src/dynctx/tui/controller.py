"""The controller opens sessions, takes the user's messages in turn, and passes events on to the window."""

import asyncio
import gc
import time
from collections.abc import Coroutine, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dynctx.agent.user_input import UserInput
from dynctx.errors import DynctxError
from dynctx.events import UserMessage
from dynctx.harness.approvals import Answer, Question
from dynctx.harness.interactive import Interactive
from dynctx.providers.registry import NoModel
from dynctx.terminals.user_shell import UserShell
from dynctx.tui import confirmations
from dynctx.tui.commands.demo import play_demo
from dynctx.tui.commands.registry import COMMANDS, Invocation, parse_command
from dynctx.tui.commands.settings import mode_after, no_sandbox_notice, set_mode
from dynctx.tui.completion import Completer
from dynctx.tui.dashboard import Dashboard
from dynctx.tui.event_feed import EventFeed
from dynctx.tui.old_journals import with_current_fields
from dynctx.tui.ports import Screen
from dynctx.tui.prompt_history import Draft
from dynctx.tui.render.base import heading_block
from dynctx.tui.render.blocks import notice_block
from dynctx.tui.session_thread import SessionThread, on_loop
from dynctx.tui.shell_escape import ShellEscape
from dynctx.tui.stats import SessionStats
from dynctx.tui.transcript import Transcript

_TICK_SECONDS = 0.1


@dataclass(eq=False)
class _Waiting:
    """A message or a command in the queue."""

    draft: Draft
    steering: UserInput | None = None
    """Set once it has been handed to the run, to steer it."""


class Controller:
    """Implements `ports.InputHandler` for the window and `ports.SessionHandle` for commands, which document it."""

    def __init__(self, screen: Screen, thread: SessionThread, options: Mapping[str, Any]) -> None:
        self.thread = thread
        self.options = dict(options)
        self.harness: Interactive | None = None
        self.stats = SessionStats()
        self.opening = True
        self.in_demo = False
        self.notifies = True
        self.last_session: str | None = None
        self.busy_since = 0.0
        self._screen = screen
        self._transcript = Transcript(screen.transcript.blocks, lambda _: screen.root)
        self._dashboard = Dashboard(screen, self)
        self._completer = Completer(self)
        self._ui_loop = asyncio.get_running_loop()
        self._stack = AsyncExitStack()
        self._feed: EventFeed | None = None
        self._waiting: list[_Waiting] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._worker: asyncio.Task[None] | None = None
        self._shell_escape: ShellEscape | None = None

    @property
    def busy(self) -> bool:
        return bool(self._worker)

    @property
    def activity(self) -> str:
        if self.opening:
            return "Starting"
        if self._shell_escape:
            return "Running your command"
        return self._transcript.activity

    @property
    def live(self) -> Interactive:
        if not self.harness:
            raise DynctxError("There is no session. /model NAME starts one, or /new if a key is set. Or try /demo.")
        return self.harness

    # Opening and closing sessions.

    async def start(self, early: list[Draft]) -> None:
        self._screen.prompt.complete = self._completer.completions
        self._screen.prompt.take_back = self._take_back
        self._screen.set_interval(_TICK_SECONDS, self._tick)
        self._waiting += map(_Waiting, early)
        self._start_worker(self._open_first_session())

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.thread.do(self._stack.aclose())

    def flags(self) -> dict[str, Any]:
        return {key: value for key, value in self.options.items() if key not in ("model", "resume")}

    async def open(self, root: Path, options: dict[str, Any], stack: AsyncExitStack | None = None) -> None:
        self.opening = True
        stack = stack or AsyncExitStack()
        harness = Interactive(root, self._approve, **options)
        previous = self._stack
        self._stack = AsyncExitStack()
        self._stack.push_async_callback(previous.aclose)
        self._stack.push_async_callback(stack.aclose)
        try:
            self._transcript, self.stats, self._feed = await self.thread.do(self._enter(harness, stack))
        except Exception:
            await self.thread.do(stack.aclose())
            raise
        finally:
            self.opening = False
        self.harness = harness
        self.in_demo = False
        self.notifies = harness.session.settings.notify
        self._screen.transcript.show(self._transcript.blocks)
        self._completer.use_files_of(harness.session)
        self.show_events()
        await self.thread.do(previous.aclose())

    async def leave(self) -> None:
        self.harness = None
        self.in_demo = False
        self.stats = SessionStats()
        self._screen.transcript.show([heading_block(self._screen.root)])
        await self.thread.do(self._stack.aclose())

    async def _open_first_session(self) -> None:
        """Ask about trust and open a session. If no model is set up, offer the demo instead."""
        try:
            await confirmations.settle_trust(self._screen, self._screen.root, self.flags(), again=False)
            await self.open(self._screen.root, self.options)
        except NoModel:
            self.opening = False
            self._take_back()
            if await confirmations.offer_demo(self._screen):
                self.busy_since = time.monotonic()
                await Invocation(play_demo, "", {}).run(self._screen, self)
        finally:
            self.opening = False
            self.options.pop("resume", None)
            _resume_garbage_collection()

    async def _enter(self, harness: Interactive, stack: AsyncExitStack) -> tuple[Transcript, SessionStats, EventFeed]:
        """Start a session, read its past and subscribe to its events. This runs on the session's thread."""
        session = (await stack.enter_async_context(harness)).session
        self._user_shell = UserShell(session.root, session.project.folder, session.settings, session.project.secrets)
        stack.push_async_callback(self._user_shell.close)
        transcript = Transcript([heading_block(session.root)], session.outputs.path)
        stats = SessionStats()
        for event in with_current_fields(harness.past()):
            transcript.observe(event)
            stats.observe(event)
        stats.sizes = session.state.meter.window.sizes()
        stats.window = session.limits.window
        if session.policy.mode == "auto" and not session.policy.sandboxing:
            transcript.blocks.append(no_sandbox_notice(session))
        for name in sorted(harness.composer.descriptions().keys() & COMMANDS.keys()):
            transcript.blocks.append(notice_block(f"/{name} is built in. Your own of that name is /project:{name}."))
        feed = EventFeed(session, self._screen, self._ui_loop, self.show_events)
        stack.callback(session.bus.subscribe(feed.put))
        return transcript, stats, feed

    # The queue of messages and commands.

    def submit(self, draft: Draft, *, afterwards: bool) -> None:
        invocation = parse_command(draft)
        if invocation and invocation.runs_at_once(opening=self.opening):
            self._start_task(invocation.run(self._screen, self), draft)
            return
        item = _Waiting(draft)
        self._waiting.append(item)
        if not self.busy:
            self._start_worker(None)
        elif not (afterwards or invocation or draft.text.startswith("!") or self.in_demo):
            self._start_task(self._steer(item))
        self._dashboard.tick()

    def next_mode(self) -> None:
        async def switch() -> None:
            mode = mode_after(self.live.session.policy.mode)
            await Invocation(set_mode, mode, {}).run(self._screen, self)

        self._start_task(switch())

    def interrupt(self) -> None:
        self._take_back()
        if self._shell_escape:
            self._shell_escape.cancel()
        elif self.harness:
            self.harness.cancel()

    def send_to_background(self) -> None:
        async def detach() -> None:
            if not await self.thread.call(self.live.session.project.shell.detach):
                self._screen.say(notice_block("The agent is running no command to send to the background.", "dim"))

        self._start_task(detach())

    @property
    def checklist(self) -> str:
        return self.harness.session.state.remembered.checklist if self.harness else ""

    def waiting_messages(self) -> list[tuple[str, bool]]:
        return [(item.draft.text, item.steering is not None) for item in self._waiting]

    def _take_back(self) -> bool:
        """Put the waiting messages back in the prompt, except any that the run has just taken. Return if any were."""
        drafts = []
        for item in self._waiting:
            if not item.steering or (self.harness and self.harness.withdraw(item.steering)):
                drafts.append(item.draft)
        self._waiting = []
        if drafts:
            self._screen.prompt.give_back(drafts)
        return bool(drafts)

    def _start_worker(self, first: Coroutine[Any, Any, None] | None) -> None:
        """Start the task that awaits `first`, and then takes up what is queued until nothing is left."""

        async def work() -> None:
            try:
                if first:
                    await self._showing_errors(first, None)
                while self._waiting:
                    self.busy_since = time.monotonic()
                    draft = self._waiting.pop(0).draft
                    await self._showing_errors(self._take_up(draft), draft)
            finally:
                self._worker = None
            self.redraw()

        self.busy_since = time.monotonic()
        self._worker = self._start_task(work())

    def _start_task(self, work: Coroutine[Any, Any, Any], draft: Draft | None = None) -> asyncio.Task[None]:
        task = asyncio.create_task(self._showing_errors(work, draft))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _showing_errors(self, work: Coroutine[Any, Any, Any], draft: Draft | None) -> None:
        """Await `work`. If it fails, show why, and put the message that caused it and those behind it in the prompt."""
        try:
            await work
        except Exception as error:
            self.show_events()
            expected = isinstance(error, DynctxError | OSError)
            self._screen.say(notice_block(str(error) if expected else f"A fault in dynctx: {error!r}", "red"))
            invocation = parse_command(draft) if draft else None
            if draft and not invocation:
                self._waiting.insert(0, _Waiting(draft))
            if not (invocation and invocation.command.immediate):
                self._take_back()

    async def _take_up(self, draft: Draft) -> None:
        """Run a slash command or a shell command, or send a message."""
        if invocation := parse_command(draft):
            await invocation.run(self._screen, self)
        elif draft.text.startswith("!"):
            await self._run_shell_escape(draft.expanded()[1:].strip())
        else:
            message = await self.compose(draft)
            if self.in_demo:
                raise DynctxError("The demo's model is a script, and can't answer. /new leaves the demo.")
            await self.turn(message)

    async def _steer(self, item: _Waiting) -> None:
        """Hand a queued message to the current run, if there is one that can take it."""
        if not self.harness or self.opening:
            return
        try:
            message = await self.compose(item.draft)
        except DynctxError:
            return  # It stays queued, and is refused in its turn.
        if item in self._waiting and self.live.steer(message):
            item.steering = message

    async def _run_shell_escape(self, command: str) -> None:
        if not self.harness:
            raise DynctxError("There is no session to run it for.")
        if not command:
            raise DynctxError("Give a command after the !.")
        self._shell_escape = ShellEscape(command, self._user_shell, self._screen, self.thread)
        try:
            await self._shell_escape.wait()
        finally:
            self._shell_escape = None

    # Turns.

    async def compose(self, draft: Draft) -> UserInput:
        harness = self.live
        return await self.thread.call(lambda: harness.compose(draft.text, draft.pastes, list(COMMANDS)))

    async def turn(self, message: UserInput | None, focus: str = "") -> None:
        harness = self.live
        while True:
            result = await self.thread.do(harness.send(message, focus))
            self.show_events()
            if not self.in_demo:
                self.last_session = result.session
            if result.status != "done":
                self._take_back()
            for item in self._waiting:  # What came too late to steer this turn starts the next.
                if item.steering and harness.withdraw(item.steering):
                    item.steering = None
            proposes_plan = message and harness.planning and result.status == "done" and result.text.strip()
            if self._waiting or not proposes_plan:
                break
            key, change = await confirmations.review_plan(self._screen)
            if key in ("yes", "auto"):
                message = harness.approve_plan(result.text, "auto" if key == "auto" else None)
            elif change:
                message = await self.compose(Draft(change))
            else:
                return
        if not self._waiting and result.status != "interrupted":
            self._screen.alert(result.reason or result.text or "Finished.")

    async def _approve(self, question: Question) -> Answer:
        """Put a permission question to the user. This is called on the session's thread."""
        answer = await on_loop(self._ui_loop, self._ask_approval(question))
        if answer is None:
            return await asyncio.Future[Answer]()  # Wait for the cancel, which is on its way.
        return answer

    async def _ask_approval(self, question: Question) -> Answer | None:
        self.show_events()
        answer = await confirmations.approve(self._screen, question)
        if answer is None:
            self.interrupt()
        return answer

    # Drawing.

    def redraw(self) -> None:
        self._dashboard.draw()

    def show_events(self) -> None:
        stats_changed = False
        if self._feed and self.harness:
            for event, sizes in self._feed.drain():
                self._transcript.observe(event)
                if sizes is not None:
                    self.stats.observe(event)
                    self.stats.sizes = sizes
                    stats_changed = True
                if isinstance(event, UserMessage):
                    self._forget_sent_messages()
        self._screen.transcript.catch_up()
        if stats_changed or not self.busy or not self.stats.steps:
            self.stats.window = self.harness.session.limits.window if self.harness else 0
            self.redraw()

    def _forget_sent_messages(self) -> None:
        self._waiting = [item for item in self._waiting if not item.steering or self.live.is_waiting(item.steering)]

    def _tick(self) -> None:
        """Show the latest output of running commands, and turn the spinner."""
        calls = [call for call in self._transcript.running.values() if call.live]
        if self._shell_escape:
            calls.append(self._shell_escape.block)
        for call in calls:
            call.follow_output()
        if calls:
            self._screen.transcript.catch_up()
        self._dashboard.tick()


def _resume_garbage_collection() -> None:
    """Turn the collector back on after the imports. It skips what they made, as walking that would hold up the keys."""
    if not gc.isenabled():
        gc.freeze()
        gc.set_threshold(5000, 3, 100)  # Small steps, and as few full collections as may be.
        gc.enable()
