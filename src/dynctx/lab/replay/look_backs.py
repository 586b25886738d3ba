"""Keeps track of what an arm has hidden, to charge for the times that the recorded model needed it after all."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from dynctx.context.fold import unescaped
from dynctx.context.identifiers import names_in
from dynctx.events import Call, Part


@dataclass(frozen=True)
class Hidden:
    """Text that the arm took out of the context."""

    source: str
    text: str
    names: frozenset[str]


class LookBacks:
    """Knows which names the context shows, and which only hidden text has."""

    def __init__(self) -> None:
        self._hidden: list[Hidden] = []
        self._visible: set[str] = set()
        self._names: dict[str, frozenset[str]] = {}

    def show(self, texts: Iterable[str], *, only_these: bool = False) -> None:
        if only_these:
            self._visible = set()
        for text in texts:
            self._visible |= self._names_in(text)

    def hide(self, source: str, texts: Iterable[str]) -> None:
        self._hidden += [Hidden(source, text, self._names_in(text)) for text in texts]

    def needed_by(self, parts: Iterable[Part]) -> Iterator[Hidden]:
        """Yield the hidden texts that hold a name which these calls use and the context no longer shows."""
        if not self._hidden:
            return
        calls = (unescaped(part.arguments) for part in parts if isinstance(part, Call))
        missing = {name for arguments in calls for name in names_in(arguments)} - self._visible
        while missing:
            best = max(reversed(self._hidden), key=lambda hidden: len(hidden.names & missing))
            if not best.names & missing:
                return
            missing -= best.names
            yield best

    def _names_in(self, text: str) -> frozenset[str]:
        if text not in self._names:
            self._names[text] = frozenset(names_in(text))
        return self._names[text]
