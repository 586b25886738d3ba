"""Showing the model a folder's instruction files when it first works there, and again when they change."""

from collections.abc import Callable
from pathlib import Path

from dynctx.config.paths import user_folder
from dynctx.config.settings import Settings
from dynctx.context.state import ContextState
from dynctx.events import Event, Note, Notice
from dynctx.foreign.instructions import users_instruction_files, with_other_tools
from dynctx.session.files import SessionFiles
from dynctx.session.project import Project
from dynctx.store.trust import Trustable
from dynctx.text import one_line
from dynctx.workspace.instructions import (
    InstructionFile,
    Instructions,
    folders_down_to,
    load_instructions,
    own_instruction_files,
)

SOURCE = "instructions"

_DESCRIPTION_CHARS = 300


def trust_in_import(top: Path, file: Path) -> Trustable:
    """Return what the user has to agree to before a repository's instructions can import a file from outside it."""
    return Trustable(top, f"import:{file}", str(file), "An import in the instructions", f"sends {file} to the model")


class AgentsMdLoader:
    """Sends instruction files as notes. It sends nothing before a run has begun."""

    def __init__(
        self,
        project: Project,
        settings: Settings,
        files: SessionFiles,
        state: ContextState,
        emit: Callable[[Event], None],
    ) -> None:
        self._project = project
        self._settings = settings
        self._files = files
        self._state = state
        self._emit = emit
        self._visited: set[Path] | None = None
        self._waiting: list[InstructionFile] = []
        """The files that apply only to some paths, none of which this run has touched yet."""
        self._shown: set[str] = set()
        """This run's texts. People copy one file under each tool's name, and it is sent once."""

    def begin_run(self) -> None:
        """Show the user's own instructions, then the repository's down to the project."""
        self._visited = set()
        self._waiting = []
        self._shown = set()
        if not self._settings.isolated:
            files = own_instruction_files(user_folder(), Path("/"))
            if self._settings.other_tools:
                files += users_instruction_files(self._project.policy.guards.top)
            self._take_up(files, user_folder(), scope="")
        self.enter(self._project.root)

    def enter(self, path: Path) -> None:
        """Show the instructions that govern a file or folder, unless this run has already."""
        if self._visited is None:
            return
        top = self._project.policy.guards.top
        is_folder = path.is_dir()
        for step in folders_down_to((path if is_folder else path.parent).resolve(), top):
            if step not in self._visited:
                self._visited.add(step)
                files = own_instruction_files(step, top)
                if self._settings.other_tools:
                    files = with_other_tools(files, step, top)
                is_nested = not self._project.root.is_relative_to(step)
                self._take_up(files, step, f", for work under {self._files.display_path(step)}/" if is_nested else "")
        if not is_folder:
            for file in [each for each in self._waiting if each.covers(path.resolve())]:
                self._waiting.remove(file)
                self._show([file], f", for {', '.join(file.globs)}")

    def _take_up(self, files: list[InstructionFile], folder: Path, scope: str) -> None:
        """Show the files that always apply, point to the described ones, and keep the rest until they apply."""
        self._waiting += [file for file in files if file.globs]
        self._show([file for file in files if not file.globs and file.description is None], scope)
        if described := [file for file in files if file.description]:
            conceals = self._project.policy.concealer()
            lines = [
                f"- {self._files.display_path(file.path)}: {one_line(file.description or '', _DESCRIPTION_CHARS)}"
                for file in described
                if not conceals(file.path)
            ]
            if lines:
                self._note("\n".join([f"Rules to read first when a task fits one{scope}:", *lines]), folder)

    def _show(self, files: list[InstructionFile], scope: str) -> None:
        conceals = self._project.policy.concealer()
        top = self._project.policy.guards.top
        most = self._state.limits.page_bytes
        for found in load_instructions(files, conceals, most, lambda path: trust_in_import(top, path).is_granted()):
            if found.problem:
                if found.problem not in self._project.problems_told:
                    self._project.problems_told.add(found.problem)
                    self._emit(Notice(text=f"Instructions not loaded: {found.problem}"))
            elif found.text not in self._shown:
                if not scope:
                    self._shown.add(found.text)
                self._note(self._worded(found, scope), found.path)

    def _note(self, text: str, about: Path) -> None:
        note = Note(source=SOURCE, text=text, topic=f"{SOURCE}:{about}")
        if self._state.is_news(note):
            self._emit(note)

    def _worded(self, found: Instructions, scope: str) -> str:
        name = self._files.display_path(found.path)
        text = f"Instructions from {name}{scope}:\n\n{found.text}"
        return f"{text}\n[The file goes on. Read {name} for the rest.]" if found.cut else text
