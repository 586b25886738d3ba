"""Defines `Harness`, the class through which a program runs the agent."""

import asyncio
import io
import os
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import AsyncExitStack, aclosing
from pathlib import Path
from typing import IO, Any, Self

from pydantic_ai import Tool
from pydantic_ai.models import Model

from dynctx.agent.answer_format import AnswerFormat
from dynctx.agent.loop import Loop
from dynctx.agent.open_session import OpenSession, open_session
from dynctx.agent.user_input import UserInput
from dynctx.checkpoints.snapshots import Snapshots
from dynctx.checkpoints.turns import Checkpoints
from dynctx.config.settings import Settings
from dynctx.context.undo import Turns
from dynctx.errors import DynctxError
from dynctx.events import Checkpoint, Event, Notice, Result
from dynctx.harness.composing import Composer
from dynctx.harness.other_tools import first_start_notice
from dynctx.harness.undoing import screen_old_stores, settle_undo
from dynctx.integrations.pydantic_ai.adapter import hooks_for
from dynctx.session.permissions import Approver
from dynctx.store.journal import read_journal
from dynctx.strategies.base import Strategy
from dynctx.strategies.user_hooks import AfterTool, App, BeforeTool


class Harness:
    """One session of the agent in one project. Open it with `async with`; each `run` goes on from the last.

    Args:
        cwd: The project folder.
        model: `PROVIDER:NAME` or a pydantic-ai model. By default, that of the provider whose key is set.
        resume: A session's id, or True for the project's latest.
        strategies: Your own, in addition to the built-in ones.
        approve: Asked about each `Action` that needs approval. Without it, such actions are denied.
        tools: Your own functions or pydantic-ai tools. They need no approval.
        before_tool: Called before each tool call, a subagent's too. If it returns a reason, the call is denied.
        after_tool: Called with each call and its result. If it returns text, the model gets that instead.
        instructions: Text to add to the system prompt.
        api_key: The key for `model`, in the place of the one in the environment.
        settings: Any setting, such as `mode="auto"` or `max_cost=2.0`. These win over files and variables.
            With `checkpoints=True`, `dynctx undo` can take a run back.
    """

    def __init__(
        self,
        cwd: str | os.PathLike[str] = ".",
        model: str | Model | None = None,
        *,
        resume: str | bool = False,
        strategies: Sequence[Strategy] = (),
        approve: Approver | None = None,
        tools: Sequence[Tool[Any] | Callable[..., Any]] = (),
        before_tool: BeforeTool | None = None,
        after_tool: AfterTool | None = None,
        instructions: str | None = None,
        api_key: str | None = None,
        **settings: Any,
    ) -> None:
        settings |= {"instructions": instructions, "api_key": api_key}
        if tools or before_tool or after_tool:
            strategies = [App(tools, before_tool, after_tool), *strategies]
        self._arguments = (Path(cwd).resolve(), model, resume, strategies, approve, settings)
        self._stack = AsyncExitStack()
        self._opened: OpenSession | None = None
        self._task: asyncio.Task[Result] | None = None
        self._attached = UserInput("")
        self._turns = Turns()

    async def __aenter__(self) -> Self:
        if self._opened:
            raise DynctxError("This harness is already open.")
        self._opened = await self._stack.enter_async_context(open_session(*self._arguments))
        try:
            self._loop = Loop(self._opened.session, self._opened.connection, self._opened.strategies, hooks_for)
            await self._open_checkpoints()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        try:
            await self._stop()
        finally:
            self._opened = None
            await self._stack.aclose()

    @property
    def session_id(self) -> str:
        """The session's id, which `resume` takes."""
        return self._open.session.id

    async def run(self, prompt: str, output_type: Any = None) -> Result:
        """Work on `prompt` until it is done or a limit is reached. Raises `DynctxError` if the provider fails.

        With an `output_type`, such as a pydantic model, `list[str]` or a JSON schema, `Result.output` has that type.
        """
        return await _final_result(self.stream(prompt, output_type))

    def stream(self, prompt: str, output_type: Any = None) -> AsyncGenerator[Event]:
        """Work on `prompt` and yield each event. The last is always a `Result`, also when the provider fails."""
        if not prompt.strip():
            raise DynctxError("The prompt is empty.")
        message = self._message(prompt)
        if output_type is not None:
            message.answer_format = AnswerFormat.of(output_type)
        return self._events(message)

    async def compact(self, focus: str = "") -> Result:
        """Summarise the conversation now. `focus` says what the summary should keep above all."""
        return await _final_result(self._events(None, focus))

    def _message(self, prompt: str) -> UserInput:
        """A program's prompt is plain text. It may come from anyone, so `/name` and `@file` mean nothing in it."""
        return UserInput(prompt)

    async def _events(self, user_input: UserInput | None, focus: str = "") -> AsyncGenerator[Event]:
        """Run one turn, or with None a summary, and yield its events. Closing the generator cancels the run."""
        opened = self._open
        self._require_idle()
        session = opened.session
        checkpoints = session.project.checkpoints if user_input else None
        if user_input and self._marks_turns():
            session.emit(Checkpoint(number=self._turns.last_checkpoint + 1))
        if checkpoints:
            checkpoints.begin(self._turns.last_checkpoint, ahead=session.policy.mode != "read-only")
        queue: asyncio.Queue[Event | None] = asyncio.Queue()
        unsubscribe = session.bus.subscribe(queue.put_nowait)
        while opened.notices:
            queue.put_nowait(opened.notices.pop(0))
        if user_input:
            user_input.notes[:0] = self._attached.notes
            user_input.notices += self._attached.notices
            self._attached = UserInput("")
        task = asyncio.create_task(self._loop.run(user_input, focus))
        self._task = task
        task.add_done_callback(lambda _: session.policy.end_turn())
        task.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            while (event := await queue.get()) and not isinstance(event, Result):
                yield event
            if checkpoints and self._task is task:
                # The result comes last, and only once the caller's own changes can't be taken for the turn's.
                await checkpoints.end()
                while not queue.empty():
                    if isinstance(late := queue.get_nowait(), Notice):
                        yield late
            if isinstance(event, Result) and event.status == "done" and user_input and user_input.answer_format:
                event = event.model_copy(update={"output": user_input.answer_format.parse(event.text)})
            if event:
                yield event
            await asyncio.wait([task])
            if not task.cancelled():
                task.result()
        finally:
            unsubscribe()
            if self._task is task:
                await self._stop()
                if checkpoints:
                    await checkpoints.end()

    async def _open_checkpoints(self) -> None:
        """Settle any undo that was cut short, and set up checkpoints if this harness makes them."""
        session = self._open.session
        if settled := await asyncio.to_thread(settle_undo, session.root):
            self._open.notices.append(Notice(text=settled))
        screening = asyncio.create_task(asyncio.to_thread(screen_old_stores))
        self._stack.push_async_callback(asyncio.wait, [screening])
        if self._saves_files(session.settings):
            snapshots = Snapshots(session.root, session.policy.concealer)
            session.project.checkpoints = Checkpoints(
                snapshots, session.id, session.settings, lambda text: session.emit(Notice(text=text))
            )
            self._stack.push_async_callback(session.project.checkpoints.close)
        if self._marks_turns():
            self._turns = Turns()
            for event in read_journal(session.project.folder.journal):
                self._turns.observe(event)
            session.bus.subscribe(self._turns.observe)

    def _saves_files(self, settings: Settings) -> bool:
        """Return whether turns get checkpoints. They cost time and disk, so a program has to ask for them."""
        return settings.checkpoints and "checkpoints" in settings.model_fields_set

    def _marks_turns(self) -> bool:
        """Return whether the journal gets a point to go back to before each turn."""
        return self._open.session.project.checkpoints is not None

    def cancel(self) -> None:
        """End the current run with the status `interrupted`. The session stays usable."""
        if self._task and not self._task.cancelling():
            # Queued behind the task's start: cancelled before that, it would end with no result.
            self._task.get_loop().call_soon_threadsafe(self._task.cancel)

    def attach(self, content: str | IO[bytes]) -> None:
        """Save text as a file in `$CTX`. The next run's model gets its path and a preview."""
        stream = io.BytesIO(content.encode(errors="replace")) if isinstance(content, str) else content
        self._attached.add_text(self._open.session, stream)

    @property
    def _running(self) -> bool:
        return bool(self._task and not self._task.done())

    def _require_idle(self) -> None:
        if self._running:
            raise DynctxError("A run is already going on in this session. Wait for it, or cancel it.")

    @property
    def _open(self) -> OpenSession:
        if not self._opened:
            raise DynctxError("Open the harness first: `async with Harness(...) as harness`.")
        return self._opened

    async def _stop(self) -> None:
        """Cancel the current run, if there is one, and wait for it to end."""
        if self._task and not self._task.done():
            self.cancel()
            await asyncio.wait([self._task])


