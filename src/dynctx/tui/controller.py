"""Between the window and a session: opening one, passing its events on, and taking the user's messages in turn."""

import asyncio
import gc
import time
from collections import Counter, deque
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dynctx.agent.user_input import UserInput
from dynctx.errors import DynctxError
from dynctx.events import Delta, Event, UserMessage
from dynctx.harness.approvals import Answer, Question
from dynctx.harness.interactive import Interactive
from dynctx.harness.planning import has_checklist
from dynctx.providers.registry import NoModel
from dynctx.terminals.user_shell import UserShell
from dynctx.tui import confirmations
from dynctx.tui.app import Dynctx, heading
from dynctx.tui.commands import Commands
from dynctx.tui.dashboard import Dashboard
from dynctx.tui.prompt_history import Draft
from dynctx.tui.render.blocks import Call, notice_block
from dynctx.tui.session_thread import on_loop
from dynctx.tui.stats import SessionStats
from dynctx.tui.transcript import Transcript

_FRAME_SECONDS = 0.05
_KEY_SECONDS, _MOST_YIELDS = 0.025, 4
_TICK_SECONDS = 0.1
_NEED_NO_SESSION = ("/help", "/context", "/quit", "/exit")

_Inbox = deque[tuple[Event, Counter[str] | None]]
"""Events on their way from the engine's thread, each with the window's sizes after it."""


@dataclass(eq=False)
class Waiting:
    draft: Draft
    said: UserInput | None = None
    """Set once it has been handed to the run, to steer it."""


