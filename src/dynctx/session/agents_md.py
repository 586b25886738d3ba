"""Showing the model a folder's AGENTS.md when it first works there, and again when that changes."""

from collections.abc import Callable
from pathlib import Path

from dynctx.config.paths import user_folder
from dynctx.context.state import ContextState
from dynctx.events import Event, Note, Notice
from dynctx.session.files import SessionFiles
from dynctx.session.project import Project
from dynctx.workspace.instructions import Instructions, folders_down_to, instructions_in

SOURCE = "instructions"


class AgentsMdLoader:
    """Sends each folder's instruction files as notes. It sends nothing before a run has begun."""

    def __init__(
        self, project: Project, files: SessionFiles, state: ContextState, emit: Callable[[Event], None]
    ) -> None:
        self._project = project
        self._files = files
        self._state = state
        self._emit = emit
        self._visited: set[Path] | None = None

    def begin_run(self, *, with_the_users_own: bool) -> None:
        """Show the user's own instructions, then the repository's down to the project."""
        self._visited = set()
        if with_the_users_own:
            self._show(user_folder(), within=Path("/"), scope="")
        self.enter(self._project.root)

    def enter(self, path: Path) -> None:
        """Show the instructions that govern a file or folder, unless this run has already."""
        if self._visited is None:
            return
        top = self._project.policy.guards.top
        folder = path if path.is_dir() else path.parent
        for step in folders_down_to(folder.resolve(), top):
            if step not in self._visited:
                self._visited.add(step)
                is_nested = not self._project.root.is_relative_to(step)
                self._show(step, top, f", for work under {self._files.display_path(step)}/" if is_nested else "")

    def _show(self, folder: Path, within: Path, scope: str) -> None:
        conceals = self._project.policy.concealer()
        for found in instructions_in(folder, within, conceals, self._state.limits.page_bytes):
            if found.problem:
                self._emit(Notice(text=f"Instructions not loaded: {found.problem}"))
                continue
            note = Note(source=SOURCE, text=self._worded(found, scope), topic=f"{SOURCE}:{found.path}")
            if self._state.is_news(note):
                self._emit(note)

    def _worded(self, found: Instructions, scope: str) -> str:
        name = self._files.display_path(found.path)
        text = f"Instructions from {name}{scope}:\n\n{found.text}"
        return f"{text}\n[The file goes on. Read {name} for the rest.]" if found.cut else text
