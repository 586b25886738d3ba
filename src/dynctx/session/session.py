"""What tools and strategies work with: the project, `$CTX`, the policy and the event stream."""

import copy
import inspect
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NoReturn, Protocol

from dynctx.checkpoints.turns import Checkpoints
from dynctx.codebase.indexes import Indexes
from dynctx.config.settings import Settings
from dynctx.context.conversation import Conversation
from dynctx.errors import DynctxError
from dynctx.events import Charge, Delta, Event, FileSeen, Nested, Note, Notice, OutputOpened, Result
from dynctx.events.undo import UndoSnapshots
from dynctx.ledger.meter import Meter
from dynctx.ledger.prices import PriceList
from dynctx.policy.actions import Action, Verdict
from dynctx.policy.policy import Policy
from dynctx.shell.bash import Shell
from dynctx.shell.jobs import Jobs
from dynctx.store.context import ContextFolder
from dynctx.store.retention import trim_files
from dynctx.store.secrets import Secrets
from dynctx.store.sessions import SessionFolder

Approver = Callable[[Action], bool | str | Awaitable[bool | str]]
"""Answers True to allow an action, and False or the reason to deny it."""

_PAGE_BYTES = 40_000


class Denied(DynctxError):
    """Policy or the user refused an action."""


class WindowTooSmall(DynctxError):
    """No compaction can make the next request fit."""


class AskAside(Protocol):
    async def __call__(self, source: str, text: str, *, whole: bool) -> str:
        """The model's answer to `text`, put after the conversation or, unless `whole`, after its last request."""


@dataclass(frozen=True)
class SubagentTask:
    """A task for a read-only subagent. `follow` is given each of its events."""

    system_prompt: str
    task: str
    model: str | None
    steps: int
    tokens: int
    follow: Callable[[Event], None]


async def _no_model(*_: object, **__: object) -> NoReturn:
    raise DynctxError("There is no model to ask.")


