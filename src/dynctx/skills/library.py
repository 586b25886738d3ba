"""Finding the skills of a project, its user and dynctx itself, and copying them to where the model reads them."""

import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from dynctx.config.files import DEEPEST, is_there
from dynctx.errors import DynctxError
from dynctx.skills.skill import Skill, read_skill
from dynctx.store.bundled import bundled_folder
from dynctx.workspace.hidden import HiddenFiles, repository_top

FOLDERS = (".dynctx/skills", ".agents/skills", ".claude/skills")

_DEEPEST = 3
_MOST_COPIED = 5_000_000
_BLOCK_SIZE = 4096  # The least that a file counts for.
_LINKED = ("node_modules", ".venv", "venv")


@dataclass
class Library:
    """The skills that were found, those hidden by another of the same name, and the problems met."""

    skills: list[Skill] = field(default_factory=list)
    """The project's first, then the user's, then ours."""
    shadowed: list[Skill] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def find_skills(root: Path, *, isolated: bool = False) -> Library:
    """Read every skill that applies in `root`. With `isolated`, the user's own are left out."""
    top = repository_top(root)
    library = Library()
    names = set()
    seen = set()
    hidden = HiddenFiles(top)
    for place, within in _places(root, top, isolated=isolated):
        try:
            files = list(skill_files(place)) if is_there(place) else []
        except DynctxError as error:
            library.problems.append(str(error))
            continue
        for file in files:
            if (real := file.resolve()) in seen or hidden.hider(file) or hidden.hider(real):
                continue
            try:
                if within and not real.is_relative_to(within):
                    raise DynctxError(f"{file}:1: it leads outside the project")
                seen.add(real)
                skill = read_skill(file)
            except (DynctxError, OSError) as error:
                library.problems.append(str(error))
                continue
            if skill.name.lower() in names:
                library.shadowed.append(skill)
            else:
                library.skills.append(skill)
                names.add(skill.name.lower())
    return library


def _places(root: Path, top: Path, *, isolated: bool) -> Iterator[tuple[Path, Path | None]]:
    """Yield the folders of skills in order of precedence, each with the folder that its links must stay in, if any."""
    for base in dict.fromkeys((root, top)):
        if base != Path.home():
            for folder in FOLDERS:
                yield base / folder, top
    if not isolated:
        for folder in FOLDERS:
            yield Path.home() / folder, None
    yield bundled_folder("skills"), None


def skill_files(folder: Path, depth: int = 0) -> Iterator[Path]:
    """Yield the SKILL.md of `folder`, in any letter case, or else those of its subfolders."""
    if not folder.is_dir() or not os.access(folder, os.R_OK | os.X_OK):
        return
    entries = sorted(folder.iterdir())
    if own := [entry for entry in entries if entry.name.lower() == "skill.md" and entry.exists()]:
        yield own[0]
    elif depth < _DEEPEST:
        for entry in entries:
            if not entry.name.startswith(".") and entry.name not in _LINKED:
                yield from skill_files(entry, depth + 1)


def copy_skill(skill: Skill, target: Path, conceals: Callable[[Path], bool]) -> None:
    """Copy a skill's folder to `target`, except for the files that `conceals` names.

    It is a copy because ripgrep follows no links. What is large is linked instead. Links out of the skill stay links,
    so policy still judges where they lead.
    """
    source = skill.file.parent.resolve()
    room = _MOST_COPIED

    def copy(folder: Path, to: Path, depth: int) -> None:
        nonlocal room
        to.mkdir(mode=0o700)
        for entry in sorted(folder.iterdir()):
            if entry.name in (".git", "__pycache__") or entry == source / skill.file.name or conceals(entry):
                continue
            if entry.is_symlink():
                real = Path(os.path.realpath(entry))
                if real.is_relative_to(source):
                    real = target / real.relative_to(source)
                (to / entry.name).symlink_to(real)
            elif entry.is_dir() and entry.name not in _LINKED and room > 0 and depth < DEEPEST:
                copy(entry, to / entry.name, depth + 1)
            elif entry.is_file() and (size := max(_BLOCK_SIZE, entry.stat().st_size)) <= room:
                room -= size
                shutil.copy(entry, to / entry.name)
            else:
                (to / entry.name).symlink_to(entry)

    copy(source, target, 0)
    (target / "SKILL.md").unlink(missing_ok=True)
    shutil.copyfile(skill.file, target / "SKILL.md")
