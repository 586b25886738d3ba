"""One session's sandbox.

A sleeping process holds a network and a set of process ids for the whole session, and each command joins them. So
a server that one command starts answers the next, and can be killed by it. The mounts are made anew for each command.
"""

import json
import os
import shutil
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from dynctx.config.settings import Settings
from dynctx.errors import DynctxError
from dynctx.sandbox.git_forecast import VERBS, GitForecast
from dynctx.sandbox.guarded import Guarded
from dynctx.sandbox.hints import sandbox_hints
from dynctx.sandbox.mounts import View, mounts
from dynctx.sandbox.repairs import (
    disable_new_exceptions,
    guarded_links,
    make_folder_within,
    restore_links,
    set_aside_new_top,
)
from dynctx.sandbox.repository import Repository
from dynctx.workspace.hidden import repository_top

_START_SECONDS = 10


class Sandbox:
    """Wraps commands in bubblewrap. `survey` says, before and after each, which files are guarded."""

    def __init__(self, root: Path, settings: Settings, survey: Callable[[], Guarded]) -> None:
        self.network = settings.sandbox_network
        self._root = root
        self._survey = survey
        self._wanted = settings.sandbox
        self._writable = [root / os.path.expanduser(name) for name in (*settings.sandbox_write, *settings.add_dir)]  # noqa: PTH111
        self._holder: subprocess.Popen[bytes] | None = None
        self._joining: list[str] = []
        self._processes = Path(os.devnull)
        self._problem: str | None = None
        self._tried = False
        self._repositories: list[Repository] | None = None
        self._watched: Guarded | None = None
        """What was guarded when the commands that may still be running began."""
        self._latest: Guarded | None = None
        """What was guarded when the latest command began."""
        self._links: dict[Path, Path] = {}

    @property
    def problem(self) -> str | None:
        """Why there is no sandbox here. The first look tries it out."""
        if not self._tried:
            self._tried = True
            self._problem = self._try()
        return self._problem

    def wrapper(self, lent: Sequence[Path], scratch: Path, *, terminal: bool) -> list[str]:
        """Return the words to put before a command, which then starts in the project's folder."""
        guarded = self._survey()
        self._watched = guarded
        self._latest = guarded
        self._links = guarded_links(guarded)
        if guarded.hooks_folder.is_relative_to(self._root) and (guarded.top / ".git").is_dir():
            make_folder_within(guarded.hooks_folder, self._root)  # No mount can guard what does not exist.
        # A `.git` folder is written by ordinary git work, so `Repository` guards it in its own way.
        git_folders = [path for path in guarded.protected if path.name == ".git" and path.is_dir()]
        read_only = [*guarded.uneditable, *(path for path in guarded.protected if path not in git_folders)]
        unreadable = guarded.unreadable
        replaced: dict[Path, Path] = {}
        for repository in self._repositories_among(git_folders, guarded.top):
            view = repository.prepare([*guarded.denied, *guarded.hidden], guarded.in_history)
            read_only += view.read_only
            unreadable += view.unreadable
            replaced |= view.replaced
        words = mounts(View(self._root, guarded.top, self._writable, read_only, unreadable, replaced, lent, scratch))
        if os.getuid() == 0:  # As root, tar gives files to their recorded owners, who don't exist in here.
            words += ["--setenv", "TAR_OPTIONS", "--no-same-owner"]
        if terminal:
            words.append("--new-session")
        return [*self._entry(), *words, "--chdir", str(self._root), "--"]

    def files_blocking_git(self, arguments: Sequence[str], folder: Path) -> list[str]:
        """Return the guarded files at which git, run in `folder` with these arguments, would stop halfway."""
        if not arguments or arguments[0] not in VERBS:
            return []
        guarded = self._survey()
        if repository_top(folder) != guarded.top:
            return []
        forecast = GitForecast(guarded.top, [*guarded.uneditable, *guarded.protected], guarded.unreadable)
        return forecast.blocked_files(arguments[0], arguments[1:])

    def hints(self, output: str, named: Sequence[Path]) -> list[str]:
        """Return sentences on what the sandbox did to the latest command, from its output and the files it names."""
        if not self._latest:
            return []
        return sandbox_hints(output, named, self._latest, self._root)

    def repair(self) -> list[str]:
        """Take back what commands did that no mount can stop, and return a sentence about each thing.

        Once nothing runs in the sandbox any more, whatever changes is the user's doing, and is left alone.
        """
        if not (before := self._watched):
            return []
        if self._is_empty():
            self._watched = None
        repairs = [text for repository in self._repositories or () for text in repository.repair()]
        repairs += restore_links(self._links, self._root)
        repairs += set_aside_new_top(self._root, before)
        if before.hidden:
            with suppress(DynctxError):  # An ignore file that can't be read stops every tool, so it unhides nothing.
                repairs += disable_new_exceptions(before, self._survey())
        return repairs

    def close(self) -> None:
        if self._holder:
            self._holder.communicate()  # Its input ends, so it does, and the kernel ends all that is in the sandbox.
            self._holder = None
        self.repair()
        for repository in self._repositories or ():
            repository.close()
        self._repositories = None

    def _is_empty(self) -> bool:
        """Whether no process but the holder is left in the sandbox."""
        with suppress(OSError):
            return sum(entry.name.isdigit() for entry in self._processes.iterdir()) <= 1
        return True

    def _repositories_among(self, git_folders: list[Path], top: Path) -> list[Repository]:
        """A nested repository that appears during the session is a test's or the agent's own, and is not guarded."""
        if self._repositories is None:
            self._repositories = [Repository(each) for each in git_folders if each.is_relative_to(self._root)]
        if (top / ".git").is_dir() and all(each.folder != top / ".git" for each in self._repositories):
            self._repositories.append(Repository(top / ".git"))
        return [each for each in self._repositories if each.folder.is_dir()]

    def _try(self) -> str | None:
        if not self._wanted:
            return "the setting sandbox is false"
        if Path.home().resolve().is_relative_to(self._root):
            return "the project holds your home folder"
        if missing := [name for name in ("bwrap", "nsenter") if not shutil.which(name)]:
            return f"{'bubblewrap' if 'bwrap' in missing else 'nsenter'} is not installed"
        try:
            _check([*self._entry(), "--ro-bind", "/", "/", "--dev", "/dev", "true"])
        except DynctxError as error:
            return str(error)
        return None

    def _entry(self) -> list[str]:
        if not self._holder or self._holder.poll() is not None:
            self._hold()
        identity = ["--unshare-user", "--uid", str(os.getuid()), "--gid", str(os.getgid()), "--cap-drop", "ALL"]
        return [*self._joining, *identity, "--unshare-ipc"]

    def _hold(self) -> None:
        bwrap, nsenter = (shutil.which(name) or name for name in ("bwrap", "nsenter"))
        spaces = ["--unshare-user", "--unshare-pid"]
        joined = ["--user", "--mount", "--pid"]
        if not self.network:
            spaces.append("--unshare-net")
            joined.append("--net")
        ours, theirs = os.pipe()
        words = [bwrap, *spaces, "--uid", "0", "--gid", "0", "--dev-bind", "/", "/", "--proc", "/proc"]
        # As the first process it ignores signals from the others, and with CHLD ignored their orphans leave no zombies.
        words += ["--as-pid-1", "--info-fd", str(theirs), "/bin/sh", "-c", "trap '' CHLD; echo; exec cat"]
        pipe = subprocess.PIPE
        with open(ours, "rb") as info:  # noqa: PTH123
            try:
                holder = subprocess.Popen(
                    words,
                    stdin=pipe,
                    stdout=pipe,
                    stderr=pipe,
                    pass_fds=[theirs],
                    cwd="/",
                    start_new_session=True,
                    env={"PATH": os.defpath},
                )
            finally:
                os.close(theirs)
            if not (holder.stdout and holder.stdout.readline()):
                raise DynctxError(_failure(holder.communicate()[1]))
            target = json.load(info)["child-pid"]
        self._holder = holder
        self._processes = Path(f"/proc/{target}/root/proc")
        self._joining = [nsenter, f"--target={target}", *joined, "--preserve-credentials", "--", bwrap]


def _check(words: list[str]) -> None:
    try:
        tried = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, timeout=_START_SECONDS)
    except subprocess.TimeoutExpired as error:
        raise DynctxError("bubblewrap hangs") from error
    if tried.returncode:
        raise DynctxError(_failure(tried.stderr))


def _failure(said: bytes) -> str:
    return f"bubblewrap can't start ({' '.join(said.decode(errors='replace').split())[:200]})"
