"""One session's sandbox.

A sleeping process holds a network and a set of process ids for the whole session, and each command joins them. So
a server that one command starts answers the next, and can be killed by it. The mounts are made anew for each command.
"""

import json
import os
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dynctx.config import Settings
from dynctx.errors import DynctxError
from dynctx.sandbox.mounts import mounts
from dynctx.workspace.hidden import repository_top

_START_SECONDS = 10


class Sandbox:
    def __init__(self, root: Path, settings: Settings) -> None:
        self.network = settings.sandbox_network
        self._root = root
        self._wanted = settings.sandbox
        self._writable, self._hidden = (
            [root / os.path.expanduser(name) for name in names]  # noqa: PTH111
            for names in (settings.sandbox_write, settings.sandbox_hide)
        )
        self._holder: subprocess.Popen[bytes] | None = None
        self._joining: list[str] = []
        self._problem: str | None = None
        self._tried = False
        self._used = False
        self._redirection = None if os.path.lexists(file := repository_top(root) / ".git/commondir") else file

    @property
    def problem(self) -> str | None:
        """Why there is no sandbox here. The first look tries it out."""
        if not self._tried:
            self._tried, self._problem = True, self._try()
        return self._problem

    def wrapper(self, readable: Sequence[Path], scratch: Path, *, terminal: bool) -> list[str]:
        """The words to put before a command, which then starts in the project's folder."""
        self._used = True
        files = mounts(self._root, self._writable, self._hidden, readable, scratch)
        # As root, tar gives files to their recorded owners, who don't exist in here.
        files += ["--setenv", "TAR_OPTIONS", "--no-same-owner"] * (os.getuid() == 0)
        return [*self._entry(), *files, *["--new-session"] * terminal, "--chdir", str(self._root), "--"]

    def tidy(self) -> None:
        """No mount can guard a file that does not exist, and this one would have git take its config from elsewhere."""
        if self._used and self._redirection:
            with suppress(OSError):
                self._redirection.unlink()

    def close(self) -> None:
        if self._holder:
            self._holder.communicate()  # Its input ends, so it does, and the kernel ends all that is in the sandbox.
            self._holder = None
        self.tidy()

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
        spaces = ["--unshare-user", "--unshare-pid", *["--unshare-net"] * (not self.network)]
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
        joined = ["--user", "--mount", "--pid", *["--net"] * (not self.network)]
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