@dataclass(frozen=True)
class Reader:
    """What the model can take in. Sizes shrink with its window, so that one result never fills it."""

    takes_images: bool
    window: int
    inline_chars: int
    page_bytes: int

    @classmethod
    def sized(cls, window: int, inline_chars: int, *, takes_images: bool) -> "Reader":
        return cls(takes_images, window, min(inline_chars, window // 2), min(_PAGE_BYTES, window * 3 // 5))


class Session:
    def __init__(
        self,
        root: Path,
        folder: SessionFolder,
        settings: Settings,
        reader: Reader,
        prices: PriceList,
        secrets: Secrets,
        approve: Approver | None,
    ) -> None:
        self.id = folder.id
        self.folder = folder
        self.root = root
        self.settings = settings
        self.reader = reader
        self.prices = prices
        self.secrets = secrets
        self.conversation = Conversation()
        self.meter = Meter()
        self.clock: Callable[[], datetime] = lambda: datetime.now(UTC)
        self.cache_seconds = 300.0
        """How long the provider keeps an unused prefix."""
        self.compaction_wanted: Literal["asked", "overflow"] | None = None
        """Why the conversation is to be summarised before the next request, whatever its size."""
        self.ask_aside: AskAside = _no_model
        self.delegate: Callable[[SubagentTask], Awaitable[Result]] = _no_model
        self.suggest: Callable[[str, Path], list[str]] | None = None
        """Rows to add to a grep that found nothing or too much, from its words and its folder."""
        self.outline: Callable[[Path, int], list[str]] | None = None
        """Rows that describe a large file, in so many bytes."""
        self.context = ContextFolder(folder.context)
        self.policy = Policy(root, self.context, settings)
        environment = secrets.withheld_from(os.environ, settings.pass_env) | {"CTX": str(self.context.path)}
        self.shell = Shell(root, folder.path / "shell", self.id, environment, secrets.redact)
        self.shell.readable.append(self.context.path)
        self.checkpoints: Checkpoints | None = None
        self.jobs = Jobs(self.shell, self.context, settings.output_quota)
        self.indexes = Indexes(root, settings)
        self.context_indexes = Indexes(self.context.path, settings, stored_in=folder.path / "index")
        self.seen: dict[str, FileSeen] = {}
        """For each file, the version that the model knows."""
        self.copies: dict[Path, Path] = {}
        """Folders in `$CTX` that are copies, each with its original."""
        self._approve = approve
        self._subscribers: list[Callable[[Event], None]] = []
        self._outputs = 0
        self._trunk: Session | None = None
        self._topics: dict[str, str] = {}
        self._snapshots: UndoSnapshots[tuple[dict[str, FileSeen], dict[str, str]]] = UndoSnapshots()

    def branch(self, reader: Reader, prices: PriceList, settings: Settings) -> "Session":
        """For a subagent: the same project, `$CTX`, indexes and policy, with a conversation and events of its own."""
        own = copy.copy(self)
        own.reader, own.prices, own.settings = reader, prices, settings
        own.conversation, own.meter, own.compaction_wanted = Conversation(), Meter(), None
        own.jobs = Jobs(self.shell, self.context, settings.output_quota)
        own.seen, own._subscribers, own._topics, own._trunk = {}, [], {}, self
        return own

    def close_indexes(self) -> None:
        self.indexes.close()
        self.context_indexes.close()

    def subscribe(self, subscriber: Callable[[Event], None]) -> Callable[[], None]:
        """Call `subscriber` with each event, in order. Returns the function that ends that."""
        self._subscribers.append(subscriber)
        return lambda: self._subscribers.remove(subscriber)

    def emit(self, event: Event) -> None:
        """Keys are taken out here, so that the journal, the model and the front ends see one and the same text."""
        if not isinstance(event, Delta | Charge | Nested):
            event = self.secrets.cleaned(event)
        for subscriber in tuple(self._subscribers):
            subscriber(event)

    def observe(self, event: Event) -> None:
        self.conversation.observe(event)
        self.meter.observe(event)
        if state := self._snapshots.snapshot_or_restore(event, lambda: ({**self.seen}, {**self._topics})):
            self.seen, self._topics = state
        match event:
            case OutputOpened():
                self._outputs = event.number
            case FileSeen():
                known = self.seen.get(event.path)
                if not (known and known.whole and known.digest == event.digest):
                    self.seen[event.path] = event
            case Note(topic=str(topic)):
                self._topics[topic] = event.text

    def note(self, source: str, text: str, *, topic: str | None = None) -> None:
        """Tell the model something with the next request, at the expense of `source`."""
        if topic is None or self._topics.get(topic) != text:
            self.emit(Note(source=source, text=text, topic=topic))

    def has_told(self, topic: str) -> bool:
        return topic in self._topics

    def resolve(self, name: str) -> Path:
        """The path that the model means. A relative one starts at the project, wherever the shell is."""
        if "\0" in name:
            raise DynctxError("A path can't contain a NUL character.")
        return self.context.expand(name) or self.root / os.path.expanduser(name)  # noqa: PTH111

    def original(self, path: Path) -> Path | None:
        """The user's file that `path` is a copy of, or would be."""
        copy = next((folder for folder in self.copies if path.is_relative_to(folder)), None)
        return Path(os.path.normpath(self.copies[copy] / path.relative_to(copy))) if copy else None

    def name(self, path: Path) -> str:
        """The shortest way for the model to write `path`."""
        if path.is_relative_to(self.context.path):
            return self.context.pointer(path)
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)

    def new_output(self, call_id: str | None) -> Path:
        """An unused name in `$CTX/outputs`."""
        if self._trunk:
            return self._trunk.new_output(None)
        self.emit(OutputOpened(id=call_id, number=self._outputs + 1))
        return self.output_path(self._outputs)

    def output_path(self, number: int) -> Path:
        return self.context.folder("outputs") / f"{number}.txt"

    def enforce_quota(self) -> None:
        if self._trunk:
            self._trunk.enforce_quota()
            return
        files = {*self.context.path.glob("outputs/*"), *self.context.path.glob("terminals/*")}
        for path, size in trim_files(files - self.jobs.open_logs(), self.settings.session_quota):
            self.note("prompt", f"{self.name(path)} ({size:,} bytes) was dropped: over the session's disk quota.")

    def repair_after_commands(self) -> None:
        """Have the sandbox take back what its mounts can't stop, and tell both the user and the model."""
        for text in self.policy.sandbox.repair():
            self.emit(Notice(text=text))
            self.note("shell", text)

    def refuse_if_denied(self, action: Action) -> Verdict:
        """Raise `Denied` if policy forbids this. It never prompts."""
        self.repair_after_commands()  # A job in the background may have unhidden a file.
        verdict = self.policy.judge(action, self.shell.folder)
        if verdict.decision == "deny":
            raise Denied(f"Denied: {verdict.reason}.")
        return verdict

    async def permit(self, action: Action) -> None:
        """Return if `action` may go ahead, asking the user where policy says so. Otherwise raise `Denied`."""
        verdict = self.refuse_if_denied(action)
        if verdict.decision == "allow":
            return
        if self._approve is None:
            problem = f"Denied: {verdict.reason}, and this run can't ask."
            remedy = f" {self.policy.flags_for(action, self.shell.folder)} would allow it."
            self.emit(Notice(text=problem + remedy))
            raise Denied(f"{problem}{remedy} Do what you can without it, and tell the user what is left.")
        answer = self._approve(replace(action, reason=verdict.reason))
        answer = await answer if inspect.isawaitable(answer) else answer
        if answer is not True:
            raise Denied(f"The user denied this: {answer}" if answer else "The user denied this.")
