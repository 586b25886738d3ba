"""`fold`: old long results, arguments and messages become pointers, in batches, when that lowers the bill.

`context/decisions.py` decides when. This file does what needs the disk: it saves the folded text, and tells which
results show a file that has changed since.
"""

from datetime import UTC, datetime
from functools import cached_property, partial

from dynctx.context import compaction
from dynctx.context.decisions import decide_fold
from dynctx.context.fold import saved_text
from dynctx.events import Event, Folded
from dynctx.strategies.base import BuiltIn
from dynctx.strategies.file_views import FileViews
from dynctx.strategies.history import lasting_facts


class Fold(BuiltIn):
    """Folds old steps before a request, and saves their text in `$CTX/fold`. Its control is to fold nothing."""

    name = compaction.FOLD

    @cached_property
    def _views(self) -> FileViews:
        return FileViews(self.session)

    def observe(self, event: Event) -> None:
        self._views.observe(event)
        if isinstance(event, Folded):
            for step in {pointer.step for pointer in event.pointers}:
                self._save(step)

    async def before_step(self) -> None:
        state = self.session.state
        now = datetime.now(UTC)
        if parts := decide_fold(state, now, self._views.outdated):
            self._views.check_files()  # That reads every viewed file, so it waits until a fold is likely.
            parts = decide_fold(state, now, self._views.outdated)
        facts = partial(lasting_facts, self.session) if self.session.arms.get(compaction.HISTORY) else None
        compaction.shorten(state, now, parts, facts, self.session.emit)

    def _save(self, step: int) -> None:
        """Write a step's long parts to its file. A resumed session does so again, in case the files have expired."""
        if not (exchange := self.session.state.conversation.at(step)):
            return
        context = self.session.context
        text = saved_text(exchange, partial(context.keep_image, self.name))
        (context.folder(self.name) / f"{step}.md").write_text(text, "utf-8")
