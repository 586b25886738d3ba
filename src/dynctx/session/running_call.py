"""Which tool call the current task is working for. Several may run at once."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field


@dataclass
class RunningCall:
    """A call in progress. Its tool notes here what the front ends should know beside the result's text."""

    id: str
    outermost_id: str
    """In a subagent, the id of the call that started the subagent. Otherwise the same as `id`."""
    exit_code: int | None = None
    file_guards: list[Callable[[str], Awaitable[None]]] = field(default_factory=list)
    """Hooks put these here. Each is given the files that the call's `targets` lead to, and raises to keep one shut."""
    is_allowed_by_hook: bool = False
    hooks_question: str = ""
    """A hook's reason to ask the user about the call, until that has been done."""
    on_question: Callable[[], Awaitable[bool]] | None = None
    """Called before the user is asked. It returns True, or raises, to answer in their place."""


_RUNNING: ContextVar[RunningCall | None] = ContextVar("running call", default=None)


def running_call() -> RunningCall:
    """Return the current call. Outside any, its ids are empty."""
    return _RUNNING.get() or RunningCall("", "")


@contextmanager
def running(call_id: str) -> Iterator[RunningCall]:
    call = RunningCall(call_id, running_call().outermost_id or call_id)
    token = _RUNNING.set(call)
    try:
        yield call
    finally:
        _RUNNING.reset(token)