class UndoableHarness(Harness):
    """The harness of our own front ends. It takes commands and mentions, and makes checkpoints unless told not to."""

    async def __aenter__(self) -> Self:
        await super().__aenter__()
        session = self._open.session
        self.composer = Composer(session, self._open.strategies)
        try:
            if account := await asyncio.to_thread(first_start_notice, session.root, session.settings):
                self._open.notices.insert(0, Notice(text=account))
        except BaseException:
            await self.__aexit__()
            raise
        return self

    def stream(self, prompt: str, output_type: Any = None) -> AsyncGenerator[Event]:
        if (focus := compact_focus(prompt)) is not None:
            return self._events(None, focus)
        return super().stream(prompt, output_type)

    def _message(self, prompt: str) -> UserInput:
        return self.composer.compose(prompt, {}, ["compact"])

    def _saves_files(self, settings: Settings) -> bool:
        return settings.checkpoints


def compact_focus(text: str) -> str | None:
    """Return what follows `/compact`, or None if the text is anything else."""
    name, *rest = text.split(maxsplit=1) or [""]
    return "".join(rest) if name.lower() == "/compact" else None


async def _final_result(stream: AsyncGenerator[Event]) -> Result:
    """Consume a run's events and return its result. Raise `DynctxError` if the run ended in an error."""
    async with aclosing(stream) as events:
        async for event in events:
            last = event
    assert isinstance(last, Result)
    if last.status == "error":
        raise DynctxError(last.reason)
    return last
