"""Whether a command that runs outside the sandbox could reach a guarded file without naming it.

This reads only the command line. What a program opens by itself can't be told from that.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path, PurePath

from dynctx.errors import DynctxError
from dynctx.policy.command_paths import Places
from dynctx.policy.commands import Simple
from dynctx.policy.guards import Guards
from dynctx.policy.readonly import NO_FILES, files_looked_at
from dynctx.policy.survey import Survey
from dynctx.sandbox.guarded import Guarded
from dynctx.workspace.git import run_git

_SHOW_ONLY_NAMES = frozenset("cd pushd popd du find ls mkdir printf realpath stat test [ tree".split())
_SEARCH_THE_FOLDER = frozenset("ack ag rg rgrep ugrep".split())
_GREPS = frozenset("grep egrep fgrep zgrep".split())
_RECURSIVE = re.compile(r"-[a-zA-Z]*[rRd].*|--(rec|der|dir).*")
_TAKE_FILES_FROM_INPUT = frozenset("xargs parallel -exec -execdir -ok -okdir -delete".split())
_READERS = frozenset("awk base64 cat cp cut diff head less nl od rsync sed sort source . tac tail tar xxd zip".split())
_WRITERS = frozenset("chmod chown cp dd ln mv patch rm rmdir rsync sed shred tee touch truncate unlink -delete".split())
_MAKERS = frozenset("mv tee touch".split())
_EDIT_IN_PLACE = frozenset("perl ruby".split())
_IN_PLACE = re.compile(r"-[0-9aclnpsw]*i.*")
_GIT_WRITING = frozenset("checkout clean mv restore rm".split())
_GIT_SPARING_FILES = frozenset("--cached --dry-run -n -b -B".split())
_GIT_SHOWING_ONLY_NAMES = frozenset("check-attr check-ignore ls-files".split())
_GIT_PRINTING = frozenset("archive blame cat-file diff format-patch grep show whatchanged".split())
_GIT_PATCHES = re.compile(r"-[puL].*|--patch.*|--cc")
_GIT_WITHOUT_CONTENT = frozenset("--stat --numstat --shortstat --name-only --name-status --quiet --no-patch".split())
_GIT_UNTRACKED = frozenset("--no-index --untracked --no-exclude-standard".split())


@dataclass(frozen=True)
class Risk:
    """A way in which a command could get at a guarded file."""

    reason: str
    """The words that follow "could", as "read .env"."""
    breaks_a_rule: bool = False
    """Whether a deny rule covers the file, and the program is one whose job is to read or write files."""


class Reach:
    """Judges the commands of one script. The project is surveyed only if one of them needs that."""

    def __init__(self, guards: Guards, survey: Survey, places: Places) -> None:
        self._guards = guards
        self._survey = survey
        self._places = places

    def risk(self, command: Simple) -> Risk | None:
        if not command.words or command.words[0].text in NO_FILES:
            return None
        try:
            return max(self._risks(command), key=lambda risk: risk.breaks_a_rule, default=None)
        except DynctxError as error:
            return Risk(f"reach a guarded file, as {error}")

    def written_by(self, command: Simple) -> list[Path]:
        """Return the files that a command names and is known to write, as `rm`, `git mv` and `perl -i` do."""
        if not _writes(command):
            return []
        programs = _programs(command)
        if "cp" in programs:
            command = Simple([command.words[0], command.words[-1]])
        written = [*self._places.named_by(command)]
        if programs & {*_MAKERS, "cp"} or _git_verb(command) == "mv":
            written += self._places.to_be_made_by(command)
        return written

    @cached_property
    def _guarded(self) -> Guarded:
        return self._survey.current()

    def _risks(self, command: Simple) -> Iterator[Risk]:
        texts = [word.text for word in command.words]
        programs = _programs(command)
        written = self.written_by(command)
        yield from self._named_but_uneditable(written, writes=True)
        if texts[0] == "git":
            yield from self._git_risks(command)
            if written and (file := _first_in(self._guarded.uneditable, written)):
                yield Risk(f"change {self._name(file)}", True)
            return
        if shows_only_names(command):
            return
        from_input = not _TAKE_FILES_FROM_INPUT.isdisjoint(texts)
        searches = _searches_folders(command)
        reads = searches or bool(programs & (_READERS | _GREPS))
        changes = files_looked_at(command) is None
        named = [*self._places.named_by(command)]
        if changes:
            yield from self._named_but_uneditable(named, writes=False)
        if from_input or not self._places.can_tell(command):
            folders = None
        else:
            folders = [path for path in named if path.is_dir()]
            if searches and not self._names_where_to_search(command):
                folders += self._places.folders or ()
            if not folders:
                return
        if any(f"{start}/".startswith(f"{each}/") for start in self._guards.private for each in folders or ()):
            yield Risk("read your home folder's dotfiles")
            return
        guarded = self._guarded
        if file := _first_in(guarded.denied, folders):
            yield Risk(f"read {self._name(file)}", reads)
        if file := _first_in([*guarded.hidden, *(guarded.secrets if folders else ())], folders):
            yield Risk(f"read {self._name(file)}")
        if changes and (file := _first_in(guarded.uneditable, folders)):
            yield Risk(f"change {self._name(file)}", _writes(command))

    def _named_but_uneditable(self, named: list[Path], *, writes: bool) -> Iterator[Risk]:
        for path in named:
            if self._guards.deny.for_path("edit", path):
                yield Risk(f"change {self._name(path)}", writes)
            elif self._guards.is_protected(path):
                yield Risk(f"change {self._name(path)}")

    def _names_where_to_search(self, command: Simple) -> bool:
        """Only a file that directly follows the pattern is sure to be a place, and not some option's value."""
        words = command.words[1:]
        if len(words) < 2 or words[-2].text.startswith("-") or len(command.starts()) > 1:
            return False
        plain = [word for word in words if not word.text.startswith("-")]
        simple_options = all(re.fullmatch(r"-[FHEIRchilnrsvwx]+|-[ABC]\d+|--\w[\w-]*=.*|[^-].*", w.text) for w in words)
        found = self._places.paths(plain[-1]) if plain else None
        return simple_options and any(map(os.path.lexists, found or ()))

    def _git_risks(self, command: Simple) -> Iterator[Risk]:
        """git prints the content of files that it tracks, and of no others unless told to."""
        texts = [word.text for word in command.words]
        patches = {"log", "stash"}.intersection(texts) and any(map(_GIT_PATCHES.fullmatch, texts))
        if not (patches or (_GIT_PRINTING.intersection(texts) and _GIT_WITHOUT_CONTENT.isdisjoint(texts))):
            return
        limited = "--" in texts or "blame" in texts
        named = [*self._places.named_by(command)] if limited and self._places.can_tell(command) else []
        for files, denied in ((self._guarded.denied, True), (self._guarded.hidden, False)):
            files = [file for file in files if _first_in([file], named or [self._guards.top])]
            if file := _first_in(files if _GIT_UNTRACKED.intersection(texts) else self._tracked(files), None):
                yield Risk(f"show {self._name(file)}", denied)
        before_paths = texts[: texts.index("--")] if "--" in texts else texts
        verb = _git_verb(command)
        # `git diff FILE` and `git grep PATTERN FILE` read no commit. Any other argument may be one.
        operands = [word for word in command.words[: len(before_paths)] if not word.text.startswith("-")]
        operands = operands[3 if verb == "grep" else 2 :]
        are_files = all(any(map(os.path.lexists, self._places.paths(word) or ())) for word in operands)
        reads_history = verb not in ("diff", "grep") or not are_files
        if reads_history and (file := _first_in(self._guarded.in_history, named or None)):
            yield Risk(f"show {self._name(file)} from git's history", bool(self._guards.deny.for_path("read", file)))

    def _tracked(self, files: list[Path]) -> list[Path]:
        top = self._guards.top
        with suppress(DynctxError):  # It is no repository.
            if files:
                listed = os.fsdecode(run_git(top, "--literal-pathspecs", "ls-files", "-z", "--", *map(str, files)))
                return [top / name for name in listed.split("\0") if name]
        return []

    def _name(self, path: Path) -> str:
        root = self._guards.root
        return str(path.relative_to(root) if path.is_relative_to(root) else path)


