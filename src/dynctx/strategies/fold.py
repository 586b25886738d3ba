"""`fold`: old long results, arguments and messages become pointers, in batches, when that lowers the bill.

Folding changes the prefix, so everything after the first change is written to the cache again. Doing it on
every step saves tokens and raises the bill.
"""

import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from dynctx.context.fold import Backlog, Foldable, long_parts, pointers_for, viewed_path
from dynctx.context.fold_cost import choose_batch
from dynctx.events import Charge, Event, FileSeen, Folded, KeptOut, Response, Rewound, ToolResult
from dynctx.ledger.prices import Rates
from dynctx.strategies.base import Strategy
from dynctx.workspace.text import file_digest

EXPLANATION = "[folded: FILE; names] marks old text that was moved to FILE. Read it if needed. Never write such a mark."

# With no prices, as for a local server, what counts is the time to process the prompt again.
_UNPRICED = Rates(input=1, cache_read=0.1, cache_write=1, output=5)
_SMALLEST_BATCH = 1000
_CROWDED = 0.6


class Fold(Strategy):
    name = "fold"

    def __init__(self) -> None:
        self._backlog: Backlog | None = None
        self._last_request: datetime | None = None
        self._compactions = 0
        self._views: dict[tuple[int, str], tuple[Path, str | None]] = {}
        """For each result that shows a file: the file, and the version shown."""
        self._stale: set[tuple[int, str]] = set()

    def observe(self, event: Event) -> None:
        session, conversation = self.session, self.session.conversation
        match event:
            case Charge(aside=False):
                self._last_request, self._compactions = event.time, conversation.compactions
            case ToolResult(outcome="success"):
                call = next((call for call in conversation.exchanges[-1].calls if call.id == event.id), None)
                if call and (name := viewed_path(call)) and "\0" not in name:
                    seen = session.seen.get(str(file := Path(os.path.realpath(session.resolve(name)))))
                    shown = seen.digest if seen and call.name == "read" else _digest(file)
                    self._views[conversation.step, f"result:{event.id}"] = (file, shown)
            case FileSeen():
                newer = (key for key, (file, shown) in self._views.items() if str(file) == event.path)
                self._stale |= {
                    key for key in newer if event.changed or self._views[key][1] not in (None, event.digest)
                }
            case Folded():
                for step in {pointer.step for pointer in event.pointers}:
                    self._save(step)
            case Rewound():
                self._backlog, self._views, self._stale = None, {}, set()
            case Response():
                gone = [key for key in self._views if not (at := conversation.at(key[0])) or key[1] in at.folded]
                for key in gone:
                    del self._views[key]
                self._stale &= self._views.keys()

    async def before_step(self) -> None:
        session = self.session
        self._backlog = self._backlog or Backlog(session.conversation)
        if not self._batch(self._backlog.foldable(self._stale)):
            return
        self._stale |= {key for key, (file, shown) in self._views.items() if shown and _digest(file) != shown}
        parts = self._batch(self._backlog.foldable(self._stale))
        pointers = pointers_for(session.conversation, parts, f"$CTX/{self.name}")
        if pointers:
            before = session.meter.window.size()
            session.emit(Folded(source=self.name, pointers=pointers))
            session.emit(KeptOut(source=self.name, tokens=max(0, before - session.meter.window.size())))
            session.note(self.name, EXPLANATION, topic=f"fold from {session.conversation.exchanges[1].step}")

    def _batch(self, parts: list[Foldable]) -> list[Foldable]:
        session = self.session
        chars, window = sum(len(part.text) for part in parts), session.reader.window
        if chars < min(_SMALLEST_BATCH, window // 16):
            return []
        tokens = chars // 4
        if self._cache_is_lost() or (tokens > window // 10 and session.meter.window.size() > _CROWDED * window):
            return parts
        rates = session.prices.rates or _UNPRICED
        return choose_batch(parts, session.meter.window.pieces, session.conversation.step, rates)

    def _cache_is_lost(self) -> bool:
        session = self.session
        if self._last_request is None or self._compactions != session.conversation.compactions:
            return True
        return (session.clock() - self._last_request).total_seconds() > session.cache_seconds

    def _save(self, step: int) -> None:
        """Also when a session is resumed, so that its pointers hold after its files have expired."""
        if not (exchange := self.session.conversation.at(step)):
            return
        folder = self.session.context.folder(self.name)
        sections: list[str] = []
        for key, text in long_parts(exchange):
            kind, _, call_id = key.partition(":")
            call = next((call for call in exchange.calls if call.id == call_id), None)
            title = f"{'Result of' if kind == 'result' else 'Arguments to'} {call.name}" if call else "You wrote"
            for image in exchange.results[call_id].images if kind == "result" else ():
                sections.append(f"## Image\n{self.session.context.keep_image(self.name, image)}")
            sections.append(f"## {title}\n{text}")
        (folder / f"{step}.md").write_text("\n\n".join(sections) + "\n", "utf-8")


def _digest(file: Path) -> str | None:
    with suppress(OSError):
        return file_digest(file) if file.is_file() else None
    return None
