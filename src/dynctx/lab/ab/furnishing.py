"""Gives a run's tree the instruction file and the skills of its arm, where any agent would look for them."""

import hashlib
import os
import shutil
from pathlib import Path

from dynctx.lab.ab.arms import Arm
from dynctx.lab.tasks.trees import commit_all
from dynctx.skills.library import FOLDERS
from dynctx.workspace.instructions import files_named
from dynctx.workspace.text import file_digest

_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")
_READ_AS_WELL = ("AGENTS.override.md", "CLAUDE.local.md", ".cursorrules")
_SKILL_FOLDERS = (".agents/skills", ".claude/skills")


def furnish(root: Path, arm: Arm, *, amend: bool) -> None:
    """Replace the tree's own. With `amend`, its one commit is made anew, so that `git diff` shows nothing of this."""
    if (file := arm.get("instruction_file")) is not None:
        for path in files_named(root, *(name.lower() for name in (*_INSTRUCTION_FILES, *_READ_AS_WELL))):
            _remove(root, path.name)
        if not (root / ".claude").is_symlink():
            _remove(root, ".claude/CLAUDE.md")
        for name in _INSTRUCTION_FILES if file else ():
            shutil.copyfile(file, root / name)
    if (folder := arm.get("skills")) is not None:
        for name in FOLDERS:
            _remove(root, name)
        is_one_skill = bool(folder) and Path(folder, "SKILL.md").is_file()
        for name in _SKILL_FOLDERS if folder else ():
            shutil.copytree(folder, root / name / Path(folder).name if is_one_skill else root / name)
    if amend and (file, folder) != (None, None):
        commit_all(root, "--force")


def digest_of(path: Path) -> str:
    """Return a hash of a file, or of all the files in a folder."""
    if not path.is_dir():
        return file_digest(path) or ""
    files = sorted(Path(folder, name) for folder, _, names in os.walk(path, followlinks=True) for name in names)
    lines = (f"{file.relative_to(path)} {file_digest(file)}" for file in files)
    return hashlib.sha256(os.fsencode("\n".join(lines))).hexdigest()


def _remove(root: Path, name: str) -> None:
    """Remove a file or a folder. A link on the way to it is removed instead, as it may lead to the user's own files."""
    path = root
    for part in Path(name).parts:
        path /= part
        if path.is_symlink() or path.is_file():
            path.unlink()
            return
    shutil.rmtree(path, ignore_errors=True)