class Controller:
    def __init__(self, app: Dynctx) -> None:
        self.app, self.engine = app, app.engine
        self.options = dict(app.options)
        self.talk: Interactive | None = None
        self.story = Transcript(app.transcript.blocks, lambda _: app.root)
        self.figures = SessionStats()
        self.commands, self.dashboard = Commands(self), Dashboard(self)
        self.waiting: list[Waiting] = []
        self.opening, self.in_demo, self.notifies = True, False, True
        self.last_session: str | None = None
        self.began = 0.0
        self._loop = asyncio.get_running_loop()
        self._stack = AsyncExitStack()
        self._inbox: _Inbox = deque()
        self._woken, self._yielded = False, 0
        self._tasks: set[asyncio.Task[None]] = set()
        self._working: asyncio.Task[None] | None = None
        self._own: tuple[asyncio.Task[Any], Call] | None = None

    @property
    def busy(self) -> bool:
        return bool(self._working)

    @property
    def activity(self) -> str:
        return "Starting" if self.opening else "Running your command" if self._own else self.story.activity

    @property
    def live(self) -> Interactive:
        if not self.talk:
            raise DynctxError("There is no session. /model NAME starts one, or /new if a key is set. Or try /demo.")
        return self.talk

    async def start(self, early: list[Draft]) -> None:
        self.app.prompt.complete, self.app.prompt.take_back = self.commands.completions, self.take_back
        self.app.set_interval(_TICK_SECONDS, self._tick)
        self.waiting += map(Waiting, early)
        self._work(self._first_open())

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.engine.do(self._stack.aclose())

    def start_task(self, work: Coroutine[Any, Any, Any], draft: Draft | None = None) -> asyncio.Task[None]:
        """What goes wrong in it is shown, and the `draft` that caused it is given back."""
        self._tasks.add(task := asyncio.create_task(self._guarded(work, draft)))
        task.add_done_callback(self._tasks.discard)
        return task

    def submit(self, draft: Draft, *, afterwards: bool) -> None:
        if self.commands.is_immediate(draft) and (not self.opening or draft.text in _NEED_NO_SESSION):
            self.start_task(self.commands.run(draft), draft)
            return
        self.waiting.append(item := Waiting(draft))
        if not self.busy:
            self._work(None)
        elif not (afterwards or self.commands.is_command(draft) or draft.text.startswith("!") or self.in_demo):
            self.start_task(self._steer(item))
        self.dashboard.tick()

    def interrupt(self) -> None:
        self.take_back()
        if self._own:
            self._own[0].cancel()
        elif self.talk:
            self.talk.cancel()

    def take_back(self) -> bool:
        """Put the waiting messages back in the prompt, but for one that the run has just taken."""
        items, self.waiting = self.waiting, []
        drafts = [item.draft for item in items if not item.said or (self.talk and self.talk.withdraw(item.said))]
        if drafts:
            self.app.prompt.give_back(drafts)
        return bool(drafts)

    async def open(self, root: Path, options: dict[str, Any], stack: AsyncExitStack | None = None) -> None:
        """The session before it is closed only once this one is open. `stack` is closed with it."""
        self.opening, stack, talk = True, stack or AsyncExitStack(), Interactive(root, self._approve, **options)
        old, self._stack = self._stack, AsyncExitStack()
        self._stack.push_async_callback(old.aclose)
        self._stack.push_async_callback(stack.aclose)
        try:
            story, figures, inbox = await self.engine.do(self._enter(talk, stack))
        except Exception:
            await self.engine.do(stack.aclose())
            raise
        finally:
            self.opening = False
        self.talk, self.story, self.figures, self._inbox, self.in_demo = talk, story, figures, inbox, False
        self.notifies = talk.session.settings.notify
        self.app.transcript.show(story.blocks)
        self.commands.session_changed()
        self.show_news()
        await self.engine.do(old.aclose())

    async def leave(self) -> None:
        self.talk, self.in_demo, self.figures = None, False, SessionStats()
        self.app.transcript.show([heading(self.app.root)])
        await self.engine.do(self._stack.aclose())

    async def turn(self, said: UserInput | None) -> None:
        """And those that follow from it, while a plan is being settled."""
        talk = self.live
        while True:
            result = await self.engine.do(talk.send(said))
            self.show_news()
            self.last_session = self.last_session if self.in_demo else result.session
            if result.status != "done":
                self.take_back()
            for item in self.waiting:
                item.said = None if item.said and talk.withdraw(item.said) else item.said
            if self.waiting or not (said and talk.planning and result.status == "done" and has_checklist(result.text)):
                break
            key, change = await confirmations.review_plan(self.app)
            if key != "yes" and not change:
                return
            said = talk.approve_plan(result.text) if key == "yes" else await self.compose(Draft(change))
        if not self.waiting and result.status != "interrupted":
            self.app.call_user(result.reason or result.text or "Finished.")

    async def compose(self, draft: Draft) -> UserInput:
        talk = self.live
        return await self.engine.call(lambda: talk.compose(draft.text, draft.pastes))

    def show_news(self) -> None:
        self._woken, counted = False, False
        while self._inbox and self.talk:
            event, sizes = self._inbox.popleft()
            self.story.observe(event)
            if sizes is not None:
                self.figures.observe(event)
                self.figures.sizes, counted = sizes, True
            if isinstance(event, UserMessage):
                self.waiting = [item for item in self.waiting if not item.said or self.talk.is_waiting(item.said)]
        self.app.transcript.catch_up()
        if counted or not self.busy or not self.figures.steps:
            self.figures.window = self.talk.session.limits.window if self.talk else 0
            self.dashboard.draw()

    def _next_frame(self) -> None:
        """A key that is on its way to the screen goes first."""
        if time.monotonic() < self.app.last_key + _KEY_SECONDS and self._yielded < _MOST_YIELDS:
            self._yielded += 1
            self._loop.call_later(_KEY_SECONDS, self._next_frame)
        else:
            self._yielded = 0
            self.show_news()

    async def _first_open(self) -> None:
        try:
            await confirmations.settle_trust(self.app, self.app.root, self.flags(), again=False)
            await self.open(self.app.root, self.options)
        except NoModel:
            self.opening = False
            self.take_back()
            await self.commands.offer_demo()
        finally:
            self.opening = False
            self.options.pop("resume", None)
            if not gc.isenabled():  # A collection that walks all that the imports made would hold up the keys.
                gc.freeze()
                gc.set_threshold(5000, 3, 100)  # Small steps, and as few full collections as may be.
                gc.enable()

    def flags(self) -> dict[str, Any]:
        return {key: value for key, value in self.options.items() if key not in ("model", "resume")}

    async def _enter(self, talk: Interactive, stack: AsyncExitStack) -> tuple[Transcript, SessionStats, _Inbox]:
        """On the engine's thread."""
        session = (await stack.enter_async_context(talk)).session
        self._own_shell = UserShell(session.root, session.project.folder, session.settings, session.project.secrets)
        stack.push_async_callback(self._own_shell.close)
        story, figures = Transcript([heading(session.root)], session.outputs.path), SessionStats()
        for event in talk.past():
            story.observe(event)
            figures.observe(event)
        figures.sizes, figures.window = session.state.meter.window.sizes(), session.limits.window
        if session.policy.mode == "auto" and not session.policy.sandboxing:
            story.blocks.append(self.commands.no_sandbox(session))

        inbox: _Inbox = deque()

        def pass_on(event: Event) -> None:
            inbox.append((event, None if isinstance(event, Delta) else session.state.meter.window.sizes()))
            if not self._woken:
                self._woken = True
                self._loop.call_soon_threadsafe(self._loop.call_later, _FRAME_SECONDS, self._next_frame)

        stack.callback(session.bus.subscribe(pass_on))
        return story, figures, inbox

    def _work(self, first: Coroutine[Any, Any, None] | None) -> None:
        async def drain() -> None:
            try:
                if first:
                    await self._guarded(first, None)
                while self.waiting:
                    self.began, draft = time.monotonic(), self.waiting.pop(0).draft
                    await self._guarded(self._take_up(draft), draft)
            finally:
                self._working = None
            self.dashboard.draw()

        self.began, self._working = time.monotonic(), self.start_task(drain())

    async def _guarded(self, work: Coroutine[Any, Any, Any], draft: Draft | None) -> None:
        try:
            await work
        except Exception as error:
            self.show_news()
            known = isinstance(error, DynctxError | OSError)
            self.app.say(notice_block(str(error) if known else f"A fault in dynctx: {error!r}", "red"))
            if draft and not self.commands.is_command(draft):
                self.waiting.insert(0, Waiting(draft))
            if not (draft and self.commands.is_immediate(draft)):
                self.take_back()

    async def _take_up(self, draft: Draft) -> None:
        if self.commands.is_command(draft):
            await self.commands.run(draft)
        elif draft.text.startswith("!"):
            await self._run_own(draft.expanded()[1:].strip())
        else:
            self.commands.refuse_unknown(draft)
            if self.in_demo:
                raise DynctxError("The demo's model is a script, and can't answer. /new leaves the demo.")
            await self.turn(await self.compose(draft))

    async def _steer(self, item: Waiting) -> None:
        try:
            said = await self.compose(item.draft) if self.talk and not self.opening else None
        except DynctxError:
            return  # It stays queued, and is refused in its turn.
        if said and item in self.waiting and self.live.steer(said):
            item.said = said

    async def _run_own(self, command: str) -> None:
        if not (self.talk and command):
            raise DynctxError("Give a command after the !." if self.talk else "There is no session to run it for.")
        self.app.say(call := Call("!", {"command": command}))
        call.unfolded, call.live = True, self._own_shell.output
        self._own = (task := asyncio.create_task(self.engine.do(self._own_shell.run(command))), call)
        try:
            await asyncio.wait([task])
        finally:
            self._own = None
        call.follow_output()
        if task.cancelled():
            call.finish("interrupted", call.result)
        else:
            code, log = task.result()
            ending = f"Exit code {code}. The model can read it in $CTX/terminals/{log.name}"
            call.finish("failed" if code else "success", f"{call.result.rstrip()}\n{ending}")
        self.app.transcript.catch_up()

    async def _approve(self, question: Question) -> Answer:
        """On the engine's thread."""
        answer = await on_loop(self._loop, self._ask(question))
        return answer or await asyncio.Future[Answer]()  # The cancel is on its way.

    async def _ask(self, question: Question) -> Answer | None:
        self.show_news()
        answer = await confirmations.approve(self.app, question)
        if answer is None:
            self.interrupt()
        return answer

    def _tick(self) -> None:
        calls = [call for call in (*self.story.running.values(), *(self._own or ())[1:]) if call.live]
        for call in calls:
            call.follow_output()
        if calls:
            self.app.transcript.catch_up()
        self.dashboard.tick()