def shows_only_names(command: Simple) -> bool:
    """Return whether a command tells of files, as `ls` and `git check-ignore` do, without opening them."""
    texts = [word.text for word in command.words]
    if not texts or not _TAKE_FILES_FROM_INPUT.isdisjoint(texts):
        return False
    return texts[0] in _SHOW_ONLY_NAMES or _git_verb(command) in _GIT_SHOWING_ONLY_NAMES


def _programs(command: Simple) -> set[str]:
    """Return the names of the programs that a command may run. `find`'s `-delete` counts as one."""
    texts = [word.text for word in command.words]
    return {PurePath(texts[start]).name for start in command.starts()} | {"-delete"}.intersection(texts)


def _searches_folders(command: Simple) -> bool:
    """Return whether a command reads every file under the folders that it names, or under the current one."""
    texts = [word.text for word in command.words]
    programs = _programs(command)
    if programs & _SEARCH_THE_FOLDER or ("dynctx" in programs and "grep" in texts):
        return True
    return bool(programs & _GREPS) and any(map(_RECURSIVE.fullmatch, texts))


def _git_verb(command: Simple) -> str | None:
    """Return the subcommand of a git command, or None for another program."""
    texts = [word.text for word in command.words]
    if texts[:1] != ["git"]:
        return None
    return next((text for last, text in pairwise(texts) if not text.startswith("-") and last not in ("-c", "-C")), None)


def _writes(command: Simple) -> bool:
    """Return whether it is the job of a command to write the files that it names."""
    texts = [word.text for word in command.words]
    if verb := _git_verb(command):
        only_the_index = "--staged" in texts and {"--worktree", "-W"}.isdisjoint(texts)
        may_be_a_branch = verb == "checkout" and len(texts) == 3 and re.fullmatch(r"[\w-]+", texts[2])
        return verb in _GIT_WRITING and _GIT_SPARING_FILES.isdisjoint(texts) and not (only_the_index or may_be_a_branch)
    programs = _programs(command)
    if programs & _EDIT_IN_PLACE and any(map(_IN_PLACE.fullmatch, texts)):
        return True
    return bool(programs & _WRITERS) and files_looked_at(command) is None


def _first_in(files: list[Path], folders: list[Path] | None) -> Path | None:
    """Return the first of `files` that lies in one of `folders`. None stands for every folder."""
    return next((file for file in files if folders is None or any(map(file.is_relative_to, folders))), None)
