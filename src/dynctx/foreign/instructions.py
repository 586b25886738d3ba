"""The other tools' instruction files: Claude Code's memory and rules, Cursor's rules, and codex's own AGENTS.md."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dynctx.errors import DynctxError
from dynctx.foreign.documents import read_document
from dynctx.foreign.places import ANYWHERE, managed_folder, markdown_files, user_folder_of
from dynctx.workspace.instructions import InstructionFile, files_named

_OVERRIDE = "agents.override.md"
_EVERYTHING = {"*", "**", "**/*"}


def users_instruction_files(top: Path) -> list[InstructionFile]:
    """Return the files from outside the repository at `top`, the most general first."""
    claude = user_folder_of("claude")
    codex = user_folder_of("codex")
    paths = [*files_named(managed_folder(), "claude.md"), *files_named(claude, "claude.md")]
    paths += files_named(codex, _OVERRIDE) or files_named(codex, "agents.md")
    for folder in reversed(top.parents):
        # Anyone can put a file in /tmp.
        paths += [path for path in files_named(folder, "claude.md", "claude.local.md") if _is_the_users(path)]
    remembered = claude / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(top)) / "memory"
    paths += files_named(remembered, "memory.md")
    files = [InstructionFile(path, ANYWHERE) for path in paths]
    return [*files, *_rules(claude / "rules", top, ANYWHERE)]


def with_other_tools(own: list[InstructionFile], folder: Path, top: Path) -> list[InstructionFile]:
    """Return all the instruction files of a folder in the repository, given dynctx's `own`."""
    if overrides := files_named(folder, _OVERRIDE):
        own = [file for file in own if file.path.name.lower() != "agents.md"]
    paths = [*overrides, *files_named(folder, "claude.local.md", ".cursorrules")]
    rules = list(_rules(folder / ".cursor/rules", folder, top))
    if folder / ".claude" != user_folder_of("claude"):
        paths[:0] = files_named(folder / ".claude", "claude.md")
        rules[:0] = _rules(folder / ".claude/rules", folder, top)
    return [*own, *(InstructionFile(path, top) for path in paths), *rules]


def _rules(folder: Path, base: Path, within: Path) -> Iterator[InstructionFile]:
    for file in markdown_files(folder):
        globs: list[str] = []
        description = None
        with suppress(DynctxError):  # It is reported when it is loaded.
            document = read_document(file, within)
            is_cursors = folder.parent.name == ".cursor" and (document.fields or file.suffix.lower() == ".mdc")
            if not document.flag("alwaysapply"):
                globs = document.items("paths") or document.items("globs")
                if is_cursors and not globs:
                    description = document.text("description") or "Only when the user names it."
        if not _EVERYTHING.isdisjoint(globs):
            globs = []
        yield InstructionFile(
            file, within, has_front_matter=True, globs=tuple(globs), base=base, description=description
        )


def _is_the_users(path: Path) -> bool:
    with suppress(OSError):
        return path.lstat().st_uid in (0, os.getuid())
    return False
