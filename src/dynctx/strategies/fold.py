"""`fold`: old long results, arguments and messages become pointers, in batches, when that lowers the bill.

`context/decisions.py` decides when. This file does what needs the disk: it saves the folded text, and tells which
results show a file that has changed since.
"""

from datetime import UTC, datetime
from functools import cached_property

from dynctx.context import compaction
from dynctx.context.decisions import decide_fold
from dynctx.context.fold import long_parts
from dynctx.events import Event, Folded
from dynctx.strategies.base import BuiltIn
from dynctx.strategies.file_views import FileViews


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
        if decide_fold(state, now, self._views.outdated):
            self._views.check_files()  # That reads every viewed file, so it waits until a fold is likely.
            compaction.fold(state, decide_fold(state, now, self._views.outdated), self.session.emit)

    def _save(self, step: int) -> None:
        """Write a step's long parts to its file. A resumed session does so again, in case the files have expired."""
        if not (exchange := self.session.state.conversation.at(step)):
            return
        context = self.session.context
        names = {call.id: call.name for call in exchange.calls}
        sections = []
        for key, text in long_parts(exchange):
            kind, _, call_id = key.partition(":")
            if kind == "result":
                images = exchange.results[call_id].images
                sections += [f"## Image\n{context.keep_image(self.name, image)}" for image in images]
                sections.append(f"## Result of {names[call_id]}\n{text}")
            elif kind == "call":
                sections.append(f"## Arguments to {names[call_id]}\n{text}")
            else:
                sections.append(f"## You wrote\n{text}")
        (context.folder(self.name) / f"{step}.md").write_text("\n\n".join(sections) + "\n", "utf-8")
