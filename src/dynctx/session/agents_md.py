"""Showing the model a folder's AGENTS.md when it first works there, and again when that changes."""

from pathlib import Path

from dynctx.config.paths import user_folder
from dynctx.events import Notice
from dynctx.session.session import Session
from dynctx.workspace.hidden import repository_top
from dynctx.workspace.instructions import Instructions, folders_down_to, instructions_in

SOURCE = "instructions"


class AgentsMdLoader:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._top = repository_top(session.root)
        self._visited: set[Path] = set()

    def begin_run(self) -> None:
        """The user's own instructions, then the repository's down to the project."""
        self._visited.clear()
        if not self._session.settings.isolated:
            self._show(user_folder(), within=Path("/"), scope="")
        self.enter(self._session.root)

    def enter(self, folder: Path) -> None:
        for step in folders_down_to(folder.resolve(), self._top):
            if step not in self._visited:
                self._visited.add(step)
                nested = not self._session.root.is_relative_to(step)
                self._show(step, self._top, f", for work under {self._session.name(step)}/" * nested)

    def _show(self, folder: Path, within: Path, scope: str) -> None:
        for found in instructions_in(folder, within, self._session.policy.concealer(), self._session.reader.page_bytes):
            if found.problem:
                self._session.emit(Notice(text=f"Instructions not loaded: {found.problem}"))
            else:
                self._session.note(SOURCE, self._worded(found, scope), topic=f"{SOURCE}:{found.path}")

    def _worded(self, found: Instructions, scope: str) -> str:
        name = self._session.name(found.path)
        rest = f"\n[The file goes on. Read {name} for the rest.]" * found.cut
        return f"Instructions from {name}{scope}:\n\n{found.text}{rest}"
